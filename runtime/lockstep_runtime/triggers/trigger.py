"""The `Trigger` interface, and the types that its functions take and return."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any, Literal

from msgspec import defstruct, field

from lockstep_runtime.formats import Frozen, decode
from lockstep_runtime.plan import Input, Plan

if TYPE_CHECKING:
    from lockstep_runtime.forge.interface import Forge
    from lockstep_runtime.job.context import Event, Job
    from lockstep_runtime.record import Record
    from lockstep_runtime.triggers.approval import Approval, Objection

# A proposed approval and the reasons to refuse it. The run may start only if there are none.
Authorization = tuple["Approval", list["Objection"]]


class Listener(Frozen, frozen=True):
    """An event that a workflow subscribes to, with its filters, conditions and concurrency keys."""

    event: str
    filters: dict[str, list[str]] = field(default_factory=dict)  # such as `types`
    crons: tuple[str, ...] = ()
    inputs: dict[str, Input] = field(default_factory=dict)
    why: str = ""  # why the workflow needs this event, if the spec does not name it
    conditions: tuple[str, ...] = ()  # expressions that must hold, on any event, for `work` to start
    ticket: str = ""  # the expression for the ticket's number, by which runs queue
    queues: tuple[str, ...] = ()  # expressions that tell the queues of one ticket apart
    own_queue: str = ""  # an expression that differs for each event, where no event may cancel another
    by_author: str = ""  # a condition for `authors`; {} is their list
    checkout: str = ""  # the ref to check out, if the event's commit is not on the default branch
    tags: tuple[str, ...] = ()  # the globs of the tags that it runs on, if it does not run on a branch
    caveat: str = ""  # why the workflow linter's warning about this event does not apply
    meets_pulls: bool = False  # the ticket may be a pull request


class Delivery(Frozen, frozen=True):
    """A raw webhook event as the runner passes it to a job, before a trigger has read it."""

    name: str
    payload: bytes
    ref: str
    event: Event  # the fields that all events have, such as the sender and the commit
    plan: Plan
    forge: Forge

    def get(self, name: str, kind: Any = Any) -> Any:
        """Return the payload's value for the key `name`, validated as `kind`, or None if it is absent."""
        shape = defstruct("Payload", [(name, kind | None, None)])
        return getattr(decode(self.payload, shape, "the event"), name)


class WritePermission(Frozen, frozen=True):
    """Write access to one scope, which a trigger needs in one job. The work job never gets any."""

    job: Literal["start", "write"]
    scope: str
    why: str


class Dispatcher(Frozen, frozen=True, kw_only=True):
    """A job that answers an event by starting other runs of its own workflow, on the default branch.

    It runs no model and leaves no record. The trigger's listeners must keep `start` from the same events.
    """

    job: str  # its name in the workflow
    about: str  # what it does, for the workflow's comment
    when: Callable[[Plan], str]  # the job's condition
    permissions: dict[str, tuple[Literal["read", "write"], str]]  # the level and the reason, by scope
    on_pull: bool = False  # it runs on a pull request's commit, so it gets no secret and none of that code
    run: Callable[[Job], str]  # returns a sentence for the job's log


class Trigger(Frozen, frozen=True, kw_only=True):
    """One way to start a run, with everything that the compiler and the jobs need to know about it."""

    # How a spec writes it.
    key: str  # its key under `on`, in a spec and in a plan
    takes: Literal["flag", "label", "schedules", "command", "workflows", "paths", "tags", "tickets"] = "flag"
    when_true: tuple[str, ...] = ()  # the values that `true` stands for, if it takes a list and may be bare
    about: str  # a full sentence, for the schema and the manual
    starts_when: str  # for `inspect`; {} is its value
    describe: Callable[[Any], str] = str  # puts one of its values into words
    # It needs one of these triggers, and turns that trigger's run into one run for each of several tickets.
    multiplies: tuple[str, ...] = ()

    # Who fires it, and what its runs are about.
    # Only a writer or the repository itself can start a run. Otherwise strangers can, and so no code runs.
    is_gated: bool = False
    by_writer: bool = False  # a writer fires it, so it can answer a parked run and allow more attempts
    revises: bool = False  # on one of lockstep's own proposals, it asks for a revision
    posts_failures: bool = True  # a run that is refused or breaks off says so on its ticket
    needs_ticket: bool = True
    never_has_ticket: bool = False  # so an output that is written on the run's ticket would be lost
    meets_branches: bool = False  # a run may be about another branch, which it could push to
    runs_branch_setup: bool = False  # a run may be on other code, whose own `setup` runs in the sandbox
    names_any_commit: bool = False  # the event's commit need not be on the default branch, so is not trusted
    reads_pull_anew: bool = False  # each job fetches the pull request, whose head may move between jobs
    shows_conversation: bool = True  # comments and a diff reach the model, whatever `context` lists

    # Its part of the workflow.
    event: str  # the event that it cannot do without
    alternative: str = "use another trigger"  # what to do on a forge that lacks that event
    writes: Callable[[Plan], Iterable[WritePermission]] = lambda plan: ()
    listeners: Callable[[Plan], Iterable[Listener]]  # called only for a plan that has this trigger
    dispatcher: Dispatcher | None = None

    # How the jobs read its event and decide whether the run may start.
    kind: str  # the `Event.kind` of this trigger's events
    read: Callable[[Delivery], Event | None]  # returns None for another trigger's event
    authorize: Callable[[Job], Authorization]
    # The write job calls this once the run has its record, and again if the job is run again.
    after_record: Callable[[Job, Record], None] = lambda job, record: None
    how_to_renew: str = "start it again"  # how a person gives a new approval
    way: str  # the prefix of the approver's name in a record
    credit: str  # how a footer credits the approver; {} is the approver's name
