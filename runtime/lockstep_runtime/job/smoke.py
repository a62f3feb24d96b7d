"""Smoke runs, which test the whole workflow for free: they call no model and propose one harmless file."""

from msgspec.structs import replace

from lockstep_runtime import outputs
from lockstep_runtime.engines import smoke
from lockstep_runtime.forge.interface import Ticket
from lockstep_runtime.job.context import Event
from lockstep_runtime.plan import EngineChoice, Plan, Stage

MARKER = "<!-- lockstep:smoke -->"
PATH = "lockstep-smoke.txt"
# Other strategies recognise a smoke run's pull request by its branch, since anyone can copy its text.
BRANCH_SUFFIX = "-lockstep-smoke"


def is_marked(ticket: Ticket) -> bool:
    """Whether `ticket` is an issue whose body holds the smoke marker."""
    return not ticket.is_pull and MARKER in ticket.body


def is_requested(event: Event) -> bool:
    """Whether the event requests a smoke run: a marked issue was labelled by its own author.

    The author must still pass the usual checks on whoever adds a label.
    """
    ticket = event.ticket
    return bool(event.kind == "label" and ticket and ticket.author == event.sender and is_marked(ticket))


def plan_for(plan: Plan) -> Plan:
    """Return `plan` with its stages replaced by the single smoke stage.

    Every job derives this plan, so the write job allows the run to change only the smoke file.
    """
    opens_pull_request = outputs.opens_pull_requests(plan)
    until = "tests-pass" if plan.runs_tests and opens_pull_request else "answer"
    stage = Stage("smoke", "", (f"/{PATH}",) if opens_pull_request else "none", until)
    return replace(
        plan,
        engine=EngineChoice(smoke.ENGINE.name),
        stages=(stage,),
        answer={},
        after=(),
        mcp=plan.remote_servers,  # connecting to them tries the secrets that the forge holds
        candidates=1,
        limits=replace(plan.limits, attempts=0),
    )
