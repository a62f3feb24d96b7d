"""Decides what part of a run's change is stored in the ledger, however the run ended.

This is the only place that decides it. A kept diff is for a person to read, so it needs no approval and no
proof. It holds no secret and no protected path.
"""

import re

from lockstep_runtime import outputs
from lockstep_runtime.errors import LockstepError
from lockstep_runtime.git.merge import work_base_of
from lockstep_runtime.handoff import Change, HandOff
from lockstep_runtime.job.context import Job
from lockstep_runtime.rules import paths
from lockstep_runtime.rules.guides import protecting_guides
from lockstep_runtime.write.admit.change import shape_problems
from lockstep_runtime.write.verdict import KeptPatch


def patch_to_keep(job: Job, handoff: HandOff | None, admitted: HandOff | None) -> KeptPatch | None:
    """Return the patch to store: the admitted change, or else the safe part of the hand-off's change."""
    # A merge commit is a change to its first parent, even if the hand-off adds nothing to git's merge.
    if admitted and (admitted.change or (admitted.merged_with and admitted.status == "succeeded")):
        return KeptPatch(admitted.base, job.git.patch(admitted.base, str(admitted.tree)))
    if handoff is None or handoff.run != job.run or not re.fullmatch(r"[0-9a-f]{40,64}", handoff.base):
        return None
    if handoff.merged_with and outputs.merging_output(job.plan) is None:
        return None
    change = handoff.change or handoff.salvage
    if not change or not paths.is_small_enough_to_keep(change) or any(shape_problems(change)):
        return None
    try:
        work_base = work_base_of(job.git, job.remote, handoff)
        harmless = _harmless(job, work_base, change)
        tree = job.git.tree_with(work_base, harmless)
        # A file put in a folder's place deletes paths that the hand-off never named.
        real = job.git.change_between(work_base, tree)
        if not real or not set(real) <= set(harmless):
            return None
        return KeptPatch(handoff.base, job.git.patch(handoff.base, tree))
    except LockstepError:
        return None


def _harmless(job: Job, base: str, change: Change) -> Change:
    """Return `change` without protected paths, symlinks, submodules and files that add a secret."""
    plain = (file for file in change if file.mode in (None, *paths.PLAIN_MODES))
    plan = protecting_guides(job.plan, job.git, job.event.head, base)
    allowed = [file for file in plain if not paths.path_problem(plan, file.path)]
    base_files = job.git.files(base)
    leaking = job.secrets.leaking(allowed, job.git, base)
    return tuple(
        file
        for file in allowed
        if file not in leaking
        and (file.path not in base_files or base_files[file.path].mode in paths.PLAIN_MODES)
    )
