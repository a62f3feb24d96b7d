"""Merges and cherry-picks with git's plumbing. Nothing is checked out, and no ref is moved.

The work job and the write job each make the same merge, so no setting, attribute or merge driver may affect
the result.
"""

import os
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from lockstep_runtime.errors import BadInput, Refused
from lockstep_runtime.formats import Frozen
from lockstep_runtime.git.cache import is_object_id
from lockstep_runtime.git.environment import WITHOUT_USER_SETTINGS
from lockstep_runtime.git.repository import AUTHOR, Git, Remote
from lockstep_runtime.handoff import File, HandOff
from lockstep_runtime.temporary import temporary_folder

# Git shows these names in conflict markers, and appends them to a file that a folder has displaced.
OURS = "current"
THEIRS = "incoming"
OLDEST_GIT = (2, 38)  # the first with `merge-tree --write-tree`

_DEPTHS = (100, 2_000, 2**31 - 1)
_ALWAYS_THE_SAME = {**AUTHOR, "GIT_AUTHOR_DATE": "@1 +0000", "GIT_COMMITTER_DATE": "@1 +0000"}
_ANCESTOR_STAGE, _OUR_STAGE, _THEIR_STAGE = "123"


class Merge(Frozen, frozen=True, kw_only=True):
    """What git alone makes of a merge or a cherry-pick, which is where the run's own work begins."""

    ours: str  # the commit that receives the change
    theirs: str  # the commit that is merged in, or the last commit that is picked
    ancestor: str
    tree: str  # git's result, with conflict markers
    conflicts: tuple[str, ...]
    messages: str  # git's description of the conflicts
    # The commit that the workspace starts from, and that the hand-off's change applies to.
    work_base: str
    is_pick: bool  # the result gets one parent, and all of it counts as the run's change
    title: str = ""  # for the commit and the pull request


def cherry_pick(git: Git, onto: str, start: str, end: str) -> Merge:
    """Apply the difference between the commits `start` and `end` to the commit `onto`."""
    with _neutral_repository(git, onto) as neutral:
        # Git before 2.40 cannot be told the merge base, so these three commits make it find the right one.
        ancestor = neutral.commit(f"{start}^{{tree}}", [], "ancestor", _ALWAYS_THE_SAME)
        ours = neutral.commit(f"{onto}^{{tree}}", [ancestor], OURS, _ALWAYS_THE_SAME)
        theirs = neutral.commit(f"{end}^{{tree}}", [ancestor], THEIRS, _ALWAYS_THE_SAME)
        tree, versions, messages = _merge_tree(neutral, ours, theirs)
    return Merge(
        ours=onto,
        theirs=end,
        ancestor=start,
        tree=tree,
        conflicts=tuple(versions),
        messages=messages,
        work_base=onto,
        is_pick=True,
    )


def merge_commits(git: Git, remote: Remote | None, ours: str, theirs: str) -> Merge:
    """Merge the commit `theirs` into `ours`, after fetching as much of their history as that needs.

    The `work_base` is a merge commit in which every conflicting hunk is taken from `theirs`. It can usually
    be installed and tested, and it already holds all that git merged without a conflict. So the rules for a
    change apply only to what the run itself does. That commit is never published.
    """
    ancestor = _merge_base(git, remote, ours, theirs)
    with _neutral_repository(git, ours) as neutral:
        tree, versions, messages = _merge_tree(neutral, ours, theirs)
        without_markers = neutral.tree_with(tree, tuple(_preferring_theirs(neutral, tree, versions)))
        # History is listed by date, so the commit must not be older than its parents.
        dates = neutral.text("rev-list", "--no-walk", "--no-commit-header", "--format=%ct", ours, theirs)
        moment = f"@{max(map(int, dates.split()))} +0000"
        dated = {**AUTHOR, "GIT_AUTHOR_DATE": moment, "GIT_COMMITTER_DATE": moment}
        message = "Merge, with each conflict provisionally taken from the incoming side"
        work_base = neutral.commit(without_markers, [ours, theirs], message, dated)
    return Merge(
        ours=ours,
        theirs=theirs,
        ancestor=ancestor,
        tree=tree,
        conflicts=tuple(versions),
        messages=messages,
        work_base=work_base,
        is_pick=False,
    )


def work_base_of(git: Git, remote: Remote | None, handoff: HandOff) -> str:
    """Return the commit that a hand-off's change applies to, after fetching it or making it again."""
    git.ensure_commit(remote, handoff.base)
    if handoff.merged_with is None:
        return handoff.base
    if not is_object_id(handoff.merged_with):
        raise BadInput("the hand-off names no commit as the one that it merges", code="handoff-invalid")
    return merge_commits(git, remote, handoff.base, handoff.merged_with).work_base


def edits_outside_conflicts(git: Git, merge: Merge, tree: str) -> tuple[File, ...]:
    """Return git's own version of each file that had no conflict, and that `tree` changes nevertheless."""
    settled = {*merge.conflicts, *map(undisplaced, merge.conflicts)}
    return tuple(file for file in git.change_between(tree, merge.tree) if file.path not in settled)


def undisplaced(path: str) -> str:
    """Return `path` without the suffix that git adds when a file and a folder have the same name."""
    return path.removesuffix(f"~{OURS}").removesuffix(f"~{THEIRS}")


def _merge_base(git: Git, remote: Remote | None, ours: str, theirs: str) -> str:
    """Return the best common ancestor. A shallow clone is deepened until no better one can be hidden."""
    for depth in _DEPTHS:
        git.deepen(remote, ours, depth)
        git.deepen(remote, theirs, depth)
        bases = git.run("merge-base", "--all", ours, theirs, fine=(0, 1)).decode().split()
        if not bases:
            continue
        cut_off = git.text("rev-list", "--max-parents=0", ours, theirs, "--not", *bases)
        if not cut_off or not git.is_shallow() or depth == _DEPTHS[-1]:
            return bases[0]
    raise Refused(f"the commits {ours[:12]} and {theirs[:12]} share no history", code="no-common-history")


@contextmanager
def _neutral_repository(git: Git, like: str) -> Iterator[Git]:
    """Yield a repository that shares the objects of `git`, but none of its settings, attributes or refs."""
    version = git.text("version")
    if tuple(map(int, re.findall(r"\d+", version)[:2])) < OLDEST_GIT:
        needed = ".".join(map(str, OLDEST_GIT))
        raise Refused(f"merging needs git {needed} or later, and this is {version}", code="git-too-old")
    objects, shallow = git.text(
        "rev-parse", "--path-format=absolute", "--git-path", "objects", "--git-path", "shallow"
    ).splitlines()
    with temporary_folder("merge") as folder:
        own = {**WITHOUT_USER_SETTINGS, "GIT_DIR": str(folder)}
        algorithm = "sha1" if len(like) == 40 else "sha256"
        Git(folder, own).run("init", "-q", "--bare", "--template=", f"--object-format={algorithm}")
        if Path(shallow).exists():
            shutil.copyfile(shallow, folder / "shallow")
        yield Git(folder, {**own, "GIT_OBJECT_DIRECTORY": objects})


def _merge_tree(git: Git, ours: str, theirs: str) -> tuple[str, dict[str, dict[str, str]], str]:
    """Return the merged tree, the blobs of each conflicting path by their stage, and git's messages."""
    git.run("update-ref", "--stdin", stdin=f"create refs/heads/{OURS} {ours}\n".encode())
    git.run("update-ref", "--stdin", stdin=f"create refs/heads/{THEIRS} {theirs}\n".encode())
    # Without the last setting, a new file in a folder that the other side renamed would be a conflict.
    settings = {"GIT_CONFIG_PARAMETERS": "'merge.conflictStyle=diff3' 'merge.directoryRenames=true'"}
    output = git.run("merge-tree", "--write-tree", "-z", OURS, THEIRS, env=settings, fine=(0, 1))
    listing, _, notes = os.fsdecode(output).partition("\0\0")
    tree, *rows = listing.rstrip("\0").split("\0")
    versions: dict[str, dict[str, str]] = {}
    for row in rows:
        header, path = row.split("\t", 1)
        _, blob, stage = header.split()
        versions.setdefault(path, {})[stage] = blob
    # Each message follows its kind, such as "CONFLICT (contents)", and only a message ends in a line break.
    messages = [note for note in notes.split("\0") if note.startswith("CONFLICT") and note.endswith("\n")]
    return tree, versions, os.fsencode("".join(messages)).decode(errors="replace").strip()


def _preferring_theirs(git: Git, tree: str, versions: dict[str, dict[str, str]]) -> Iterator[File]:
    """Yield each file that has conflict markers in `tree`, merged again with the incoming side winning."""
    entries = git.files(tree)
    for path, blobs in versions.items():
        if path not in entries or not blobs.keys() >= {_OUR_STAGE, _THEIR_STAGE}:
            continue
        if entries[path].id in blobs.values():  # git kept one side whole, as it does with a binary file
            continue
        stages = (_OUR_STAGE, _ANCESTOR_STAGE, _THEIR_STAGE)
        for stage in stages:
            content = git.blobs([blobs[stage]])[0] if stage in blobs else b""
            (git.path / f"stage-{stage}").write_bytes(content or b"")
        merged = git.run("merge-file", "--stdout", "--theirs", *(f"stage-{stage}" for stage in stages))
        yield File(path, entries[path].mode, merged)
