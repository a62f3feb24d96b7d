"""The `merge-commit` output: merges a pull request's base branch into its own, to resolve their conflicts."""

from __future__ import annotations

from typing import TYPE_CHECKING

from msgspec.structs import replace

from lockstep_runtime.errors import Refused
from lockstep_runtime.forge.interface import Pull
from lockstep_runtime.handoff import HandOff
from lockstep_runtime.job.context import Job
from lockstep_runtime.outputs import push
from lockstep_runtime.outputs.interfaces import Publishing
from lockstep_runtime.outputs.merging import Branches, MergingOutput
from lockstep_runtime.plan import Plan

if TYPE_CHECKING:
    from lockstep_runtime.git.merge import Merge


class MergeCommit(MergingOutput):
    name = "merge-commit"
    publish_order = 20
    pushes = True

    def writes_to_ticket(self, plan: Plan) -> bool:
        return push.may_announce(plan)

    def permissions(self, plan: Plan, writes_to_ticket: bool) -> dict[str, str]:
        return {"contents": "push the merge commit, and add the record"}

    def branches(self, job: Job, pull: Pull) -> Branches:
        return Branches(merge_in=pull.base_branch)

    def merge(self, job: Job, pull: Pull, base: str, merged_with: str | None) -> Merge:
        # Every compile loads this module, and importing git at the top would slow it down.
        from lockstep_runtime.git.merge import merge_commits

        if merged_with is None:
            raise Refused(f"this repository has no branch `{pull.base_branch}`", code="base-branch-missing")
        merge = merge_commits(job.git, job.source, base, merged_with)
        if not merge.conflicts:
            raise Refused(
                f"#{pull.number} has no conflicts with `{pull.base_branch}`, so there is nothing to resolve",
                code="nothing-to-resolve",
            )
        return replace(merge, title=f"Merge {pull.base_branch} into {pull.branch}")

    def publish(self, publisher: Publishing, handoff: HandOff) -> None:
        """Deliver the merge even if the change is empty, which means that the base's side won throughout."""
        if publisher.record.status == "succeeded" and not publisher.deliver_change(handoff):
            publisher.announce_kept_change(handoff)


OUTPUT = MergeCommit()
