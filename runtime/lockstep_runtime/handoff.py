"""The hand-off: all that the work job tells the write job, which believes none of it unchecked."""

from lockstep_runtime.formats import VERSION, Frozen
from lockstep_runtime.plan import Limits, Model
from lockstep_runtime.record import (
    Amount,
    Candidates,
    Count,
    Finding,
    Moment,
    ProofLevel,
    Receipt,
    Status,
    Tokens,
)

FILE_NAME = "handoff.json"

# How many of each one run may stage.
MAX_TICKETS = 3
MAX_REVIEW_COMMENTS = 30
MAX_NOTES = 3
MAX_NOTE = 500  # characters
MAX_SUMMARY = 8_000  # characters


class File(Frozen, frozen=True):
    """One path as a change leaves it. A rename is a deletion and an addition."""

    path: str
    mode: str | None  # git's six digits; None when the path is deleted
    content: bytes = b""

    @property
    def published(self) -> bytes:
        """All that a reader of the tree would see of it."""
        return self.path.encode(errors="replace") + b"\n" + self.content if self.mode else b""


Change = tuple[File, ...]


class Proof(Frozen, frozen=True):
    level: ProofLevel = "none"
    red_to_green: tuple[str, ...] = ()
    tests_changed: tuple[str, ...] = ()  # the base's tests that the change drops or edits
    doubts: tuple[str, ...] = ()  # why the level is `weak`, as sentences
    receipts: tuple[Receipt, ...] = ()
    unseen: tuple[str, ...] = ()  # what guarded nothing, as sentences; it does not lower the level

    def scores(self, tree: str | None) -> tuple[float, float] | None:
        """The score on the base, and on `tree`."""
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
    name: str
    summary: str
    change: Change  # from the base to the end of this stage


class Account(Frozen, frozen=True):
    """What the model said of one stage's work."""

    stage: str
    text: str


class Pause(Frozen, frozen=True):
    """Where a parked run stopped."""

    question: str
    notes: str = ""
    finished: tuple[FinishedStage, ...] = ()
    # What it ran under, since the plan may have changed by the time that it is resumed.
    limits: Limits | None = None
    model: Model | None = None


class HandOff(Frozen, frozen=True, kw_only=True, forbid_unknown_fields=True):
    version: int = VERSION
    run: str
    plan: str
    base: str
    status: Status
    reason: str = ""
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
    accounts: tuple[Account, ...] = ()  # for a proposal: the one that describes the change, then the others
    failure: str = ""  # the output of the check that was not met
    findings: tuple[Finding, ...] = ()
    tree: str | None = None  # the base's tree with `change` applied
    change: Change = ()
    salvage: Change = ()  # in place of a change that may not travel: its part that may, for a person alone
    proof: Proof = Proof()
    tickets: tuple[NewTicket, ...] = ()
    labels: tuple[str, ...] = ()
    review: tuple[ReviewComment, ...] = ()
    pause: Pause | None = None
    candidates: Candidates | None = None
    remembered: tuple[str, ...] = ()
