"""Update a repository's generated files to match a compile. Either all of them change, or none does."""

import contextlib
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from lockstep.build import SCHEMA
from lockstep.diagnostics import Diagnostic, Fault, Log, Place
from lockstep.files import Files, with_lf
from lockstep.spec.remote import LOCK
from lockstep.spec.sources import NAME_FILE, is_copy
from lockstep.versions import VERSION_FILE, marked_version
from lockstep.workflow import render
from lockstep_runtime.errors import BadInput
from lockstep_runtime.formats import Frozen

_FOLDERS = (".lockstep", *render.FOLDERS)
_PLAN = re.compile(r"\.lockstep/plans/([^/]+)\.json")
_MARKED = re.compile(r".*/workflows/lockstep-[^/]+\.yml|\.lockstep/([^/]+\.whl|\.gitattributes|\.gitignore)")


class Edit(Frozen, frozen=True):
    """A change to one file. `old` is None for a new file, and `new` is None for a removal."""

    path: str
    old: bytes | None
    new: bytes | None

    @property
    def action(self) -> str:
        if self.old is None:
            return "create"
        return "remove" if self.new is None else "update"

    @property
    def is_drift(self) -> bool:
        """Whether the file differs in more than its line endings."""
        return self.old is None or self.new is None or with_lf(self.old) != self.new

    def as_diagnostic(self, fix: str) -> Diagnostic:
        """Return an error that points at the first character that differs."""
        old, new = (with_lf(side or b"").decode(errors="replace") for side in (self.old, self.new))
        differing = (at for at, pair in enumerate(zip(old, new, strict=False)) if pair[0] != pair[1])
        place = Place(self.path, old, next(differing, 0))
        return Diagnostic(
            "error", place, "this generated file does not match the spec", fix, code="generated-file-stale"
        )


def edits(files: Files, wanted: Mapping[str, bytes]) -> list[Edit]:
    """Return the edits that leave `files` with exactly the generated files in `wanted`."""
    log = Log()
    found = []
    for path in sorted({*wanted, *_generated_paths(files)}):
        with log.at(Place(path)):
            edit = Edit(path, files.read(path), wanted.get(path))
            # Under .lockstep/ the bytes are pinned by hash, so line endings are corrected there too.
            if edit.old == edit.new or not (edit.is_drift or path.startswith(".lockstep/")):
                continue
            if _may_replace(edit):
                found.append(edit)
            elif edit.new is not None:
                fix = "move it away; if it is a damaged copy of lockstep's own, delete it"
                log.error(
                    Place(path),
                    "lockstep did not generate this file, and will not overwrite it",
                    fix,
                    code="file-not-generated",
                )
    log.raise_errors()
    return found


def drift(files: Files, wanted: Mapping[str, bytes]) -> list[Edit]:
    """Return the needed edits, apart from those that only change line endings."""
    return [edit for edit in edits(files, wanted) if edit.is_drift]


def removals(files: Files) -> list[Edit]:
    """Return the edits that delete every generated file. A symlink or an unreadable file is left out."""
    found = []
    for path in sorted(_generated_paths(files)):
        with contextlib.suppress(Fault):
            edit = Edit(path, files.read(path), None)
            if edit.old is not None and _may_replace(edit):
                found.append(edit)
    return found


def _generated_paths(files: Files) -> list[str]:
    """Return the lock file's path, and that of each file which is named like a generated one."""
    return [LOCK, *(path for folder in _FOLDERS for path in files.under(folder) if _is_generated_path(path))]


def _is_generated_path(path: str) -> bool:
    return (
        path in (SCHEMA, NAME_FILE) or is_copy(path) or bool(_PLAN.fullmatch(path) or _MARKED.fullmatch(path))
    )


def _may_replace(edit: Edit) -> bool:
    """Return whether lockstep owns the existing file, and so may overwrite or remove it."""
    if edit.old is None:
        return True
    if plan := _PLAN.fullmatch(edit.path):
        # A plan that is still wanted is replaced however damaged it is, as after a merge conflict.
        return edit.new is not None or f'"strategy": "{plan[1]}"'.encode() in edit.old
    if edit.path == VERSION_FILE and marked_version(edit.old):
        return True
    if edit.path.endswith(".whl") and edit.new is not None:
        return True
    return not _MARKED.fullmatch(edit.path) or render.is_generated(edit.old)


def apply(root: Path, changes: Sequence[Edit]) -> None:
    """Write the edits to disk, and roll them back on failure.

    New content goes to temporary files first, so a full disk or a read-only folder changes nothing.
    """
    staged = {edit.path: root / f"{edit.path}.{os.getpid()}.new" for edit in changes if edit.new is not None}
    done: list[Edit] = []
    try:
        for edit in changes:
            if edit.new is not None:
                staged[edit.path].parent.mkdir(parents=True, exist_ok=True)
                with staged[edit.path].open("xb") as file:
                    file.write(edit.new)
        for edit in changes:
            if edit.new is None:
                (root / edit.path).unlink()
            else:
                staged[edit.path].replace(root / edit.path)
            done.append(edit)
    except BaseException as error:
        _undo(root, done, staged)
        if isinstance(error, OSError):
            raise BadInput(
                f"{edit.path} cannot be written ({error.strerror}), so nothing was changed",
                code="file-unwritable",
            ) from error
        raise
    finally:
        for edit in changes:
            if not (root / edit.path).exists():
                _prune(root, edit.path)


def _undo(root: Path, done: Sequence[Edit], staged: Mapping[str, Path]) -> None:
    for file in staged.values():
        with contextlib.suppress(OSError):
            file.unlink()
    for edit in done:
        if edit.old is None:
            (root / edit.path).unlink()
        else:
            (root / edit.path).write_bytes(edit.old)


def _prune(root: Path, path: str) -> None:
    """Remove the empty folders above `path`. An empty .forgejo/workflows would hide those in .github."""
    for folder in Path(path).parents[:-1]:
        with contextlib.suppress(OSError):
            (root / folder).rmdir()


def diff_lines(edit: Edit) -> Iterator[str]:
    """Yield a diff from the existing file to what a compile would write."""
    # A compile that succeeds does not need this module, so it is not imported at start-up.
    import difflib

    if edit.old is None or edit.new is None:
        yield f"{edit.path} is {'missing' if edit.old is None else 'no longer needed'}"
    elif b"\0" in edit.old + edit.new:
        yield f"{edit.path} differs"
    else:
        old, new = (with_lf(side).decode(errors="replace").split("\n") for side in (edit.old, edit.new))
        yield from difflib.unified_diff(old, new, f"a/{edit.path}", f"b/{edit.path}", lineterm="")
