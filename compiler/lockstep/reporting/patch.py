"""Finds a run's change as a diff: in the ledger, on its proposal's branch or in its hand-off."""

import re
import zipfile
from pathlib import Path

from lockstep_runtime.errors import BadInput, LockstepError
from lockstep_runtime.formats import decode
from lockstep_runtime.git.merge import work_base_of
from lockstep_runtime.git.repository import Git
from lockstep_runtime.handoff import FILE_NAME, HandOff
from lockstep_runtime.ledger.store import Ledger, change_path, draft_path, origin_of
from lockstep_runtime.record import Record
from lockstep_runtime.text.log import sanitize_line
from lockstep_runtime.write.admit.change import shape_problems

MAX_COMMITS = 1000


def patch_from_record(ledger: Ledger, record: Record) -> bytes:
    """Return a run's diff from the ledger, or else from its proposal's branch."""
    paths = [change_path(record.run)]
    if not record.branch:
        paths.append(draft_path(record.run))
    if kept := next(filter(None, map(ledger.read, paths)), None):
        return kept
    run = sanitize_line(record.run)
    if not record.branch:
        raise LockstepError(
            f"the ledger holds no diff for run {run} ({record.status})", code="no-change-kept"
        )
    tip = _tip(ledger, record)
    if tip is None:
        if draft := ledger.read(draft_path(record.run)):
            return draft
        where = f"; see pull request #{record.pull_request}" if record.pull_request else ""
        raise LockstepError(
            f"run {run} proposed the branch {sanitize_line(record.branch)}, which is gone{where}",
            code="proposal-branch-gone",
        )
    # People and later runs may have pushed since, so look for the commit that this run made.
    flags = ("--first-parent", f"-{MAX_COMMITS}", "--no-commit-header", "--format=%H %T %P")
    for commit, tree, *parents in map(str.split, ledger.git.text("rev-list", *flags, tip).splitlines()):
        if parents and (tree == proven_tree(record) or parents == [record.head]):
            return ledger.git.patch(parents[0], commit)
    raise LockstepError(
        f"the branch {sanitize_line(record.branch)} no longer holds the commit of run {run}",
        code="proposal-branch-gone",
    )


def patch_from_handoff(git: Git, path: Path) -> tuple[HandOff, bytes]:
    """Return the hand-off at `path` and its diff.

    `path` is the file, or a folder or zip file that holds it.
    """
    try:
        file: zipfile.Path | Path
        if zipfile.is_zipfile(path):
            file = zipfile.Path(path, FILE_NAME)
        elif path.is_dir():
            file = path / FILE_NAME
        else:
            file = path
        handoff = decode(file.read_bytes(), HandOff, str(path))
    except (FileNotFoundError, KeyError, zipfile.BadZipFile) as error:
        raise BadInput(f"{path} holds no readable {FILE_NAME}", code="artifact-unreadable") from error
    if not (change := handoff.change or handoff.salvage):
        raise LockstepError(f"run {sanitize_line(handoff.run)} left no change", code="no-change-kept")
    if not re.fullmatch(r"[0-9a-f]{40,64}", handoff.base) or any(shape_problems(change)):
        raise BadInput(f"{path} holds a change that no work job would make", code="handoff-invalid")
    work_base = work_base_of(git, origin_of(git), handoff)
    return handoff, git.patch(handoff.base, git.tree_with(work_base, change))


def proven_tree(record: Record) -> str | None:
    """Return the git tree of a run's proposal if its tests ran on that tree, or else None."""
    return next((receipt.tree for receipt in reversed(record.receipts) if receipt.check == "green"), None)


def _tip(ledger: Ledger, record: Record) -> str | None:
    git = ledger.git
    ref = f"refs/heads/{record.branch}"
    if not ref.isprintable():
        return None
    if ledger.remote is None:
        return git.resolve(ref)
    # Both forges keep a pull request's head after its branch is deleted.
    for name in (ref, f"refs/pull/{record.pull_request}/head"):
        if tip := git.remote_ref(ledger.remote, name):
            git.fetch(ledger.remote, name)
            return tip
    return None
