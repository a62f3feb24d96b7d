"""A run's change as a diff: the one that the ledger kept, or what its proposal's branch holds."""

from lockstep_runtime.errors import LockstepError
from lockstep_runtime.ledger import Ledger, change_path
from lockstep_runtime.record import Record
from lockstep_runtime.text.log import inert_line

MAX_COMMITS = 1000


def patch_of(ledger: Ledger, record: Record) -> bytes:
    if (kept := ledger.read(change_path(record.run))) is not None:
        return kept
    run = inert_line(record.run)
    if not record.branch:
        raise LockstepError(f"the ledger holds no diff for run {run} ({record.status})")
    tip = _tip(ledger, record)
    if tip is None:
        where = f"; see pull request #{record.pull_request}" if record.pull_request else ""
        raise LockstepError(
            f"run {run} proposed the branch {inert_line(record.branch)}, which is gone{where}"
        )
    # People and later runs may have pushed since, so look for the commit that this run made.
    flags = ("--first-parent", f"-{MAX_COMMITS}", "--no-commit-header", "--format=%H %T %P")
    for commit, tree, *parents in map(str.split, ledger.git.text("rev-list", *flags, tip).splitlines()):
        if parents and (tree == proven_tree(record) or parents == [record.head]):
            return ledger.git.patch(parents[0], commit)
    raise LockstepError(f"the branch {inert_line(record.branch)} no longer holds the commit of run {run}")


def proven_tree(record: Record) -> str | None:
    """The tree that a run's proposal holds, if its tests ran on it."""
    return next((receipt.tree for receipt in reversed(record.receipts) if receipt.check == "green"), None)


def _tip(ledger: Ledger, record: Record) -> str | None:
    git, ref = ledger.git, f"refs/heads/{record.branch}"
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
