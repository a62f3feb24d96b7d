"""Rebuilds a hand-off's change on the base with git, and checks what it really does."""

import os
from collections import Counter
from collections.abc import Iterator

from lockstep_runtime.git.repository import GitError
from lockstep_runtime.handoff import Change, File
from lockstep_runtime.job.context import Job
from lockstep_runtime.plan import Write
from lockstep_runtime.rules import paths
from lockstep_runtime.rules.guides import protecting_guides

MAX_PATH = 1024


def rebuild(job: Job, base: str, writes: tuple[Write, ...], claimed: Change) -> tuple[str, Change, list[str]]:
    """Apply `claimed` to `base`, and return the tree, its real difference from the base, and any problems."""
    git = job.git
    if not claimed:
        return git.text("rev-parse", f"{base}^{{tree}}"), (), []
    plan = protecting_guides(job.plan, git, job.event.head, base)
    # Check the paths before passing any of them to git.
    problems = paths.size_problems(job.plan, claimed) or list(shape_problems(claimed))
    if problems := problems or paths.change_problems(plan, writes, claimed):
        return "", (), problems
    try:
        tree = git.tree_with(base, claimed)
    except GitError as error:
        return "", (), [f"git cannot build the change ({error})"]
    # A file put in a folder's place deletes paths that the hand-off never named.
    change = git.change_between(base, tree)
    undo = git.change_between(tree, base)
    problems = paths.change_problems(plan, writes, change) + paths.patch_problems(job.plan, git, base, tree)
    if not set(change) <= set(claimed):
        problems.append("the change does more than the hand-off lists")
    spellings = Counter(
        os.fsdecode(git.run("ls-tree", "-rz", "--name-only", "--full-tree", tree)).casefold().split("\0")
    )
    for old, new in zip(sorted(undo, key=_path), sorted(change, key=_path), strict=True):
        if old.mode not in (None, *paths.PLAIN_MODES):
            problems.append(f"{old.path} is a symlink or a submodule, which no change may touch")
        if old.mode is None and spellings[new.path.casefold()] > 1:
            problems.append(f"{new.path} and another path differ only in letter case")
        if secret := job.secrets.gained(old.published, new.published, git, base):
            problems.append(f"{new.path} holds the secret {secret}")
    return tree, change, problems


def _path(file: File) -> str:
    return file.path


def shape_problems(change: Change) -> Iterator[str]:
    """Yield the ways in which the list of files is malformed, such as a path that is listed twice."""
    seen: set[str] = set()
    written = {file.path.casefold() for file in change if file.mode}
    if any(len(file.path) > MAX_PATH for file in change):
        yield f"a path is longer than {MAX_PATH} characters"
        return
    for file in change:
        parts = file.path.casefold().split("/")
        if file.path in seen:
            yield f"{file.path} is listed twice"
        if file.mode is None and file.content:
            yield f"{file.path} is deleted, yet has content"
        if file.mode and any("/".join(parts[:depth]) in written for depth in range(1, len(parts))):
            yield f"{file.path} lies inside a path that is listed as a file"
        seen.add(file.path)
