"""The inputs of a CI job: its plan, event and connections. None comes from the model or the hand-off."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import msgspec

from lockstep_runtime.forge.interface import Comment, Forge, Place, Pull, Ticket
from lockstep_runtime.formats import Frozen
from lockstep_runtime.plan import Plan

if TYPE_CHECKING:  # triggers import this module, and a compile imports them
    from lockstep_runtime.git.repository import CommitSigner, Git, Remote
    from lockstep_runtime.ledger.store import Ledger
    from lockstep_runtime.rules.secrets import Secrets

# How long the start job may wait for an earlier run on the same pull request.
WAIT_MINUTES = 60


class Failure(Frozen, frozen=True):
    """A run of the project's own CI that failed."""

    commit: str
    branch: str = ""
    run: int | None = None
    attempt: int = 1
    log: str | None = None  # on a laptop, in place of `run`
    objection: str | None = None  # why lockstep must not respond to this failure


class ReviewNotice(Frozen, frozen=True):
    """What an event says of a review, or of one of its comments."""

    place: Place
    text: str
    id: int | None = None  # Forgejo gives none


class Event(Frozen, frozen=True):
    """The event that started the run, as the forge reported it at the time."""

    kind: str  # the `kind` of the trigger that read the event
    sender: str
    head: str  # the commit that the workflow ran at; on a laptop, HEAD
    default_branch: str
    ticket: Ticket | None = None
    pull: Pull | None = None
    label: str | None = None
    resumes: str | None = None  # `lockstep resume`: the parked run, and the person's answer
    answer: str | None = None
    comment: Comment | None = None  # the comment that holds the command
    comment_id: int | None = None
    comment_place: Place = "conversation"
    review: ReviewNotice | None = None  # the event is a review, in which there may be commands
    failure: Failure | None = None
    inputs: dict[str, str] = msgspec.field(default_factory=dict)
    campaign: str | None = None  # the campaign's name, if `org run` started the run
    request: str = ""  # in a run that lockstep dispatched, what it was dispatched for
    ref: str = ""  # the ref that was pushed
    tag: str | None = None
    since: str | None = None  # where the branch was before a push; on a laptop, `--since`


@dataclass(frozen=True)
class Job:
    """Everything that a job needs to take part in a run: the plan, event, forge, git and ledger."""

    plan: Plan
    plan_digest: str
    run: str
    event: Event
    forge: Forge
    git: Git
    remote: Remote | None  # where proposals are pushed and halts are read; None keeps them in `git`
    ledger: Ledger
    secrets: Secrets
    url: str | None = None  # this run's page on the forge
    # On a laptop, where `remote` is None, the run still obeys a halt on this remote.
    watched: Remote | None = None
    proposer: Forge | None = None  # an app or a bot that opens the pull request in place of `forge`
    signer: CommitSigner | None = None
    refusal: str | None = None  # if set, the job only records that it was refused for this reason
    never_began: bool = False  # the forge says that the work job skipped its own step, so nothing was spent
    needs_reservation: bool = False  # a start job ran first, and the run may spend only what that reserved
    run_attempt: int = 1  # rises each time that someone runs any of the run's jobs again
    is_replay: bool = False  # a script plays the model's part, so no remote MCP server is called

    @property
    def target(self) -> str:
        """The branch that proposals are opened against."""
        return self.plan.proposals.base or self.event.default_branch

    @property
    def source(self) -> Remote | None:
        """Where commits are fetched from. A local run reads from origin even if it publishes nothing."""
        return self.remote or self.watched

    def tip_of(self, branch: str) -> str | None:
        """Return the latest commit of the branch, or None if there is no such branch."""
        if self.source:
            return self.git.remote_ref(self.source, f"refs/heads/{branch}")
        return self.git.resolve(f"refs/remotes/origin/{branch}") or self.git.resolve(f"refs/heads/{branch}")

    def is_trunk(self, branch: str) -> bool:
        """Whether `branch` is the default or target branch, whose code is trusted.

        Only a person may put commits on such a branch.
        """
        return branch in (self.event.default_branch, self.target)
