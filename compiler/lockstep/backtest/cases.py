"""The result of backtesting each commit, and the totals."""

from typing import Any, Literal

import msgspec

from lockstep_runtime.formats import Frozen
from lockstep_runtime.record import ProofLevel, Status


class Case(Frozen, frozen=True):
    """The result of backtesting one commit."""

    commit: str
    subject: str
    status: Status | Literal["skipped"]
    proof: ProofLevel = "none"
    reason: str = ""
    code: str = ""  # the error code of `reason`
    resolved: bool | None = None  # None: no model's work was judged
    cost_usd: float = 0.0
    mend: str = ""  # the change to the spec that would turn this miss into a proposal
    output: str = ""  # the output of the check that failed
    doubts: tuple[str, ...] = ()
    doubt_codes: tuple[str, ...] = ()  # the code of each of `doubts`
    red_to_green: tuple[str, ...] = ()
    tree: str | None = None  # the id of the proposed tree
    difference: str = ""  # a patch that turns the real commit into `tree`; empty if they are the same
    left_out: tuple[str, ...] = ()  # why, for each of the commit's files that no stage may write
    ticket: str | None = None  # what a live model was told
    failing: tuple[str, ...] = ()  # the real commit's tests that a live model's proposal does not pass
    unmeasured_usd: float = 0.0  # the most that calls with no bill can have cost
    seconds: float = 0.0
    # The spec's keys that had the values of the commit's own time. None stands for a key that had no value.
    past_keys: dict[str, Any] = msgspec.field(default_factory=dict)


class Summary(Frozen, frozen=True):
    """The totals over all commits of a backtest."""

    tried: int  # neither skipped nor stopped
    proposed: int
    strong: int
    drafts: int  # proposed with a proof that is neither `strong` nor `kept`
    skipped: int
    judged: int  # this field and those below apply to a live backtest
    resolved: int
    strong_but_wrong: int
    cost_usd: float
    usd_per_resolved: float | None


def summarise(cases: list[Case]) -> Summary:
    tried = [case for case in cases if case.status not in ("skipped", "halted")]
    resolved, cost = sum(case.resolved is True for case in cases), sum(case.cost_usd for case in cases)
    return Summary(
        tried=len(tried),
        proposed=sum(case.status == "succeeded" for case in tried),
        strong=sum(case.proof == "strong" for case in tried),
        drafts=sum(case.status == "succeeded" and case.proof not in ("strong", "kept") for case in tried),
        skipped=sum(case.status == "skipped" for case in cases),
        judged=sum(case.resolved is not None for case in cases),
        resolved=resolved,
        strong_but_wrong=sum(case.proof == "strong" and case.resolved is False for case in cases),
        cost_usd=cost,
        usd_per_resolved=cost / resolved if resolved else None,
    )
