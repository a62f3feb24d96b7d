"""`on: each`: a schedule or a writer starts a sweep, which gives each matching open issue its own run.

Every compile loads this module, so the sweep itself, which needs git and the ledger, is imported late.
"""

from msgspec.structs import replace

from lockstep_runtime import outputs
from lockstep_runtime.job.context import Job
from lockstep_runtime.plan import Plan, TicketSelection
from lockstep_runtime.record import Record
from lockstep_runtime.text.truncate import pluralize
from lockstep_runtime.triggers import manual, schedule
from lockstep_runtime.triggers.approval import Objection
from lockstep_runtime.triggers.trigger import Authorization, Dispatcher, Listener, Trigger, WritePermission

_KIND = "each"
_IS_SWEEP = (
    f"github.event_name == '{schedule.TRIGGER.event}' ||\n"
    f"github.event_name == '{manual.DISPATCH.event}' && !github.event.inputs.ticket"
)


def _describe(selection: TicketSelection) -> str:
    label = f" labelled {selection.label}" if selection.label else ""
    idle = f", idle for {pluralize(selection.idle_days, 'day')}" if selection.idle_days else ""
    return f"open issue{label}{idle} ({selection.max} at most)"


def _listeners(plan: Plan) -> list[Listener]:
    why = "a sweep starts each ticket's run this way"
    return [replace(manual.REQUESTED, why=why, conditions=(f"!({_IS_SWEEP})",))]


def _begin(job: Job) -> str:
    from lockstep_runtime.triggers import gate, sweep

    return sweep.begin(job, gate.approve(job))


def _authorize(job: Job) -> Authorization:
    from lockstep_runtime.triggers import sweep

    objection = Objection("a sweep over strangers' tickets cannot lead to a commit", "unsafe-for-strangers")
    return sweep.approval_for(job), [objection] if outputs.commits(job.plan) else []


def _start_next(job: Job, record: Record) -> None:
    from lockstep_runtime.triggers import sweep

    sweep.start_next(job, record)


TRIGGER = Trigger(
    key="each",
    takes="tickets",
    about="With `schedule` or `manual`, each matching open issue gets its own run, oldest first.",
    starts_when="a sweep reaches an {}",
    describe=_describe,
    multiplies=(schedule.TRIGGER.key, manual.TRIGGER.key),
    posts_failures=False,  # nobody on the ticket is waiting for the run
    event=manual.DISPATCH.event,
    writes=lambda plan: [WritePermission("write", "actions", "start the next ticket's run")],
    listeners=_listeners,
    dispatcher=Dispatcher(
        job="sweep",
        about="chooses the tickets, and starts the first one's run",
        when=lambda plan: _IS_SWEEP,
        permissions={
            "contents": ("write", "list the tickets in the ledger"),
            "issues": ("read", "find the tickets"),
            "actions": ("write", "start the first ticket's run"),
        },
        run=_begin,
    ),
    kind=_KIND,
    read=lambda delivery: manual.read_dispatch(delivery, _KIND),
    authorize=_authorize,
    after_record=_start_next,
    how_to_renew="wait for the next sweep",
    way="swept",
    credit="in a sweep started by {}",
)
