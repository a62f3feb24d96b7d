"""The start job: reserves the run's budget in the ledger before the work job spends any of it.

The work job can only read, so runs that start together could not see each other. This job can write, and
runs no model. It reports nothing itself: the work job obeys its decision, and the write job records it.
"""

import contextlib
import os
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from functools import partial
from time import monotonic, sleep

from msgspec.structs import replace

from lockstep_runtime import __version__, outputs
from lockstep_runtime.errors import LockstepError, Refused, with_code
from lockstep_runtime.forge import actions, activity
from lockstep_runtime.formats import encode
from lockstep_runtime.job import ticket_state
from lockstep_runtime.job.context import Job
from lockstep_runtime.ledger import halt, spending
from lockstep_runtime.ledger.spending import Allowance, OverBudget, UsageSource
from lockstep_runtime.ledger.store import provisional_record_path
from lockstep_runtime.record import Ending, Record, Reservation
from lockstep_runtime.triggers import BY_KIND, destination
from lockstep_runtime.triggers.approval import Approval
from lockstep_runtime.triggers.command import is_acknowledged
from lockstep_runtime.triggers.gate import approve
from lockstep_runtime.triggers.instructions import recorded_inputs
from lockstep_runtime.write import cancelled

NO_RECORD = "the run left no record: it was cancelled, or its write job never ran"
# Beyond `limits.minutes`: time for the other two jobs to find a runner, install and publish.
SPARE_TIME = timedelta(hours=1)
POLL_SECONDS = 15


def start(job: Job, wait_minutes: float = 0, elsewhere: Sequence[UsageSource] = ()) -> str:
    """Reserve the budget of an approved run, and return a sentence for the job's log.

    The run waits up to `wait_minutes` for an earlier run that conflicts with it. `elsewhere` gives
    spending that the job's own ledger does not show.
    """
    if reason := halt.disabled(os.environ):
        return _not_reserved(Ending("halted", reason, code="runs-disabled"))
    if reason := halt.halted(job.git, job.remote):
        return _not_reserved(Ending("halted", reason, code="runs-halted"))
    try:
        approval = approve(job)
        _acknowledge(job)
        _release_cancelled(job)
        # The workflow gives this job time to wait only where a person can ask for a commit.
        may_wait = outputs.commits(job.plan) and BY_KIND[job.event.kind].reads_pull_anew
        wait_until = monotonic() + (60 * wait_minutes if may_wait else 0)
        while (
            reservation := job.ledger.reserve(job.run, partial(_decide, job, approval, elsewhere, wait_until))
        ) is None:
            while monotonic() < wait_until and _why_wait(job, approval, job.ledger.in_flight()):
                sleep(POLL_SECONDS)
                job.ledger.refresh()
            approval = approve(job)  # the earlier run may have parked, or used up a parked run
    except Refused as refusal:
        return _not_reserved(Ending("blocked", str(refusal), refusal.code))
    if reservation.refused:
        record = reservation.record
        return _not_reserved(Ending(record.status, record.reason, record.code))
    return f"${reservation.usd:.2f} is reserved for this run"


def _not_reserved(ending: Ending) -> str:
    return f"nothing is reserved, because the run is {with_code(ending.status, ending.code)}: {ending.reason}"


def _acknowledge(job: Job) -> None:
    """React to the comment that gave the command. It is a courtesy, so it never fails the run."""
    forge = activity.remote_forge(job.forge)
    comment = job.event.comment_id
    if forge and comment and is_acknowledged(job.plan):
        with contextlib.suppress(LockstepError):
            activity.react(forge, job.event.comment_place, comment)


def _release_cancelled(job: Job) -> None:
    """Release the reservations of cancelled runs, on a forge where cancelling also stops the write job.

    Such a run would otherwise seem to be still working.
    """
    if (forge := cancelled.affected_forge(job)) is None:
        return
    records = [each.record for each in job.ledger.in_flight()]
    with contextlib.suppress(LockstepError):  # those reservations then expire by themselves
        workflows = {replace(job.plan, strategy=record.strategy).workflow for record in records}
        stopped = {str(run.id) for workflow in workflows for run in actions.cancelled_runs(forge, workflow)}
        files = {
            provisional_record_path(record.run): encode(
                replace(record, status="halted", reason=cancelled.REASON, code="run-cancelled")
            )
            for record in records
            if record.run in stopped - {job.run}
        }
        job.ledger.add(files, "Note the runs that were cancelled")


def _decide(
    job: Job, approval: Approval, elsewhere: Sequence[UsageSource], wait_until: float
) -> Reservation | None:
    """Return the reservation that the ledger currently has room for, or None if the run should wait."""
    in_flight = job.ledger.in_flight()
    for other in in_flight:
        if approval.key and other.approval == approval.key:
            raise Refused(f"run {other.record.run} is using this approval", code="approval-used")

    if reason := _why_wait(job, approval, in_flight):
        if monotonic() < wait_until:
            return None
        return _refusal(
            job, approval, Ending("blocked", f"{reason}; ask again when it has ended", code="run-in-progress")
        )

    sources: list[UsageSource] = [partial(spending.ledger_usage, job.ledger), *elsewhere]
    today = datetime.now(UTC).date()
    try:
        allowance = spending.available(_wanted(job, approval), job.plan.limits, sources, today)
    except OverBudget as error:
        return _refusal(job, approval, Ending("over-budget", str(error), error.code))
    except Refused as error:  # a record cannot be read, so nobody knows what is left
        return _refusal(job, approval, Ending("blocked", str(error), error.code))
    return replace(_reservation(job, approval, allowance), ticket_state=_ticket_state(job, approval))


def _ticket_state(job: Job, approval: Approval) -> str | None:
    """Return the state of the run's ticket, if the write job will need to know whether it has changed."""
    if approval.number is None or not (outputs.closes_ticket(job.plan) or job.plan.on.each):
        return None
    if activity.remote_forge(job.forge) is None:
        return None
    return ticket_state.state_of(job.plan, job.forge, job.forge.ticket(approval.number))


def _why_wait(job: Job, approval: Approval, in_flight: list[Reservation]) -> str | None:
    """Return why this run must wait for a run in flight, or None.

    If two runs push to the same branch, make the same backport or resume the same parked run, the later
    run's cost is wasted.
    """
    # A run that is tied to one commit gains nothing by waiting for the branch to move.
    branch = _pushed_branch(job, approval) if BY_KIND[job.event.kind].reads_pull_anew else None
    backport_to = _backport_branch(job, approval)
    for other in in_flight:
        if branch and other.branch == branch:
            return f"run {other.record.run} is still working on this pull request"
        is_same_work = (other.record.strategy, other.record.ticket) == (job.plan.strategy, approval.number)
        if approval.is_exclusive and is_same_work:
            return f"run {other.record.run} is still working on this ticket"
        if backport_to and other.backport_to == backport_to and is_same_work:
            return f"run {other.record.run} is still working on this backport"
        if approval.parked and other.record.resumes == approval.parked.record.run:
            return f"run {other.record.run} is still working with an earlier answer"
    return None


def _pushed_branch(job: Job, approval: Approval) -> str | None:
    return (
        destination.existing_branch(job, approval)
        if outputs.commits(job.plan) and job.plan.mode == "live"
        else None
    )


def _backport_branch(job: Job, approval: Approval) -> str | None:
    return approval.branch if outputs.takes_merged_pulls(job.plan) and job.plan.mode == "live" else None


def _wanted(job: Job, approval: Approval) -> Allowance:
    """Return the amount to reserve. It is zero for a smoke run, or a run whose models cost nothing."""
    budget = spending.run_budget(job.plan.limits, approval.parked)
    if job.plan.engine.definition.is_smoke_test:
        return Allowance(0.0, budget.limit)
    prices = [model.price for model in job.plan.models.values()]
    costs_money = any(each.input or each.output or each.cache_read or each.cache_write for each in prices)
    return budget if costs_money or approval.parked else Allowance(0.0, budget.limit)


def _reservation(job: Job, approval: Approval, allowance: Allowance) -> Reservation:
    plan = job.plan
    now = datetime.now(UTC)
    record = Record(
        run=job.run,
        strategy=plan.strategy,
        status="errored",
        decided=False,
        reason=NO_RECORD,
        code="run-left-no-record",
        ticket=approval.number,
        attempt=approval.attempt,
        started=now,
        approved=job.secrets.redact(approval.how),
        head=approval.base,
        plan=job.plan_digest,
        policy=plan.policy,
        mode=plan.mode,
        model=plan.model,
        engine=plan.engine.kind,
        resumes=approval.parked.record.run if approval.parked else None,
        unmeasured_usd=allowance.usd,
        url=job.url,
        inputs=recorded_inputs(job, approval),
        campaign=job.event.campaign,
        lockstep=__version__,
    )
    expires = now + timedelta(minutes=plan.limits.minutes) + SPARE_TIME
    return Reservation(
        record=record,
        expires=expires,
        limit=allowance.limit,
        approval=approval.key,
        branch=_pushed_branch(job, approval),
        backport_to=_backport_branch(job, approval),
        run_attempt=job.run_attempt,
    )


def _refusal(job: Job, approval: Approval, ending: Ending) -> Reservation:
    """Return a reservation of no money that records why the run may not start."""
    empty = _reservation(job, approval, Allowance(0.0, ""))
    record = replace(empty.record, status=ending.status, reason=ending.reason, code=ending.code)
    return replace(empty, record=record, refused=True)
