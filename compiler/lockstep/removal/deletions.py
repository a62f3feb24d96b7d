"""Decide which files a removal deletes, and save those that git could not give back."""

import contextlib
from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import replace

from lockstep.diagnostics import Fault
from lockstep.files import SPEC, Files, Folder, with_lf
from lockstep.local import generated
from lockstep.local.generated import Edit
from lockstep_runtime.formats import Frozen
from lockstep_runtime.git.repository import Git
from lockstep_runtime.handoff import File

SAVED_REF = "refs/lockstep/removed"


class Deletions(Frozen, frozen=True):
    """The files that a removal deletes."""

    edits: tuple[Edit, ...]
    saved: tuple[str, ...] = ()  # The paths that were not committed as they stood, and so go to `SAVED_REF`.


def deletions_in(files: Files) -> list[Edit]:
    """Return an edit that deletes each of lockstep's files. The spec is not parsed, so it may be broken."""
    edits = generated.removals(files)
    with contextlib.suppress(Fault):  # A symlink or an unreadable file stays, and is listed as left behind.
        if (spec := files.read(SPEC)) is not None:
            edits.append(Edit(SPEC, spec, None))
    return edits


def delete_from_folder(root: Path, git: Git | None, *, dry_run: bool) -> Deletions:
    """Delete lockstep's files from a working tree: all of them, or none. The index is not touched.

    `git` is the checkout that holds `root`. Without one nothing could give the spec back, so the spec stays.
    """
    edits = deletions_in(Folder(root))
    if git is None:
        edits = [edit for edit in edits if edit.path != SPEC]
    unsaved = _uncommitted(git, root, edits) if git else []
    if not dry_run:
        if git and unsaved:
            _save(git, unsaved)
        generated.apply(root, edits)
    return Deletions(tuple(edits), tuple(edit.path for edit in unsaved))


def _uncommitted(git: Git, root: Path, edits: Sequence[Edit]) -> list[Edit]:
    """Return the edits whose file is not in the last commit as it stands, with paths from git's root."""
    folder = root.resolve().relative_to(git.path.resolve())
    edits = [replace(edit, path=(folder / edit.path).as_posix()) for edit in edits]
    committed = git.blobs(f"HEAD:{edit.path}" for edit in edits)
    return [
        edit
        for edit, content in zip(edits, committed, strict=True)
        if content is None or with_lf(content) != with_lf(edit.old or b"")
    ]


def _save(git: Git, edits: Sequence[Edit]) -> None:
    """Commit the files to `SAVED_REF`, on top of what any earlier removal saved."""
    earlier = git.resolve(SAVED_REF)
    tree = git.tree_with(earlier, tuple(File(edit.path, "100644", edit.old or b"") for edit in edits))
    commit = git.commit(tree, [earlier] if earlier else [], "Save what `lockstep remove` deleted")
    git.run("update-ref", SAVED_REF, commit, earlier or "")


def had_spec(git: Git) -> bool:
    """Return whether a checkout once had a spec, in a commit or among the files that a removal saved."""
    tips = [tip for tip in map(git.resolve, ("HEAD", SAVED_REF)) if tip]
    return bool(tips and git.text("rev-list", "-1", *tips, "--", SPEC))
