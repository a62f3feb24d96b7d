"""Decides which branch a run's change goes to.

The work job checks this before it spends money, and the write job follows it.
"""

from lockstep_runtime import outputs
from lockstep_runtime.handoff import Proof
from lockstep_runtime.job.context import Job
from lockstep_runtime.ledger import store as ledger
from lockstep_runtime.triggers import BY_KIND
from lockstep_runtime.triggers.approval import Approval


def existing_branch(job: Job, approval: Approval) -> str | None:
    """Return the existing branch to push the change to, or None if the change needs a new branch."""
    name = approval.branch
    is_allowed = approval.revises or outputs.pushes(job.plan)
    if name and is_allowed and job.remote and not job.is_trunk(name) and name != ledger.BRANCH:
        return name
    return None


def is_asked_for(job: Job) -> bool:
    """Whether a person with write access asked for this very run."""
    return BY_KIND[job.event.kind].by_writer


def may_push(job: Job, proof: Proof) -> bool:
    """Whether a change may go straight onto an existing branch. Otherwise it is only offered."""
    return is_asked_for(job) or proof.level == "strong"


def would_merge_unproven(job: Job, approval: Approval, proof: Proof) -> bool:
    """Whether a push would let an unproven change in on an auto-merge that rests on an earlier run's proof.

    The forges keep auto-merge on after a writer's push, so nobody would look at the change before it merged.
    """
    if proof.level in ("strong", "kept") or approval.pull is None:
        return False
    number = approval.pull.number
    records = job.ledger.survey()[0]
    was_proven = any(record.pull_request == number and record.proof == "strong" for record in records)
    return was_proven and job.forge.has_auto_merge(number)


def can_deliver(job: Job, approval: Approval) -> bool:
    """Whether the change can be pushed or proposed. Only a person can accept a fork's commits."""
    if approval.pull and approval.pull.from_fork and not outputs.takes_merged_pulls(job.plan):
        return False
    is_local = job.remote is None and outputs.commits(job.plan)
    return is_local or outputs.opens_pull_requests(job.plan) or existing_branch(job, approval) is not None
