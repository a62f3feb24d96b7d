"""`on: manual`: a writer starts the workflow. The write job starts a next attempt the same way."""

import re
from typing import TYPE_CHECKING, Any

from msgspec.structs import replace

from lockstep_runtime.errors import BadInput, Refused
from lockstep_runtime.forge.interface import Ticket
from lockstep_runtime.job.context import Event, Job
from lockstep_runtime.plan import Input, Plan
from lockstep_runtime.triggers import label_history
from lockstep_runtime.triggers.approval import Objection, from_event, is_bot, not_a_writer, with_conversation
from lockstep_runtime.triggers.trigger import Authorization, Delivery, Listener, Trigger

if TYPE_CHECKING:
    from lockstep_runtime.ledger.grants import Grant

DISPATCH = Listener(
    "workflow_dispatch",
    inputs={"ticket": Input("The ticket's number", "")},
    ticket="inputs.ticket",
    own_queue="github.event_name == 'workflow_dispatch' && github.run_id || ''",
)
# The input with which one of lockstep's jobs says why it starts a run. The run verifies what it says.
REQUEST = "lockstep-request"
REQUESTED = replace(DISPATCH, inputs=DISPATCH.inputs | {REQUEST: Input("Leave empty; lockstep sets it", "")})


def _read(delivery: Delivery) -> Event | None:
    return read_dispatch(delivery, "")


def request_run(job: Job, ticket: int, kind: str, request: str) -> None:
    """Start a run on the default branch, for the trigger that reads dispatches of this `kind`."""
    inputs = job.event.inputs | {"ticket": str(ticket), REQUEST: f"{kind}:{request}"}
    job.forge.dispatch(job.plan.workflow, job.event.default_branch, inputs)


def read_dispatch(delivery: Delivery, kind: str) -> Event | None:
    """Read a dispatch that `request_run` sent with this `kind`. A person's dispatch has the empty kind."""
    if delivery.name != DISPATCH.event:
        return None
    inputs = {k: str(v or "").strip() for k, v in (delivery.get("inputs", dict[str, Any]) or {}).items()}
    sent_kind, _, request = inputs.pop(REQUEST, "").partition(":")
    if sent_kind != kind:
        return None
    event = replace(delivery.event, kind=kind or "dispatch", request=request)
    forge = delivery.forge
    if delivery.ref.removeprefix("refs/heads/") != event.default_branch:
        # A proposal made there would carry that branch's own commits into the default branch.
        raise Refused(
            f"this run was started on {delivery.ref}; start it on {event.default_branch}",
            code="wrong-dispatch-branch",
        )
    ticket_input = inputs.pop("ticket", "")
    campaign = inputs.pop("campaign", "")
    event = replace(event, inputs=inputs, campaign=campaign[:100] or None)
    if not ticket_input:
        return event
    if not re.fullmatch(r"#?[1-9][0-9]{0,17}", ticket_input):
        raise BadInput(
            f"the input `ticket` must be a number, such as 12, not {ticket_input!r}", code="invalid-input"
        )
    number = int(ticket_input.removeprefix("#"))
    ticket = forge.ticket(number)
    return replace(event, ticket=ticket, pull=forge.pull(number) if ticket.is_pull else None)


def _authorize(job: Job) -> Authorization:
    # Every compile loads this module, and importing the ledger at the top would slow it down.
    from lockstep_runtime.ledger import grants

    plan, event, ticket = job.plan, job.event, job.event.ticket
    number = ticket.number if ticket else None
    grant = grants.load(job.ledger, plan.strategy, number) if number else None
    # Whoever filed an attempt's ticket is lockstep's own identity, which may well have write access.
    if ticket and grant and (not plan.on.manual or is_bot(event.sender) or event.sender == ticket.author):
        return _by_grant(job, grant, ticket)
    reasons = list(not_a_writer(job, event.sender))
    if not plan.on.manual:
        reasons.append(Objection(f"{plan.strategy} has no `manual` trigger", code="trigger-not-matched"))
    reasons += [Objection(text, code="invalid-input") for text in input_problems(plan, event.inputs)]
    key = campaign_key(plan.strategy, event.campaign) if event.campaign else f"dispatch-{job.run}"
    if reasons and number:
        reasons.append(
            Objection(
                f"the ledger holds no approval of another attempt at ticket {number} that this run could use",
                code="trigger-not-matched",
            )
        )
    approval = replace(from_event(job, f"dispatched:{event.sender}"), key=key)
    return (with_conversation(job, approval, ticket, number) if ticket and number else approval), reasons


def campaign_key(strategy: str, campaign: str) -> str:
    """Return the ledger key that limits a campaign to one run, however often `org run` sends it."""
    return f"campaign-{strategy}-{campaign}"


def input_problems(plan: Plan, given: dict[str, str]) -> list[str]:
    """Return a message for each unknown input, and for each required input that has no value."""
    wanted = plan.on.inputs
    return [
        *(f"{plan.strategy} has no input `{name}`" for name in given if name not in wanted),
        *(f"the input `{n}` needs a value" for n in wanted if wanted[n].default is None and not given.get(n)),
    ]


def _listeners(plan: Plan) -> list[Listener]:
    # Any number can be given as the ticket.
    campaign = {"campaign": Input("Leave empty; lockstep org run sets it", "")}
    return [replace(DISPATCH, inputs=DISPATCH.inputs | plan.on.inputs | campaign, meets_pulls=True)]


def _by_grant(job: Job, grant: "Grant", ticket: Ticket) -> Authorization:
    """Authorize a further attempt with the grant that the previous run left in the ledger."""
    from lockstep_runtime.ledger import grants

    reasons = []
    if grants.text_digest(ticket) != grant.text:
        reasons.append(Objection("the ticket was edited after lockstep filed it", code="approval-edited"))
    if grant.attempt > job.plan.limits.attempts:
        reasons.append(
            Objection(
                f"this is attempt {grant.attempt}, and the limit is now {job.plan.limits.attempts}",
                code="attempts-used",
            )
        )
    way, _, approver = grant.approved.partition(":")
    if way != "local":
        reasons += not_a_writer(job, approver, labelled=way == "labeled")
    label = job.plan.on.label
    events = label_history.history(job.forge, grant.ticket, label) if label else []
    approval = replace(
        from_event(job, grant.approved),
        at=grant.at,
        key=grants.claim_key(grant.strategy, grant.ticket),
        label_event=events[0].id if events else None,
    )
    return approval, reasons


TRIGGER = Trigger(
    key="manual",
    about="A run starts when someone starts the workflow by hand.",
    starts_when="someone starts it by hand",
    is_gated=True,
    by_writer=True,
    needs_ticket=False,
    meets_branches=True,
    reads_pull_anew=True,
    event=DISPATCH.event,
    listeners=_listeners,
    kind="dispatch",
    read=_read,
    authorize=_authorize,
    how_to_renew=label_history.HOW_TO_RENEW,
    way="dispatched",
    credit="started by {}",
)
