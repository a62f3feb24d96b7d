"""The interface that every forge implements, with the data types and errors that it uses."""

from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Literal, Protocol

from lockstep_runtime.errors import LockstepError
from lockstep_runtime.formats import Frozen
from lockstep_runtime.handoff import NewTicket, ReviewComment


class ForgeError(LockstepError):
    """The forge refused a request, or could not be reached after every safe retry."""

    def __init__(self, message: str, status: int | None = None, *, code: str) -> None:
        super().__init__(message, code=code)
        self.status = status


class Unanswered(ForgeError):
    """The forge gave no usable response, so a write may or may not have happened."""


class RateLimited(ForgeError):
    """The forge's rate limit lifts in `seconds`, which is longer than the caller is willing to wait."""

    def __init__(self, message: str, seconds: float) -> None:
        # GitHub may say 403, which otherwise means a permanent refusal.
        super().__init__(message, 429, code="forge-rate-limited")
        self.seconds = seconds


class PullRequestsOff(ForgeError):
    """The repository does not let its workflows open pull requests."""


class Comment(Frozen, frozen=True):
    author: str
    body: str
    created: datetime
    updated: datetime
    path: str | None = None  # a review comment's file and line
    line: int | None = None
    by_bot: bool = False  # as the forge says, never judged by the name
    is_marked: bool = False  # it began with lockstep's marker, which anyone can type
    quoted: str = ""  # the lines of the diff that a review comment is on, each with its +, - or space
    is_on_old_side: bool = False  # `line` counts in the file as it was before the pull request

    @property
    def place(self) -> str | None:
        """Where in the code a review comment is, such as `app.py:12`."""
        if self.path is None or self.line is None:
            return self.path
        return f"{self.path}:{self.line}{' of the old version' if self.is_on_old_side else ''}"


# Where on a ticket something was written. Each place numbers its posts separately.
Place = Literal["conversation", "review", "line"]


class ReviewPost(Frozen, frozen=True):
    """The body of a submitted review, or one of its comments on a line."""

    place: Place
    id: int
    review: int  # the review's id
    comment: Comment
    at: datetime  # when others could first see it, and with it the rest of its review


class Ticket(Frozen, frozen=True):
    """An issue, or the conversation side of a pull request."""

    number: int | None  # None for a ticket read from a file
    title: str
    body: str
    author: str = ""
    labels: tuple[str, ...] = ()
    url: str | None = None
    is_pull: bool = False
    is_open: bool = True
    created: datetime | None = None
    updated: datetime | None = None
    by_bot: bool = False
    comment_count: int = 0


class LabelEvent(Frozen, frozen=True):
    """A label being added to a ticket or removed from it."""

    id: int
    label: str
    added: bool
    actor: str
    at: datetime


class Pull(Frozen, frozen=True):
    """A pull request. `head` is the id of its latest commit."""

    number: int
    url: str | None
    branch: str
    head: str
    base_branch: str
    title: str = ""
    body: str = ""
    author: str = ""
    from_fork: bool = False
    is_open: bool = True
    merged: bool = False
    by_bot: bool = False
    merge_commit: str | None = None  # once merged: the last commit that this put on the base branch


class PullCommit(Frozen, frozen=True):
    """One of the commits of a pull request's own branch."""

    id: str
    message: str
    author_email: str
    authored: datetime


class Forge(Protocol):
    """The operations that a run performs on one repository on a forge.

    A write that takes a `key` happens once per key, however often it is called and even if a response was
    lost. The other writes are safe to repeat. Callers must sanitize text before passing it in.
    """

    max_body: int  # the most characters that a body may have

    def ticket(self, number: int) -> Ticket: ...

    def comments(self, number: int) -> list[Comment]:
        """Return the ticket's comments, oldest first."""

    def label_events(self, number: int) -> list[LabelEvent]:
        """Return the history of the ticket's labels, oldest first."""

    def can_write(self, user: str, *, labelled: bool = False) -> bool:
        """Return whether `user` is known to have write access.

        Triage access is not enough, and the answer is False when the forge will not say. `labelled` means
        that the user added a label to a ticket after its creation, which helps to decide.
        """

    def write_access_doubt(self, user: str) -> str | None:
        """Return advice on what to configure if the forge will not say whether `user` has write access."""

    def pull(self, number: int) -> Pull: ...

    def has_auto_merge(self, number: int) -> bool:
        """Return whether the forge will merge the pull request by itself once its checks pass."""

    def pull_diff(self, number: int) -> str: ...

    def pull_commits(self, number: int) -> list[PullCommit]:
        """Return the pull request's commits, by their author's date. GitHub lists at most 250."""

    def review_comments(self, number: int) -> list[Comment]:
        """Return the bodies and inline comments of a pull request's submitted reviews, oldest first.

        Comments in resolved threads are left out.
        """

    def branch_url(self, branch: str) -> str | None: ...

    def comment(self, number: int, body: str, key: str) -> None: ...

    def file_ticket(self, ticket: NewTicket, key: str) -> Ticket:
        """Create a ticket, once per `key`.

        Missing labels are created first. The labels are sent with the ticket, and checked in the response.
        """

    def add_labels(self, number: int, names: Sequence[str]) -> None:
        """Add labels to a ticket, creating any that are missing, and check them in the response."""

    def remove_label(self, number: int, name: str) -> None: ...

    def open_pull(self, branch: str, base_branch: str, title: str, body: str, draft: bool) -> Pull:
        """Open a pull request for `branch`, or return the pull request that it already has, in any state.

        Pull requests from forks, or opened by someone without write access, are ignored.
        """

    def review(self, pull: Pull, body: str, comments: Sequence[ReviewComment], key: str) -> None:
        """Submit a review that only comments. It never approves the pull request."""

    def request_reviews(self, number: int, reviewers: Sequence[str]) -> None:
        """Request a review from each reviewer, given as a login or as ORGANISATION/TEAM."""

    def close_ticket(self, number: int, *, completed: bool = True) -> None:
        """Close the ticket. Where the forge records why, it is as completed or as not planned."""

    def draft_release(self, tag: str, notes: str) -> None:
        """Put `notes` on the tag's draft release, creating it if needed.

        A published release is never changed.
        """

    def dispatch(self, workflow: str, branch: str, inputs: Mapping[str, str]) -> None:
        """Start a run of `workflow` on `branch` with the given inputs."""
