"""Manage the single pull request that `org sync` keeps in a repository. All its state is on the forge."""

import threading
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Literal

from lockstep.changes.text import as_markdown
from lockstep.files import SPEC
from lockstep.local.generated import Edit
from lockstep.org import sync_branch
from lockstep.org.clone import BRANCH, Clone
from lockstep.org.site import Site
from lockstep.org.sync_branch import CHANGE, EFFECT, POLICY, REMOVAL_TITLE, TITLES, VERSION, SyncBranch
from lockstep.org.update import Update
from lockstep.org.welcome import welcome
from lockstep.versions import is_newer
from lockstep_runtime import __version__
from lockstep_runtime.forge.connect import connect_with_api
from lockstep_runtime.forge.interface import Pull
from lockstep_runtime.forge.payloads import pull_from
from lockstep_runtime.git.repository import Remote
from lockstep_runtime.write.markdown_parts import paragraphs

RECENT_PULLS = 200

Action = Literal["opened", "updated", "closed", "waiting", "unchanged", "left", "deferred"]


class PullRequestLimit:
    """A thread-safe limit on how many pull requests may be opened. A failed attempt does not count."""

    def __init__(self, most: int | None) -> None:
        self._left = most
        self._lock = threading.Lock()

    def spend(self, opening: Callable[[], None]) -> bool:
        """Call `opening` and return True, or return False if the limit has been reached."""
        if self._left is None:
            opening()
            return True
        with self._lock:
            if self._left == 0:
                return False
            opening()
            self._left -= 1
            return True


@dataclass(frozen=True)
class Proposal:
    """What the sync pull request should hold. With no edits, there should be no pull request."""

    title: str
    edits: Sequence[Edit]
    text: str
    effect: str  # A digest that two proposals share if either will do in place of the other.
    policies: Sequence[str] = ()  # The names of the policies that the repository is under afterwards.

    @property
    def removes(self) -> bool:
        return self.title == REMOVAL_TITLE


def update_proposal(update: Update) -> Proposal:
    """Return the proposal that sets lockstep up in a repository, or brings it up to date."""
    text = paragraphs(
        welcome(update.first) if update.first else None,
        "`lockstep org sync` regenerated this repository's files. What that means:",
        as_markdown(update.differences),
        "Each sync keeps this pull request up to date, until a person pushes a change to its branch.",
    )
    title = sync_branch.SET_UP_TITLE if update.first else sync_branch.UPDATE_TITLE
    return Proposal(title, update.edits, text, update.effect, update.policies)


def removal_proposal(edits: Sequence[Edit], text: str) -> Proposal:
    """Return the proposal that takes lockstep out of a repository."""
    return Proposal(REMOVAL_TITLE, edits, text, sync_branch.stamp_of(edits))


@dataclass
class SyncPull:
    """Opens, updates and closes the sync pull request of one repository."""

    site: Site
    repo: str
    base: str
    clone: Clone
    pull: Pull | None = None
    policy: str = ""  # The name of the policy that this sync applies.

    def find(self) -> Pull | None:
        """Look up the open sync pull request, store it in `pull`, and return it."""
        self.pull = next(self._pulls("open"), None)
        return self.pull

    @property
    def url(self) -> str | None:
        return self.pull.url if self.pull else None

    def had_spec(self) -> bool:
        """Return whether any commit of the default branch has had a spec."""
        return connect_with_api(self.site.api, self.repo).has_history(self.base, SPEC)

    def close_update(self, dry_run: bool) -> bool:
        """Close a routine update that a removal has overtaken, and return whether there was one."""
        branch = sync_branch.read_branch(self.clone)
        if not branch.is_ours or branch.title != sync_branch.UPDATE_TITLE or not (pull := self.find()):
            return False
        if not dry_run:
            self._close(pull)
        return True

    def keep(
        self, proposal: Proposal, allowance: PullRequestLimit, dry_run: bool, allow_downgrade: bool
    ) -> tuple[Action, str]:
        """Make the pull request match `proposal`, and return the action taken with an explanation."""
        if not proposal.edits and not self.clone.proposed:
            return "unchanged", ""
        pull = self.find()
        if not proposal.edits and not pull:
            return "unchanged", ""
        branch = sync_branch.read_branch(self.clone)
        if pull and (reason := _reason_to_leave(pull, branch, proposal, allow_downgrade)):
            return "left", reason
        if not proposal.edits and not branch.is_ours:
            return "unchanged", ""
        stamp = sync_branch.stamp_of(proposal.edits)
        is_pushed = stamp == branch.trailer(CHANGE) or proposal.effect == branch.trailer(EFFECT)
        closed = None if pull or (branch.is_ours and not is_pushed) else self._closed_at(branch.tip)
        if not branch.is_ours and not (closed and closed.merged):
            return "left", f"a person has pushed to {BRANCH}; merge it, or delete the branch"
        if closed and not closed.merged:
            return "left", f"#{closed.number} was closed unmerged; reopen it, or delete {BRANCH}"
        must_push = bool(closed) or not is_pushed
        mark = f"<!-- {CHANGE}{stamp if must_push else branch.trailer(CHANGE)} -->"
        if pull and is_pushed and mark in pull.body:
            return "waiting", ""
        body = paragraphs(proposal.text, mark)

        def write() -> None:
            if dry_run:
                return
            self.site.api.wait()
            if pull and not proposal.edits:
                self._close(pull)
                return
            if must_push:
                trailers = {CHANGE: stamp, EFFECT: proposal.effect, POLICY: self.policy, VERSION: __version__}
                lines = "".join(f"{name}{value}\n" for name, value in trailers.items())
                self.clone.propose(proposal.edits, f"{proposal.title}\n\n{lines}")
            if not pull:
                self._open(proposal.title, body)
            elif pull.title in TITLES or proposal.title != branch.title:
                self._edit(pull, title=proposal.title, body=body)
            else:  # A person chose the title, and it still describes the same kind of change.
                self._edit(pull, body=body)

        if pull:
            write()
            return ("updated", "") if proposal.edits else ("closed", "the default branch is up to date")
        return ("opened", "") if allowance.spend(write) else ("deferred", "--max-prs was reached")

    def _pulls(self, state: str) -> Iterator[Pull]:
        api = self.site.api
        dialect = api.profile.api
        only_ours = {"head": f"{self.repo.partition('/')[0]}:{BRANCH}"}
        # Where the server ignores `head`, a search among all its pull requests must stop somewhere.
        query = {
            "state": state,
            **(only_ours if dialect.filters_pulls_by_head else dialect.recently_updated_first),
        }
        listed = islice(
            api.pages(f"/repos/{self.repo}/pulls", query), None if state == "open" else RECENT_PULLS
        )
        pulls = map(pull_from, listed)
        return (p for p in pulls if (p.branch, p.base_branch, p.from_fork) == (BRANCH, self.base, False))

    def _closed_at(self, tip: str) -> Pull | None:
        """Return the last closed sync pull request if its final commit was `tip`, or else None.

        Gitea's API reports the branch's current head instead, so the commit is read with git.
        """
        last = max(self._pulls("closed"), key=lambda pull: pull.number, default=None)
        ended_at = last and self.clone.git.remote_ref(Remote("origin"), f"refs/pull/{last.number}/head")
        return last if ended_at == tip else None

    def _open(self, title: str, body: str) -> None:
        fields = {"head": BRANCH, "base": self.base, "title": title, "body": body}
        api = self.site.api
        path = f"/repos/{self.repo}/pulls"
        self.pull = api.once(self.find, lambda: pull_from(api.send("POST", path, fields)))

    def _close(self, pull: Pull) -> None:
        self._edit(pull, state="closed")
        self.clone.withdraw()

    def _edit(self, pull: Pull, **fields: str) -> None:
        self.site.api.send("PATCH", f"/repos/{self.repo}/pulls/{pull.number}", fields, repeatable=True)


def _reason_to_leave(pull: Pull, branch: SyncBranch, proposal: Proposal, allow_downgrade: bool) -> str | None:
    """Return why the open pull request belongs to a different sync, which this one must not overwrite."""
    if branch.title == REMOVAL_TITLE and not proposal.removes:
        return f"the removal of lockstep waits in #{pull.number}; close that to keep lockstep"
    # The other policy's sync may be adding a team's layer.
    other = branch.trailer(POLICY)
    if other and other not in proposal.policies and not proposal.removes:
        return f"the sync of {other} waits in #{pull.number}; merge that first"
    if is_newer(version := branch.trailer(VERSION)) and not allow_downgrade:
        return f"the newer lockstep {version} wrote #{pull.number}; upgrade, or pass --allow-downgrade"
    return None
