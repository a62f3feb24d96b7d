"""Decides whether a run may start, by its trigger's checks and then the common ones. Every job does this."""

from collections.abc import Iterator
from datetime import UTC, datetime, timedelta

from msgspec.structs import replace

from lockstep_runtime import outputs
from lockstep_runtime.errors import Refused
from lockstep_runtime.forge.interface import Ticket
from lockstep_runtime.forge.labels import attempt_of
from lockstep_runtime.handoff import HandOff
from lockstep_runtime.job import smoke
from lockstep_runtime.job.context import Job
from lockstep_runtime.ledger import grants, parked_runs
from lockstep_runtime.triggers import BY_KIND, merging, outsiders
from lockstep_runtime.triggers.approval import Approval, Ignored, Objection, Repeated, is_by_insider


def approve(job: Job, handoff: HandOff | None = None) -> Approval:
    """Return the run's approval, or raise Refused with every reason against it, so that none is hidden.

    The refusal has the code of the first reason. `handoff` names the commits that the work job says it
    began from.
    """
    if job.refusal:
        raise Refused(job.refusal, code="plan-mismatch")
    approval, reasons = BY_KIND[job.event.kind].authorize(job)
    _check_authors(job, approval)
    approval = outsiders.without_outside_text(job, _with_context(job, approval))
    _check_smoke(job, approval)
    approval = replace(approval, base=_base(job, approval, handoff.base if handoff else None))
    approval = merging.with_branches(job, approval, handoff)
    reasons += _pull_problems(job, approval)
    # A re-run of the write job may finish what it began, even if the approval has since expired.
    if not _has_begun_writing(job, approval):
        reasons += _staleness(job, approval)
    repeats = list(_repeats(job, approval))
    if objections := repeats + reasons:
        refusal = Repeated if repeats else Refused
        raise refusal("; ".join(each.text for each in objections), code=objections[0].code)
    return approval


def _has_begun_writing(job: Job, approval: Approval) -> bool:
    """Whether an earlier try of this run's write job was approved, and so may have closed the ticket."""
    if approval.key:
        return job.ledger.holder(approval.key) == job.run
    earlier = job.ledger.provisional_record(job.run) if outputs.closes_ticket(job.plan) else None
    return bool(earlier and earlier.approved)


def _check_authors(job: Job, approval: Approval) -> None:
    """Raise Ignored if the plan lists `authors` and the run is for none of them."""
    names = approval.authors or tuple(filter(None, [approval.how.partition(":")[2]]))
    if names and job.event.kind != "local" and not any(map(job.plan.on.allows_author, names)):
        raise Ignored(f"{names[0]} is not among {job.plan.strategy}'s `authors`", code="author-not-allowed")


def _check_smoke(job: Job, approval: Approval) -> None:
    """Raise Ignored if a smoke run's issue or pull request fired the trigger automatically.

    A smoke run promises to call no model, so it must not start another run.
    """
    if BY_KIND[job.event.kind].by_writer:
        return
    # Anyone can copy the marker or name a fork's branch alike. Only a writer can make a branch here.
    ticket = approval.ticket
    is_smoke_issue = ticket and smoke.is_marked(ticket) and _may_be_by_insider(job, ticket)
    if is_smoke_issue or (approval.branch or "").endswith(smoke.BRANCH_SUFFIX):
        raise Ignored("this belongs to a smoke run, which calls no model", code="trigger-not-matched")


def _may_be_by_insider(job: Job, ticket: Ticket) -> bool:
    """Whether the ticket's author is an insider, or the forge cannot tell.

    On Forgejo, a writer whose access the job cannot confirm here can still start a smoke run with a label.
    """
    return is_by_insider(job.forge, ticket) or job.forge.write_access_doubt(ticket.author) is not None


def _with_context(job: Job, approval: Approval) -> Approval:
    """Add the fields that are the same for every trigger: the attempt, chain, pull request and base."""
    ticket = approval.ticket
    number = approval.number
    pull = approval.pull
    parked = approval.parked
    grant = grants.load(job.ledger, job.plan.strategy, number) if number else None
    if pull is None and ticket and number and ticket.is_pull:
        pull = job.forge.pull(number)
    return replace(
        approval,
        pull=pull,
        revises=pull is not None and outputs.revises(job.plan),
        branch=pull.branch if pull and not pull.from_fork else approval.branch,
        base=parked.base if parked else pull.head if pull else approval.base,
        attempt=max(
            attempt_of(ticket.labels if ticket else ()), grant.attempt if grant else approval.attempt
        ),
        chain=grant.chain if grant else (),
    )


def _base(job: Job, approval: Approval, worked_on: str | None) -> str:
    """Return the commit to work on. A branch may move between the jobs, which must not lose the work."""
    event, pull = job.event, approval.pull
    if approval.parked or event.kind == "local":
        return approval.base
    if event.failure:
        # This also shows that the commit is this repository's, and not a fork's.
        if approval.base not in (worked_on, job.git.tip(job.remote, f"refs/heads/{approval.branch}")):
            raise Ignored(
                f"the branch {approval.branch} is no longer at the commit that failed", code="branch-moved"
            )
    elif pull and approval.branch and BY_KIND[event.kind].reads_pull_anew and pull.is_open:
        return _on_branch(job, approval.branch, pull.head, worked_on)
    elif not pull and (job.plan.proposals.base or (event.tag and outputs.commits(job.plan))):
        if (tip := job.git.tip(job.remote, f"refs/heads/{job.target}")) is None:
            raise Refused(
                f"`proposals.base` is {job.target}, and the repository has no such branch",
                code="base-branch-missing",
            )
        return _on_branch(job, job.target, tip, worked_on)
    return approval.base


def _on_branch(job: Job, branch: str, tip: str, worked_on: str | None) -> str:
    """Return `worked_on` if it is a recent commit of the branch, and otherwise the branch's tip."""
    if worked_on in (None, tip):
        return tip
    recent = job.git.recent(job.remote, f"refs/heads/{branch}", tip)
    return next((commit for commit, *_ in recent if commit == worked_on), tip)


def is_trusted(job: Job, approval: Approval) -> bool:
    """Whether the run works on the default or target branch's code, whose `setup` needs no sandbox."""
    if approval.pull or (approval.parked and not approval.parked.is_trusted):
        return False
    if approval.branch:
        return job.is_trunk(approval.branch)
    return not BY_KIND[job.event.kind].names_any_commit or outputs.commits(job.plan)


def _pull_problems(job: Job, approval: Approval) -> Iterator[Objection]:
    """Yield the reasons why the run may not work on its pull request."""
    pull = approval.pull
    runs_code = job.plan.runs_commands or job.plan.has_setup
    if pull and pull.from_fork and runs_code and not outputs.takes_merged_pulls(job.plan):
        yield Objection(
            f"the pull request comes from a fork, and {job.plan.strategy} would run its code",
            code="fork-not-allowed",
        )
    if pull and approval.revises:
        own_branches = (
            record.branch for record in job.ledger.survey()[0] if record.strategy == job.plan.strategy
        )
        if pull.from_fork or pull.branch not in own_branches:
            yield Objection(
                f"{job.plan.strategy} revises only the pull requests that it opened itself",
                code="revision-not-allowed",
            )
        if not BY_KIND[job.event.kind].revises:
            yield Objection(
                "to ask for a revision, put the label on the pull request",
                code="revision-not-allowed",
            )


def _staleness(job: Job, approval: Approval) -> Iterator[Objection]:
    """Yield a reason if the approval has expired, and another if the ticket is closed."""
    hours = job.plan.limits.approval_hours
    if approval.key and datetime.now(UTC) - approval.at > timedelta(hours=hours):
        yield Objection(
            f"the approval of {approval.at.astimezone(UTC):%Y-%m-%d %H:%M} UTC expired "
            f"after {hours:g} hours; to renew it, {BY_KIND[job.event.kind].how_to_renew}",
            code="approval-expired",
        )
    must_be_open = job.event.kind != "local" and not outputs.takes_merged_pulls(job.plan)
    if must_be_open and approval.number and not job.forge.ticket(approval.number).is_open:
        yield Objection("the ticket is closed", code="ticket-closed")


def _repeats(job: Job, approval: Approval) -> Iterator[Objection]:
    """Yield a reason for each sign that this approval has been used already, or is in use."""
    if job.ledger.find(job.run):
        yield Objection(
            f"run {job.run} has ended already, and an approval allows only one run", code="run-already-ended"
        )
    if approval.key and (holder := job.ledger.holder(approval.key)) not in (None, job.run):
        yield Objection(
            f"run {holder} has used this approval; for another run, {BY_KIND[job.event.kind].how_to_renew}",
            code="approval-used",
        )
    if approval.key and job.ledger.holder(approval.key) is None:
        for other in job.ledger.in_flight():
            if other.approval == approval.key and other.record.run != job.run:
                yield Objection(f"run {other.record.run} is using this approval", code="approval-used")
    if approval.parked:
        run = approval.parked.record.run
        if (holder := job.ledger.holder(parked_runs.claim_key(run))) not in (None, job.run):
            yield Objection(f"run {holder} has continued run {run} already", code="approval-used")
