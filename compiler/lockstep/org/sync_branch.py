"""Read the commit that `org sync` left on its branch, and tell whether a person has changed the branch."""

from collections.abc import Iterable
from dataclasses import dataclass

from lockstep.files import SPEC
from lockstep.local.generated import Edit
from lockstep.org.clone import BASE, SIGNATURE, Clone
from lockstep_runtime.formats import digest
from lockstep_runtime.git.repository import Git

UPDATE_TITLE = "Bring lockstep's files up to date"
SET_UP_TITLE = "Set up lockstep, which runs a coding agent in CI"
REMOVAL_TITLE = "Remove lockstep"
TITLES = (UPDATE_TITLE, SET_UP_TITLE, REMOVAL_TITLE)

CHANGE = "Lockstep-Change: "
EFFECT = "Lockstep-Effect: "
POLICY = "Lockstep-Policy: "
VERSION = "Lockstep-Version: "


@dataclass(frozen=True)
class SyncBranch:
    """The state of the sync branch. The default is a branch that does not exist."""

    tip: str = ""
    message: str = ""  # The message of the sync's own commit, or else of the tip.
    is_ours: bool = True  # False if replacing the branch would lose a person's work.

    @property
    def title(self) -> str:
        return self.message.partition("\n")[0]

    def trailer(self, name: str) -> str:
        """Return the value of one of the message's trailers, or "" if it has no such trailer."""
        return self.message.partition(name)[2].partition("\n")[0]


def stamp_of(edits: Iterable[Edit]) -> str:
    """Return a digest of exactly these edits."""
    # Earlier releases listed the spec last, and their commits must still be recognised.
    ordered = sorted(edits, key=lambda edit: (edit.path == SPEC, edit.path))
    return digest(repr([(e.path, digest(e.old or b""), digest(e.new or b"")) for e in ordered]).encode())


def read_branch(clone: Clone) -> SyncBranch:
    """Read the sync branch. It is still ours after the forge's "Update branch", by merge or by rebase."""
    if clone.proposed is None:
        return SyncBranch()
    tip, committer, message = clone.proposed
    if committer == SIGNATURE and message.startswith(TITLES):
        return SyncBranch(tip, message)
    clone.fetch_history()
    own_message = _message_under_updates(clone.git, tip)
    return SyncBranch(tip, own_message) if own_message else SyncBranch(tip, message, is_ours=False)


def _message_under_updates(git: Git, tip: str) -> str | None:
    """Return the sync commit's message if all else on the branch comes from the default branch."""
    commits = git.text("rev-list", "--no-merges", f"{BASE}..{tip}").split()
    if len(commits) != 1:
        return None
    parent, _, message = git.text("log", "-1", "--format=%P%x00%B", commits[0]).partition("\0")
    fork_point = git.run("merge-base", BASE, tip, fine=(0, 1)).decode().strip()
    if not (parent and fork_point and message.startswith(TITLES)):
        return None
    # An amended commit keeps its message, and a merge can hold edits of its own, so the content decides.
    change = git.change_between(parent, commits[0])
    before = git.blobs(f"{parent}:{file.path}" for file in change)
    edits = [Edit(file.path, old, file.content) for file, old in zip(change, before, strict=True)]
    is_as_written = f"{CHANGE}{stamp_of(edits)}" in message
    return message if is_as_written and set(git.change_between(fork_point, tip)) <= set(change) else None
