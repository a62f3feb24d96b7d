"""What the compiler, the work job and the write job each give to an output.

All three load the outputs, so an output imports none of them and reaches them only through these types.
"""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from datetime import datetime
from typing import Protocol, TypeVar

from lockstep_runtime.forge.interface import Pull, Ticket
from lockstep_runtime.formats import Frozen
from lockstep_runtime.handoff import HandOff, NewTicket
from lockstep_runtime.job.context import Job
from lockstep_runtime.plan import Plan, Triggers
from lockstep_runtime.record import Record

Item = TypeVar("Item")

# Removes hidden characters and secrets from a text, and shortens it to the given length.
Clean = Callable[[str, int], str]


class Entry(Frozen, frozen=True):
    """What the compiler knows of a spec's entry when it checks the entry's outputs."""

    on: Triggers
    has_labels: bool  # it lists some under `labels`
    stays_on_default_branch: bool  # none of its triggers starts a run on another branch
    can_announce: bool  # one of its outputs posts a comment or opens a pull request
    forbidding_comments: str  # the names of the policies that allow no comment, if any
    only_on_command: bool = False  # a command is its only trigger
    committing_outputs: tuple[str, ...] = ()  # the names of its outputs that make a commit
    # Its last writing stage has to pass the tests, and no stage has to show that behaviour changed.
    ends_with_passing_tests: bool = False


class SpecProblem(Frozen, frozen=True, kw_only=True):
    """A compile error, which is shown at the output's name in the spec."""

    code: str
    cause: str
    fix: str
    is_absence: bool = False  # something is missing, which a misspelt key may already explain


class Staging(Protocol[Item]):
    """What an output's tool works with in the work job."""

    @property
    def plan(self) -> Plan:
        """The run's plan."""

    @property
    def items(self) -> Sequence[Item]:
        """What the run has staged for this output so far."""

    def add(self, item: Item) -> None:
        """Stage one more item."""

    def commentable_lines(self) -> dict[str, set[int]]:
        """Return the lines of the pull request's diff that can take a comment, by path."""

    def deleted_paths(self) -> set[str]:
        """Return the paths of the files that the pull request deletes."""


class BadRequest(Exception):
    """An output's tool cannot do what the model asked. The model is told why, and the run goes on."""


class Subject(Protocol):
    """What the run is about, as the job itself found out. None of it comes from the hand-off."""

    @property
    def number(self) -> int | None:
        """The number of the run's issue or pull request, if it has one."""

    @property
    def ticket(self) -> Ticket | None:
        """The run's ticket, as it was approved."""

    @property
    def at(self) -> datetime:
        """When the run was approved. The model sees no comment that is later."""

    @property
    def pull(self) -> Pull | None:
        """The run's pull request, if it has one."""


class Publishing(Protocol):
    """What an output publishes with in the write job. Simple writes go straight to `job.forge`."""

    @property
    def job(self) -> Job:
        """The write job, whose forge holds the write token."""

    @property
    def approval(self) -> Subject:
        """What the run is about."""

    @property
    def record(self) -> Record:
        """The run's record so far. Its status changes if an essential write fails."""

    def step(self, what: str, essential: bool = False) -> AbstractContextManager[None]:
        """Wrap one write, so that its failure is recorded and the other writes still go ahead."""

    def say(self, paragraph: str) -> None:
        """Add a paragraph to the run's comment. The model's text must go through `markdown` first."""

    def note(self, finding: str, text: str) -> None:
        """Add a finding with this id to the run's record. `text` must not be the model's."""

    def markdown(self, text: str, limit: int) -> str:
        """Return the model's text as Markdown that mentions nobody and loads nothing."""

    def document(self, text: str, limit: int) -> str:
        """Like `markdown`, but keep headings, check boxes and links. Use it only for a draft."""

    def with_footer(self, body: str) -> str:
        """Return `body` followed by the line that names the run."""

    def harmless_labels(self, names: Sequence[str]) -> list[str]:
        """Return the labels among `names` that cannot start or control a run."""

    def file_ticket(self, ticket: NewTicket, position: int) -> None:
        """File a ticket that the model wrote, and note it in the record and the comment."""

    def close_replaced_tickets(self, new: Sequence[NewTicket]) -> None:
        """Close the tickets of earlier scheduled runs that the `new` tickets replace."""

    def submit_review(self, pull: Pull, handoff: HandOff) -> None:
        """Post the hand-off's summary and line comments as one review."""

    def deliver_change(self, handoff: HandOff) -> bool:
        """Push or propose the change, once however often it is asked. Return False if it can go nowhere."""

    def announce_kept_change(self, handoff: HandOff) -> None:
        """Tell a branch's author of a change that was meant for that branch and is only in the ledger."""
