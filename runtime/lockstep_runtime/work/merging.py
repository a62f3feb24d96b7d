"""Starts a run from the merge or the cherry-pick that git made, so that the model does only what is left."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

from lockstep_runtime.errors import Refused
from lockstep_runtime.git.merge import Merge
from lockstep_runtime.git.repository import Git
from lockstep_runtime.job.context import Job
from lockstep_runtime.proof.merge_parents import MergeParents
from lockstep_runtime.proof.problems import CheckFailure
from lockstep_runtime.rules import paths
from lockstep_runtime.text.truncate import join_names
from lockstep_runtime.work.state import State
from lockstep_runtime.workspace.checkout import Workspace
from lockstep_runtime.workspace.export import borrowed_objects

NAMED_PROBLEMS = 5


def check_rules(job: Job, merge: Merge) -> None:
    """Raise `Refused`, before any money is spent, if the write job would refuse what the merge needs."""
    git = job.git
    plan = job.plan
    change = git.change_between(merge.work_base, merge.tree)
    writes = tuple(stage.write for stage in plan.stages)
    problems = paths.change_problems(plan, writes, change)
    problems = problems or paths.patch_problems(plan, git, merge.work_base, merge.tree)
    problems += filter(None, (paths.path_problem(plan, path) for path in merge.conflicts))
    before = git.files(merge.work_base)
    problems += (
        f"{path} is a symlink or a submodule, which no change may touch"
        for path in (*merge.conflicts, *(file.path for file in change))
        if path in before and before[path].mode not in paths.PLAIN_MODES
    )
    _refuse(merge, problems)


def apply(job: Job, merge: Merge, workspace: Workspace, state: State) -> None:
    """Put git's result in the workspace, with its conflict markers. The first stage starts from there."""
    change = job.git.change_between(merge.work_base, merge.tree)
    _refuse(merge, workspace.problems(change))
    workspace.restore(change)
    state.trees.record(workspace.snapshot())
    state.stages.start_from(state.trees.current)


def parents_of(job: Job, merge: Merge | None, workspace: Workspace) -> MergeParents | None:
    """Return what the proof of a merge commit needs, or None if the run makes no merge commit."""
    if merge is None or merge.is_pick:
        return None
    listed = job.git.run("diff-tree", "-r", "-z", "--name-only", "--no-renames", merge.ours, merge.tree)
    changed = tuple(listed.decode(errors="replace").split("\0")[:-1])
    return MergeParents(merge, changed, partial(_lend, job.git, workspace.git))


def describe_conflicts(merge: Merge) -> CheckFailure | None:
    """Return what the model is told of git's conflicts, or None if there are none."""
    if not merge.conflicts:
        return None
    reason = f"git could not merge {join_names(merge.conflicts, 50)}"
    return CheckFailure(reason, merge.messages, code="conflict-unresolved")


@contextmanager
def _lend(source: Git, target: Git, commit: str) -> Iterator[str]:
    # The commit may hold a key file that the merge lacks, so its objects must not stay.
    tree = source.text("rev-parse", f"{commit}^{{tree}}")
    with borrowed_objects(source, tree, target):
        yield tree


def _refuse(merge: Merge, problems: list[str]) -> None:
    if problems:
        what = "this change" if merge.is_pick else "these conflicts"
        listed = "; ".join(list(dict.fromkeys(problems))[:NAMED_PROBLEMS])
        raise Refused(f"a person has to take care of {what}: {listed}", code="merge-not-allowed")
