"""Checks a successful hand-off against the merge that the write job itself has made."""

from collections.abc import Iterator

from lockstep_runtime.git.merge import Merge, edits_outside_conflicts
from lockstep_runtime.git.repository import Git
from lockstep_runtime.handoff import Proof
from lockstep_runtime.rules.conflicts import conflict_problems
from lockstep_runtime.text.truncate import join_names


def problems(git: Git, merge: Merge, proof: Proof, tree: str) -> Iterator[str]:
    """Yield each reason why `tree` cannot be published as the result of `merge`."""
    yield from conflict_problems(git, merge, git, tree)
    if merge.is_pick:
        return
    if proof.level == "strong" or proof.red_to_green:
        yield "it claims to fix a test, but a merge can only keep what its parents do"
    tested = {each.tree for each in proof.receipts if each.check == "base" and each.exit_code is not None}
    if any(git.resolve(f"{parent}^{{tree}}") not in tested for parent in (merge.ours, merge.theirs)):
        yield "no receipts show the tests of both parents of the merge"
    if undo := edits_outside_conflicts(git, merge, tree):
        without = git.tree_with(tree, undo)
        if not any(each.tree == without and (each.failed or each.exit_code) for each in proof.receipts):
            names = join_names(file.path for file in undo)
            yield f"it edits {names}, which had no conflict, and no receipt shows that the merge needs that"
