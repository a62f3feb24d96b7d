"""A run that tries the whole path at no cost: it calls no model, and proposes one harmless file."""

from msgspec.structs import replace

from lockstep_runtime.job import Event
from lockstep_runtime.plan import EngineChoice, Plan, Stage

MARKER = "<!-- lockstep:smoke -->"
PATH = "lockstep-smoke.txt"


def is_asked(event: Event) -> bool:
    """Only by the ticket's own author, who has to pass as its labeller too."""
    ticket = event.ticket
    is_own = ticket is not None and not ticket.is_pull and ticket.author == event.sender
    return bool(event.kind == "label" and ticket and is_own and MARKER in ticket.body)


def plan_for(plan: Plan) -> Plan:
    """Both jobs derive it, so the write job holds the run to that one file."""
    is_offered = "pull-request" in plan.outputs
    until = "tests-pass" if plan.runs_tests and is_offered else "answer"
    stage = Stage("smoke", "", (f"/{PATH}",) if is_offered else "none", until)  # type: ignore[arg-type]
    return replace(
        plan,
        engine=EngineChoice("smoke"),
        stages=(stage,),
        mcp=(),
        candidates=1,
        limits=replace(plan.limits, attempts=0),
    )
