"""The hand-off: everything that the work job passes to the write job, which checks it before use."""

from itertools import chain, repeat
from typing import Any

import msgspec

from lockstep_runtime.answers import Answer
from lockstep_runtime.formats import VERSION, Frozen
from lockstep_runtime.plan import Limits, Model
from lockstep_runtime.record import (
    Amount,
    Candidates,
    CodedDoubt,
    Count,
    Finding,
    Moment,
    ProofLevel,
    Receipt,
    Status,
    Tokens,
)

FILE_NAME = "handoff.json"

# Limits on what a single run may leave.
MAX_NOTES = 3
MAX_NOTE = 500  # characters
MAX_SUMMARY = 8_000  # characters


class File(Frozen, frozen=True):
    """The state of one path after a change. A rename is a deletion and an addition."""

    path: str
    mode: str | None  # git's six digits; None when the path is deleted
    content: bytes = b""

    @property
    def published(self) -> bytes:
        """The path and content that a commit of this file would reveal. It is empty for a deletion."""
        return self.path.encode(errors="replace") + b"\n" + self.content if self.mode else b""


Change = tuple[File, ...]


class Proof(Frozen, frozen=True):
    """The results of the test runs that show whether a change works."""

    level: ProofLevel = "none"
    red_to_green: tuple[str, ...] = ()
    tests_changed: tuple[str, ...] = ()  # the base's tests that the change drops or edits
    doubts: tuple[str, ...] = ()  # why the level is `weak`, as sentences
    receipts: tuple[Receipt, ...] = ()
    unseen: tuple[str, ...] = ()  # sentences on what could not check the change; they do not lower the level
    doubt_codes: tuple[str, ...] = ()  # the code of each of `doubts`; earlier releases wrote none
    unneeded_hunks: tuple[str, ...] = ()  # places such as "calc.py:3-5" that no reproducer needs

    @property
    def coded_doubts(self) -> tuple[CodedDoubt, ...]:
        """Each doubt together with its code."""
        codes = chain(self.doubt_codes, repeat(""))
        return tuple(CodedDoubt(code, text) for code, text in zip(codes, self.doubts, strict=False))

    def scores(self, tree: str | None) -> tuple[float, float] | None:
        """Return the scores of the base and of `tree`, or None if either was not measured."""
        measured = [receipt for receipt in self.receipts if receipt.check == "score"]
        before = measured[0].score if measured else None
        after = next((r.score for r in reversed(measured[1:]) if r.tree == tree and r.exit_code == 0), None)
        return None if before is None or after is None else (before, after)


class NewTicket(Frozen, frozen=True):
    title: str
    body: str
    labels: tuple[str | int, ...] = ()


class ReviewComment(Frozen, frozen=True):
    path: str
    line: int
    body: str


class FinishedStage(Frozen, frozen=True):
    """A stage that a run completed before it was parked."""

    name: str
    summary: str
    change: Change  # from the base to the end of this stage


class Account(Frozen, frozen=True):
    """The model's summary of its work in one stage."""

    stage: str
    text: str


class Pause(Frozen, frozen=True):
    """The question that a parked run asked, and its progress so far."""

    question: str
    notes: str = ""
    finished: tuple[FinishedStage, ...] = ()
    # The limits and the model are saved because the plan may change before the run is resumed.
    limits: Limits | None = None
    model: Model | None = None


class HandOff(Frozen, frozen=True, kw_only=True, forbid_unknown_fields=True):
    version: int = VERSION
    run: str
    plan: str
    base: str
    # For a merge commit, its second parent. `change` then applies to the provisional merge of the two.
    merged_with: str | None = None
    status: Status
    reason: str = ""
    code: str = ""  # the error code of `reason`
    stage: str | None = None  # where the run ended; None before the first stage
    started: Moment
    seconds: Amount = 0.0
    model: str
    sandbox: str | None = None
    turns: Count = 0
    tokens: Tokens = Tokens()
    cost_usd: Amount = 0.0
    unmeasured_usd: Amount = 0.0
    summary: str = ""  # of the stage where the run ended
    answer: Answer = msgspec.field(default_factory=dict)
    accounts: tuple[Account, ...] = ()  # for a proposal; the summary that describes the change comes first
    failure: str = ""  # the output of the check that was not met
    findings: tuple[Finding, ...] = ()
    tree: str | None = None  # the base's tree with `change` applied
    change: Change = ()
    salvage: Change = ()  # the allowed part of a change that was refused, kept only for a person to read
    proof: Proof = Proof()
    tickets: tuple[NewTicket, ...] = ()
    labels: tuple[str, ...] = ()
    review: tuple[ReviewComment, ...] = ()
    # The items of every output that has no field above, by its name. The output checks their type.
    staged: dict[str, tuple[Any, ...]] = msgspec.field(default_factory=dict)
    pause: Pause | None = None
    candidates: Candidates | None = None
    remembered: tuple[str, ...] = ()
