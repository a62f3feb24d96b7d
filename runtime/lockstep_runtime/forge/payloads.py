"""Converts the forges' JSON, from API responses and event payloads, to lockstep's own types."""

from collections.abc import Iterable
from datetime import datetime
from typing import Any, TypeVar

import msgspec

from lockstep_runtime.forge.interface import Comment, ForgeError, LabelEvent, Pull, PullCommit, Ticket
from lockstep_runtime.forge.marker import without_marker
from lockstep_runtime.formats import Frozen

T = TypeVar("T")
AUTOMATIC_USER_ID = -2  # the user that the automatic token acts as, on Forgejo and Gitea


class Label(Frozen, frozen=True):
    name: str
    id: int = 0


class User(Frozen, frozen=True):
    login: str
    id: int = 0
    type: str = ""  # GitHub only

    @property
    def is_bot(self) -> bool:
        """Whether the forge marks this account as a bot.

        The name is ignored: GitHub's `Copilot` has no `[bot]` suffix, and a person may pick any name.
        """
        return self.type == "Bot" or self.id == AUTOMATIC_USER_ID


class Post(Frozen, frozen=True, kw_only=True):
    """An issue, pull request, comment or review. `user` is None if the author's account was deleted."""

    body: str | None = None
    user: User | None = None

    @property
    def author(self) -> str:
        return self.user.login if self.user else ""

    @property
    def by_bot(self) -> bool:
        return self.user is not None and self.user.is_bot


class Review(Post, frozen=True, kw_only=True):
    id: int
    state: str
    submitted_at: datetime | None = None
    updated_at: datetime | None = None  # Forgejo only, where `submitted_at` is when the draft was begun

    @property
    def submitted(self) -> bool:
        return self.state not in ("PENDING", "REQUEST_REVIEW")


class Release(Frozen, frozen=True):
    id: int
    tag_name: str
    draft: bool
    body: str | None = None


class Repository(Frozen, frozen=True):
    id: int = 0
    full_name: str = ""
    html_url: str = ""
    archived: bool = False
    has_issues: bool = True
    has_pull_requests: bool = True


class _Issue(Post, frozen=True, kw_only=True):
    number: int
    title: str
    state: str = "open"
    labels: tuple[Label, ...] | None = None
    html_url: str | None = None
    pull_request: object = None
    head: object = None
    comments: int = 0
    created_at: datetime | None = None
    updated_at: datetime | None = None


class _Branch(Frozen, frozen=True):
    ref: str
    sha: str = ""
    label: str | None = None
    repo: Repository | None = None


class _Pull(Post, frozen=True, kw_only=True):
    number: int
    head: _Branch
    base: _Branch
    title: str = ""
    state: str = "open"
    html_url: str | None = None
    merged: bool | None = None
    merged_at: datetime | None = None
    merge_commit_sha: str | None = None
    flow: int = 0


class _Signature(Frozen, frozen=True):
    date: datetime
    email: str = ""


class _CommitData(Frozen, frozen=True):
    message: str
    author: _Signature


class _Commit(Frozen, frozen=True):
    sha: str
    commit: _CommitData


class _Comment(Post, frozen=True, kw_only=True):
    id: int = 0
    created_at: datetime
    updated_at: datetime
    path: str | None = None
    line: int | None = None
    original_line: int | None = None
    position: int | None = None
    original_position: int | None = None
    original_start_line: int | None = None
    side: str | None = None
    subject_type: str | None = None
    diff_hunk: str | None = None


class _Event(Post, frozen=True, kw_only=True):
    id: int
    created_at: datetime
    label: Label | None = None
    event: str = ""
    actor: User | None = None


def parse(json: object, kind: type[T]) -> T:
    """Convert decoded JSON to `kind`, or raise ForgeError if it does not fit."""
    try:
        return msgspec.convert(json, kind)
    except msgspec.ValidationError as error:
        raise ForgeError(
            f"the forge sent JSON that lockstep cannot read: {error}", code="forge-bad-response"
        ) from error


def labels_from(json: object) -> tuple[Label, ...]:
    return parse(json or (), tuple[Label, ...])


def ticket_from(json: object) -> Ticket:
    """Convert the JSON of an issue or a pull request to a ticket."""
    issue = parse(json, _Issue)
    return Ticket(
        number=issue.number,
        title=issue.title,
        body=without_marker(issue.body),
        author=issue.author,
        labels=tuple(dict.fromkeys(label.name for label in issue.labels or ())),
        url=issue.html_url,
        is_pull=issue.pull_request is not None or issue.head is not None,
        is_open=issue.state == "open",
        created=issue.created_at,
        updated=issue.updated_at,
        by_bot=issue.by_bot,
        comment_count=issue.comments,
    )


def pull_from(json: object) -> Pull:
    pull = parse(json, _Pull)
    head, base = pull.head, pull.base
    # Once the branch is deleted, Forgejo keeps its name in the label alone.
    branch = (head.label or "") if head.ref == f"refs/pull/{pull.number}/head" else head.ref
    same_repository = bool(head.repo and base.repo) and _identity(head.repo) == _identity(base.repo)
    # Any reader can push to Forgejo's refs/for/, which makes a pull request with no branch and no fork.
    branchless = not branch or pull.flow != 0
    is_merged = bool(pull.merged or pull.merged_at)
    return Pull(
        number=pull.number,
        url=pull.html_url,
        branch=branch,
        head=head.sha,
        base_branch=base.ref,
        title=pull.title,
        body=pull.body or "",
        author=pull.author,
        from_fork=branchless or not same_repository,
        is_open=pull.state == "open",
        merged=is_merged,
        by_bot=pull.by_bot,
        # Until then, GitHub gives a trial merge here.
        merge_commit=pull.merge_commit_sha if is_merged else None,
    )


def pull_commit_from(json: object) -> PullCommit:
    listed = parse(json, _Commit)
    author = listed.commit.author
    return PullCommit(listed.sha, listed.commit.message, author.email, author.date)


def _identity(repository: Repository | None) -> tuple[int, str, str] | None:
    return (repository.id, repository.full_name, repository.html_url) if repository else None


def oldest_first(comments: Iterable[Any]) -> list[Any]:
    """Sort the JSON of comments by time, and then by id.

    Forges record whole seconds, and Gitea lists the comments of one review in no fixed order.
    """

    def position(json: object) -> tuple[datetime, int]:
        comment = parse(json, _Comment)
        return comment.created_at, comment.id

    return sorted(comments, key=position)


def comment_from(json: object, *, position_is_line: bool = False) -> Comment:
    """Convert the JSON of a comment or an inline review comment.

    Set `position_is_line` on Forgejo, where `position` is a line of the file. On GitHub it is an offset in
    the diff.
    """
    comment = parse(json, _Comment)
    lines = (
        (comment.position, comment.original_position)
        if position_is_line
        else (comment.line, comment.original_line)
    )
    is_on_file = comment.subject_type == "file"
    is_on_old_side = comment.side == "LEFT" or (position_is_line and not lines[0] and bool(lines[1]))
    return Comment(
        author=comment.author,
        body=without_marker(comment.body),
        created=comment.created_at,
        updated=comment.updated_at,
        path=comment.path,
        line=None if is_on_file else next(filter(None, lines), None),
        quoted="" if is_on_file else _commented_lines(comment),
        is_on_old_side=is_on_old_side,
        by_bot=comment.by_bot,
        is_marked=without_marker(comment.body) != (comment.body or ""),
    )


def _commented_lines(comment: _Comment) -> str:
    """Return the lines that a review comment is on. Both forges cut its hunk off after the last of them."""
    rows = [row for row in (comment.diff_hunk or "").splitlines() if row.startswith(("+", "-", " "))]
    first, last = comment.original_start_line, comment.original_line
    count = max(last - first + 1, 1) if first and last else 1
    return "\n".join(rows[-count:])


def label_event_from(json: object) -> LabelEvent | None:
    """Convert an entry of a ticket's history, or return None if it is not about a label."""
    event = parse(json, _Event)
    if event.label is None:
        return None
    added = event.event == "labeled" if event.event else event.body == "1"
    actor = event.actor.login if event.actor else event.author
    return LabelEvent(event.id, event.label.name, added, actor, event.created_at)
