"""Completes the approval of a run whose change begins as a merge or a cherry-pick."""

from msgspec.structs import replace

from lockstep_runtime import outputs
from lockstep_runtime.errors import Refused
from lockstep_runtime.handoff import HandOff
from lockstep_runtime.job.context import Job
from lockstep_runtime.triggers.approval import Approval


def with_branches(job: Job, approval: Approval, handoff: HandOff | None) -> Approval:
    """Add the commits of the other branches that the run's output needs.

    The commits that `handoff` names are kept if they are on those branches, which may have moved since.
    """
    output = outputs.merging_output(job.plan)
    if output is None or approval.pull is None:
        return approval
    work_on, merge_in = output.branches(job, approval.pull)
    if output.takes_merged_pulls:
        commit = work_on and _commit_on(job, work_on, handoff.base if handoff else None)
        # Without a branch the run is refused later, but its record still needs a commit.
        approval = replace(approval, branch=work_on if commit else None, base=commit or job.event.head)
    if merge_in:
        claimed = handoff.merged_with if handoff else None
        approval = replace(approval, merged_with=_commit_on(job, merge_in, claimed))
    return approval


def with_merge(job: Job, approval: Approval) -> Approval:
    """Add the merge that the run starts from, if it has one. Raise `Refused` if it cannot be made."""
    output = outputs.merging_output(job.plan)
    if output is None:
        return approval
    if approval.pull is None:
        raise Refused(
            f"{job.plan.strategy} works on a pull request, and this run is not about one",
            code="merge-needs-pull-request",
        )
    return replace(approval, merge=output.merge(job, approval.pull, approval.base, approval.merged_with))


def _commit_on(job: Job, branch: str, claimed: str | None) -> str | None:
    """Return `claimed` if it is a recent commit of the branch, and otherwise the tip, if there is one."""
    tip = job.tip_of(branch)
    if tip is None or claimed in (None, tip):
        return tip
    recent = job.git.recent(job.source, f"refs/heads/{branch}", tip)
    return next((commit for commit, *_ in recent if commit == claimed), tip)
