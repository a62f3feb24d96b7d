"""The record: how one run ended. It is kept in the ledger, which may be public."""

from datetime import datetime
from typing import Annotated, Literal, NamedTuple

from msgspec import Meta, field

from lockstep_runtime.answers import Answer
from lockstep_runtime.formats import VERSION, Frozen

Status = Literal[
    "succeeded",
    "failed",
    "exhausted",
    "over-budget",
    "timed-out",
    "halted",
    "parked",
    "blocked",
    "errored",
    "concluded",
]
ProofLevel = Literal["strong", "kept", "weak", "none"]
Count = Annotated[int, Meta(ge=0, le=10**12)]
Amount = Annotated[float, Meta(ge=0, le=10**9)]
Moment = Annotated[datetime, Meta(tz=True)]

DECIDED: tuple[Status, ...] = ("succeeded", "failed", "concluded")
RAN_OUT: tuple[Status, ...] = ("exhausted", "over-budget", "timed-out")
EXIT_ZERO: tuple[Status, ...] = ("succeeded", "concluded", "parked")


class Ending(NamedTuple):
    """How a run or a job ended: its status, the reason, and the reason's error code."""

    status: Status
    reason: str = ""
    code: str = ""


class Tokens(Frozen, frozen=True):
    input: Count = 0
    output: Count = 0
    cache_read: Count = 0
    cache_write: Count = 0

    def __add__(self, other: "Tokens") -> "Tokens":
        return Tokens(
            self.input + other.input,
            self.output + other.output,
            self.cache_read + other.cache_read,
            self.cache_write + other.cache_write,
        )


class Finding(Frozen, frozen=True):
    """A note in a record, such as a suspected prompt injection."""

    id: str
    severity: Literal["info", "warning", "error"] = "warning"
    count: Count = 1
    where: str = ""
    text: str = ""


class CodedDoubt(Frozen, frozen=True):
    """One reason why a proof is weak."""

    code: str
    text: str


class Receipt(Frozen, frozen=True):
    """One command that the runtime ran as a check, and the git tree that it ran on."""

    check: Literal["base", "red", "green", "old-tests", "rerun", "check", "score"]
    tree: str
    command: str
    exit_code: int | None  # None when it was cut short
    seconds: Amount = 0.0
    passed: Count = 0
    failed: Count = 0
    skipped: Count = 0
    score: float | None = None  # the median, if there were several runs
    runs: Count = 1  # how many runs gave this result; `seconds` is their total
    selected: bool = False  # only some tests ran
    project: str = ""  # the named project that the command belongs to

    @property
    def title(self) -> str:
        """The command, after the name of its project if that has one."""
        return f"{self.project}: {self.command}" if self.project else self.command


Ground = Literal["none", "proven", "proof", "tests", "score", "size", "first"]
GROUNDS: dict[Ground, str] = {
    "none": "none was proven",
    "proven": "it alone was proven",
    "proof": "its proof is the strongest",
    "tests": "it passes the most of the other candidates' new tests",
    "score": "its score is the best",
    "size": "its change is the smallest of those that did equally well",
    "first": "it is the first of several equals",
}


class Candidates(Frozen, frozen=True):
    """How many candidates attempted a stage, which was picked, and why."""

    tried: Count
    proven: Count
    picked: Count  # counted from 1
    why: Ground

    @property
    def account(self) -> str:
        """A sentence or two that explain the result to a reader."""
        if not self.proven:
            return f"{self.tried} candidates were tried, and {GROUNDS[self.why]}."
        proven = f"{self.proven} {'was' if self.proven == 1 else 'were'} proven"
        won = f"Number {self.picked} won: {GROUNDS[self.why]}."
        return f"{self.tried} candidates were tried, and {proven}. {won}"


class Record(Frozen, frozen=True, kw_only=True):
    version: int = VERSION
    run: str
    strategy: str
    status: Status
    decided: bool
    reason: str = ""
    code: str = ""  # the error code of `reason`; empty if nothing went wrong
    ticket: int | None = None
    attempt: int = 0
    started: Moment
    seconds: float = 0.0
    approved: str | None = None
    head: str
    plan: str
    policy: str
    mode: Literal["live", "shadow"] = "live"
    model: str
    engine: str = "native"
    sandbox: str | None = None
    branch: str | None = None
    commit: str | None = None  # the commit that the run put on `branch`
    pull_request: int | None = None
    filed: tuple[int, ...] = ()
    proof: ProofLevel = "none"
    doubts: tuple[CodedDoubt, ...] = ()
    receipts: tuple[Receipt, ...] = ()
    turns: int = 0
    tokens: Tokens = Tokens()
    cost_usd: float = 0.0
    # A resumed run's turns, tokens and cost include those of the run that it `resumes`.
    resumes: str | None = None
    carried_usd: float = 0.0
    # The most that calls whose bill never arrived can have cost. The daily budget counts it.
    unmeasured_usd: float = 0.0
    kept_change: bool = False  # the ledger holds the diff of this run, which proposed nothing
    summary: str = ""
    answer: Answer = field(default_factory=dict)  # the fields of the plan's `answer`, if the run succeeded
    question: str = ""  # what a parked run asks
    findings: tuple[Finding, ...] = ()
    url: str | None = None
    inputs: dict[str, str] = field(default_factory=dict)  # the value of each of the entry's `inputs`
    campaign: str | None = None  # the `org run` that started it
    lockstep: str = ""  # the version that wrote it
    candidates: Candidates | None = None

    @property
    def own_usd(self) -> float:
        """The cost of this run alone, without the cost carried over from a run that it resumes."""
        return max(self.cost_usd - self.carried_usd, 0.0)

    @property
    def most_usd(self) -> float:
        """The most that this run can have cost, including unmeasured calls. Budgets count this amount."""
        return self.own_usd + max(self.unmeasured_usd, 0.0)


class Reservation(Frozen, frozen=True, kw_only=True):
    """Money that is set aside for a run before it starts, and stays counted until the run has a record."""

    version: int = VERSION
    # Stands in for the run's record if none has come by `expires`. Its `unmeasured_usd` is the amount.
    record: Record
    expires: Moment
    limit: str = ""  # the limit that decided the amount, in words
    approval: str | None = None  # the key of the approval that the run uses
    refused: bool = False  # the run may not start, and `record` says why
    branch: str | None = None  # the existing branch that the run may push to
    backport_to: str | None = None  # the branch for which the run proposes its pull request's change
    run_attempt: int = 1  # the forge's count of the run's tries, when this was made
    ticket_state: str | None = None  # a hash of the run's ticket, if it matters whether that changes

    @property
    def usd(self) -> float:
        return self.record.unmeasured_usd
