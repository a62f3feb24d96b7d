"""Whether a run may start: its trigger's own answer, then what holds for all. Both jobs ask."""

from collections.abc import Iterator
from datetime import UTC, datetime, timedelta

from msgspec.structs import replace

from lockstep_runtime.errors import Refused
from lockstep_runtime.forge.labels import attempt_of
from lockstep_runtime.job import Job
from lockstep_runtime.ledger import grants, parking
from lockstep_runtime.triggers import BY_KIND
from lockstep_runtime.triggers.approval import Approval, Repeated


def approve(job: Job, worked_on: str | None = None) -> Approval:
    """Raises Refused with every reason against the run, so that none hides another.

    `worked_on` is the commit that the work job says it began from.
    """
    if job.refusal:
        raise Refused(job.refusal)
    approval, reasons = BY_KIND[job.event.kind].weigh(job)
    approval = _with_context(job, approval)
    if job.plan.proposals.base and job.event.kind != "local" and not (approval.pull or approval.parked):
        approval = replace(approval, base=_on_base_branch(job, worked_on))
    reasons += _pull_problems(job, approval)
    # A write job that is run again finishes what it was approved to begin, though time has passed.
    if approval.key is None or job.ledger.holder(approval.key) != job.run:
        reasons += _staleness(job, approval)
    if repeats := list(_repeats(job, approval)):
        raise Repeated("; ".join(repeats + reasons))
    if reasons:
        raise Refused("; ".join(reasons))
    return approval


def _with_context(job: Job, approval: Approval) -> Approval:
    """Add what every trigger derives alike: the attempt, its chain, the pull request and the base."""
    ticket, number, pull, parked = approval.ticket, approval.number, approval.pull, approval.parked
    grant = grants.load(job.ledger, job.plan.strategy, number) if number else None
    if pull is None and ticket and number and ticket.is_pull:
        pull = job.forge.pull(number)
    return replace(
        approval,
        pull=pull,
        revises=pull is not None and "pull-request" in job.plan.outputs,
        base=parked.base if parked else pull.head if pull else approval.base,
        attempt=max(attempt_of(ticket.labels if ticket else ()), grant.attempt if grant else 0),
        chain=grant.chain if grant else (),
    )


def _on_base_branch(job: Job, worked_on: str | None) -> str:
    """Its tip, or the commit of it that was the tip when the work began."""
    ref = f"refs/heads/{job.target}"
    if (tip := job.git.tip(job.remote, ref)) is None:
        raise Refused(f"`proposals.base` is {job.target}, and the repository has no such branch")
    if worked_on in (None, tip):
        return tip
    return next((commit for commit, *_ in job.git.recent(job.remote, ref, tip) if commit == worked_on), tip)


def _pull_problems(job: Job, approval: Approval) -> Iterator[str]:
    pull = approval.pull
    runs_code = job.plan.runs_commands or job.plan.project.setup
    if pull and pull.from_fork and runs_code:
        yield f"the pull request comes from a fork, and {job.plan.strategy} would run its code"
    if pull and approval.revises:
        ours = (record.branch for record in job.ledger.survey()[0] if record.strategy == job.plan.strategy)
        if pull.from_fork or pull.branch not in ours:
            yield f"{job.plan.strategy} revises only the pull requests that it opened itself"
        if not BY_KIND[job.event.kind].revises:
            yield "a revision is asked for by putting the label on the pull request"


def _staleness(job: Job, approval: Approval) -> Iterator[str]:
    hours = job.plan.limits.approval_hours
    if approval.key and datetime.now(UTC) - approval.at > timedelta(hours=hours):
        yield (
            f"the approval of {approval.at.astimezone(UTC):%Y-%m-%d %H:%M} UTC lapsed after {hours:g} hours; "
            "to renew it, take the label off and put it on again"
        )
    if job.event.kind != "local" and approval.number and not job.forge.ticket(approval.number).is_open:
        yield "the ticket is closed"


def _repeats(job: Job, approval: Approval) -> Iterator[str]:
    if job.ledger.find(job.run):
        yield f"run {job.run} has ended already, and an approval gives one run"
    if approval.key and (holder := job.ledger.holder(approval.key)) not in (None, job.run):
        yield f"run {holder} has used this approval; for another run, take the label off and put it on again"
    if approval.parked:
        run = approval.parked.record.run
        if (holder := job.ledger.holder(parking.claim_key(run))) not in (None, job.run):
            yield f"run {holder} has continued run {run} already"
