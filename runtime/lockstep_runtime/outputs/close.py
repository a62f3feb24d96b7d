"""The `close` output: closes the run's own ticket, and says why on it."""

from collections.abc import Iterator, Sequence

from lockstep_runtime.formats import Frozen
from lockstep_runtime.handoff import HandOff
from lockstep_runtime.job import ticket_state
from lockstep_runtime.job.context import Job
from lockstep_runtime.outputs import comment
from lockstep_runtime.outputs.interfaces import BadRequest, Publishing, Staging, Subject
from lockstep_runtime.outputs.output import StagedOutput
from lockstep_runtime.plan import Plan

MAX_REASON = 2_000
LEFT_OPEN = "**lockstep has left this open**, because someone changed or answered it while the run worked."


class Closing(Frozen, frozen=True, forbid_unknown_fields=True):
    reason: str
    completed: bool = False


class Close(StagedOutput[Closing]):
    name = "close"
    publish_order = 200  # a ticket stays open if another of the run's writes fails
    item_type = Closing
    tool = "close_ticket"
    open_to_strangers = True  # it touches nothing but the run's own ticket
    needs_ticket = True
    closes_ticket = True

    def writes_to_ticket(self, plan: Plan) -> bool:
        return True

    def stage(self, staging: Staging[Closing], reason: str, completed: bool = False) -> str:
        """Close the ticket. The reason is posted on it. Set `completed` if what it asked for was done."""
        if staging.items:
            raise BadRequest("The ticket is being closed already.")
        if not reason.strip() or len(reason) > MAX_REASON:
            raise BadRequest(f"Give a reason of at most {MAX_REASON:,} characters.")
        staging.add(Closing(reason, completed))
        return "Staged. It is closed when the run ends, unless someone answers before then."

    def problems(self, plan: Plan, subject: Subject, items: Sequence[Closing]) -> Iterator[str]:
        if not items[0].reason.strip():
            yield "it closes the ticket without a reason"

    def publish(self, publisher: Publishing, handoff: HandOff) -> None:
        job, number = publisher.job, publisher.approval.number
        items = self.items(handoff)
        if not (items and number and publisher.record.status in ("succeeded", "concluded")):
            return
        with publisher.step("close the ticket", essential=True):
            # A write job that is run again may find the ticket closed by its earlier try.
            if job.forge.ticket(number).is_open and has_changed(job, publisher.approval, number):
                publisher.note("close.ticket_changed", "it changed during the run, so it was left open")
                publisher.say(LEFT_OPEN)
                return
            job.forge.close_ticket(number, completed=items[0].completed)
            reason = f"**Closed:** {publisher.markdown(items[0].reason, MAX_REASON)}"
            if comment.OUTPUT.name in job.plan.outputs:
                publisher.say(reason)
            else:
                job.forge.comment(number, publisher.with_footer(reason), f"{job.run}:close")

    def unposted_text(self, handoff: HandOff) -> str:
        items = self.items(handoff)
        return f"The model chose to close the ticket: {items[0].reason}" if items else ""


def has_changed(job: Job, subject: Subject, number: int) -> bool:
    """Whether the ticket now holds anything that the model cannot have seen."""
    ticket = job.forge.ticket(number)
    reservation = job.ledger.reservation(job.run)
    if reservation and reservation.ticket_state not in (
        None,
        ticket_state.state_of(job.plan, job.forge, ticket),
    ):
        return True
    # The model sees the ticket as it was approved, which may be long before the run got a runner.
    seen = subject.ticket
    if seen and not seen.is_pull and (seen.title, seen.body) != (ticket.title, ticket.body):
        return True
    comments = ticket_state.others_comments(job.forge, job.forge.comments(number))
    return any(max(each.created, each.updated) > subject.at for each in comments)


OUTPUT = Close()
