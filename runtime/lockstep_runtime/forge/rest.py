"""The part of the forge client that every forge shares."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from functools import cached_property
from itertools import islice
from typing import Any, NamedTuple
from urllib.parse import quote

from lockstep_runtime.errors import Refused
from lockstep_runtime.forge import marker, payloads
from lockstep_runtime.forge.branch_rules import BranchRule
from lockstep_runtime.forge.http import Api
from lockstep_runtime.forge.interface import (
    Comment,
    ForgeError,
    LabelEvent,
    Pull,
    PullCommit,
    ReviewPost,
    Ticket,
)
from lockstep_runtime.forge.payloads import Label, Post, Release, Repository, Review, User, parse
from lockstep_runtime.forge.profile import ForgeProfile
from lockstep_runtime.git.repository import CommitSigner, Remote
from lockstep_runtime.handoff import NewTicket, ReviewComment
from lockstep_runtime.text.truncate import cut_bytes

MAX_TITLE_BYTES = 255
RELEASES_SEARCHED = 300
LABEL_COLOR = "c5def5"
# How far back a search of the whole repository goes. GitHub lets a job be run again for 30 days.
LOOK_BACK = timedelta(days=35)
# The comments of one review may be stamped a little later than the review itself.
SUBMITTING_TIME = timedelta(seconds=10)


def segment(name: str) -> str:
    """Escape `name` so that it is exactly one segment of a URL's path."""
    return quote(name, safe="") if name.strip(".") else name.replace(".", "%2E")


def fit_title(title: str) -> str:
    """Return the title on one line, truncated to the length that forges accept."""
    return cut_bytes(" ".join(title.split()), MAX_TITLE_BYTES)


class Server(NamedTuple):
    """The software that answers at a forge's address."""

    profile: ForgeProfile
    version: tuple[int, ...] = ()  # major and minor, where it matters


class ReadingTeam(NamedTuple):
    """A team that has access to the repository, but cannot push."""

    name: str
    can_label: bool


class RestForge(ABC):
    """Base class of the clients for one repository."""

    max_body = 65_536 - marker.LENGTH
    _branch_page: str  # the part of a branch's address before its name

    def __init__(self, api: Api, repo: str, web_url: str | None = None, owner_api: Api | None = None) -> None:
        """Create a client for `repo`.

        `owner_api` holds an owner's read-only token, for requests that Forgejo denies to a job's token.
        """
        self.api = api
        self.profile = api.profile
        self.owner_api = owner_api
        self.repo = repo
        self.path = f"/repos/{repo}"
        self._web_url = web_url

    @abstractmethod
    def can_write(self, user: str, *, labelled: bool = False) -> bool: ...

    @abstractmethod
    def has_auto_merge(self, number: int) -> bool: ...

    @abstractmethod
    def pull_diff(self, number: int) -> str: ...

    @abstractmethod
    def upload_urls(self, number: int, uploads: Sequence[str]) -> list[str]:
        """Return the address of each file that was uploaded to the ticket, given the uploads' ids."""

    @abstractmethod
    def branch_rules(self, branch: str) -> list[BranchRule]:
        """Return the rules for `branch`, which need not exist. This may need an administrator's token."""

    @abstractmethod
    def visible_branch_rules(self, branch: str, exists: bool) -> list[BranchRule]:
        """Return the rules for `branch`, as far as this token can find them out."""

    @abstractmethod
    def is_organisation(self, owner: User) -> bool: ...

    @abstractmethod
    def inherited_settings_path(self, what: str, owner: User, is_organisation: bool) -> str | None:
        """Return the API path that lists the `secrets`, `variables` or `runners` that come from the owner.

        It is None if the repository inherits nothing. If nothing lists them, this raises ForgeError.
        """

    @abstractmethod
    def _is_us(self, user: User) -> bool: ...

    @abstractmethod
    def _comments(self, number: int) -> Iterable[Any]: ...

    @abstractmethod
    def _history(self, number: int) -> Iterable[Any]: ...

    @abstractmethod
    def _inline_comments(self, number: int, reviews: Sequence[Review]) -> Iterable[Comment]:
        """Return the reviews' comments on lines, oldest first, without those in resolved threads."""

    @abstractmethod
    def _all_inline_comments(self, number: int, reviews: Sequence[Review]) -> list[tuple[Comment, Any]]:
        """Return each of the reviews' comments on lines with its JSON, oldest first, resolved or not."""

    @abstractmethod
    def _label_reference(self, label: Label) -> str | int: ...

    @abstractmethod
    def _remove_label_from_ticket(self, number: int, label: Label) -> None: ...

    @abstractmethod
    def _pulls_from(self, branch: str, base_branch: str) -> Iterable[Any]:
        """Return the JSON of every pull request from `branch`. Other pull requests may be included."""

    @abstractmethod
    def _create_pull(self, fields: dict[str, str], draft: bool) -> Any: ...

    @abstractmethod
    def _review_lines(self, pull: Pull, comments: Sequence[ReviewComment]) -> list[dict[str, object]]: ...

    def write_access_doubt(self, user: str) -> str | None:
        return None

    def reading_teams(self) -> list[ReadingTeam]:
        """Return the teams whose members a job's token cannot tell from writers."""
        return []

    def classic_branch_rules(self, branch: str) -> list[BranchRule]:
        """Return the rules of an older kind, which `branch_rules` leaves out. This needs an administrator."""
        return []

    def required_checks(self, branch: str) -> list[str]:
        """Return the checks that must pass before a merge into `branch`, as its rules write them."""
        return []

    def job_satisfies(self, check: str, workflow: str, job: str) -> bool:
        """Return whether a pull request's job, given by its workflow's name and its own, is that `check`."""
        return check == job

    def has_history(self, branch: str, path: str) -> bool:
        """Return whether any commit of `branch` has touched `path`."""
        # The forges name the page's size differently, and Gitea answers 404 when there is no such commit.
        query = {"sha": branch, "path": path, **dict.fromkeys(self.profile.api.page_size, "1")}
        return bool(self.api.find(f"{self.path}/commits", query))

    def may_bypass(self, rule: BranchRule) -> bool:
        """Return whether this token is exempt from `rule`."""
        return False

    def commit_signer(self, remote: Remote) -> CommitSigner | None:
        """Return a function that has the forge sign a commit, or None if the forge signs nothing."""
        return None

    @cached_property
    def server(self) -> Server:
        return Server(self.profile)

    @property
    def has_hosted_runners(self) -> bool:
        return self.profile.workflow.hosted_runners is not None

    @property
    def front_page(self) -> str:
        """The URL of the forge's front page."""
        return self.home.rsplit("/", 2)[0]

    def ticket(self, number: int) -> Ticket:
        return payloads.ticket_from(self._issue(number))

    def comments(self, number: int) -> list[Comment]:
        return [payloads.comment_from(comment) for comment in payloads.oldest_first(self._comments(number))]

    def label_events(self, number: int) -> list[LabelEvent]:
        events = set(filter(None, map(payloads.label_event_from, self._history(number))))
        return sorted(events, key=lambda event: (event.at, event.id))

    def labels(self) -> list[Label]:
        """Return the labels that a ticket in this repository can have."""
        return list(payloads.labels_from(list(self.api.pages(f"{self.path}/labels"))))

    def pull(self, number: int) -> Pull:
        return payloads.pull_from(self.api.get(f"{self.path}/pulls/{number}"))

    def pull_commits(self, number: int) -> list[PullCommit]:
        commits = map(payloads.pull_commit_from, self.api.pages(f"{self.path}/pulls/{number}/commits"))
        return sorted(commits, key=lambda commit: (commit.authored, commit.id))

    def review_comments(self, number: int) -> list[Comment]:
        reviews = [review for review in self._reviews(number) if review.submitted]
        bodies = [
            Comment(review.author, body, review.submitted_at, review.submitted_at, by_bot=review.by_bot)
            for review in reviews
            if review.submitted_at and (body := marker.without_marker(review.body))
        ]
        # The sort is stable, so within one second the bodies come first, and each group is in order of id.
        return sorted([*bodies, *self._inline_comments(number, reviews)], key=lambda comment: comment.created)

    def review_posts(self, number: int) -> list[ReviewPost]:
        """Return the body and the inline comments of each submitted review, even those that are resolved."""
        reviews = [review for review in self._reviews(number) if review.submitted]
        inline = self._all_inline_comments(number, reviews)
        posts = []
        for review in reviews:
            if (submitted := review.updated_at or review.submitted_at) is None:
                continue
            own = [(each, json["id"]) for each, json in inline if json["pull_request_review_id"] == review.id]
            stamps = (each.updated for each, _ in own if each.updated <= submitted + SUBMITTING_TIME)
            at = max([submitted, *stamps])
            body = Comment(review.author, review.body or "", submitted, submitted, by_bot=review.by_bot)
            posts.append(ReviewPost("review", review.id, review.id, body, at))
            posts += [ReviewPost("line", key, review.id, each, max(at, each.created)) for each, key in own]
        return posts

    @property
    def home(self) -> str:
        """The URL of the repository's web page."""
        return f"{self._web_url.rstrip('/')}/{self.repo}" if self._web_url else self.repository.html_url

    def branch_url(self, branch: str) -> str:
        return f"{self.home}/{self._branch_page}/{quote(branch)}"

    def comment(self, number: int, body: str, key: str) -> None:
        fields = {"body": marker.with_marker(body, key)}
        self.api.once(
            lambda: self._find_own_post(self._comments(number), key),
            lambda: self.api.send("POST", f"{self.path}/issues/{number}/comments", fields),
        )

    def file_ticket(self, ticket: NewTicket, key: str) -> Ticket:
        labels = self.ensure_labels(ticket.labels)
        fields: dict[str, object] = {
            "title": fit_title(ticket.title),
            "body": marker.with_marker(ticket.body, key),
        }
        if labels:
            fields["labels"] = [self._label_reference(label) for label in labels]
        since = f"{datetime.now(UTC) - LOOK_BACK:%Y-%m-%dT%H:%M:%SZ}"
        recent = {"state": "all", "since": since, **self.profile.api.only_issues}
        issue = self.api.once(
            lambda: self._find_own_post(self.api.pages(f"{self.path}/issues", recent), key),
            lambda: self.api.send("POST", f"{self.path}/issues", fields),
        )
        filed = payloads.ticket_from(issue)
        self._confirm_labels(issue["number"], {label.name for label in labels} - set(filed.labels))
        return filed

    def add_labels(self, number: int, names: Sequence[str]) -> None:
        if not (labels := self.ensure_labels(names)):
            return
        fields = {"labels": [self._label_reference(label) for label in labels]}
        reply = self.api.send("POST", f"{self.path}/issues/{number}/labels", fields, repeatable=True)
        applied = {label.name for label in payloads.labels_from(reply)}
        if dropped := [label.name for label in labels if label.name not in applied]:
            raise ForgeError(
                f"the forge did not put {', '.join(dropped)} on #{number}, and gave no reason",
                422,
                code="label-not-applied",
            )

    def remove_label(self, number: int, name: str) -> None:
        for label in self._labels_on(number):  # Forgejo allows several of one name
            if label.name.casefold() == name.casefold():
                try:
                    self._remove_label_from_ticket(number, label)
                except ForgeError as error:
                    if error.status != 404:
                        raise

    def ensure_labels(self, wanted: Sequence[str | int]) -> list[Label]:
        """Return the labels with these names or ids, creating any missing names. Ids below 1 are ignored."""
        wanted = [entry for entry in wanted if isinstance(entry, str) or entry > 0]
        known = self.labels() if wanted else []
        if unknown := [entry for entry in wanted if isinstance(entry, int) and not _find_label(known, entry)]:
            raise ForgeError(
                f"{self.repo} has no label with the id {unknown[0]}; correct `ticket-labels`",
                422,
                code="unknown-label-id",
            )
        return list(
            dict.fromkeys(_find_label(known, entry) or self._make_label(str(entry)) for entry in wanted)
        )

    def open_pull(self, branch: str, base_branch: str, title: str, body: str, draft: bool) -> Pull:
        def look() -> Pull | None:
            for json in self._pulls_from(branch, base_branch):
                pull, user = payloads.pull_from(json), parse(json, Post).user
                on_branch = pull.branch == branch and not pull.from_fork
                if on_branch and user and (self._is_us(user) or self.can_write(user.login)):
                    return pull
            return None

        fields = {"head": branch, "base": base_branch, "title": fit_title(title), "body": body}
        return self.api.once(look, lambda: payloads.pull_from(self._create_pull(fields, draft)))

    def review(self, pull: Pull, body: str, comments: Sequence[ReviewComment], key: str) -> None:
        path = f"{self.path}/pulls/{pull.number}/reviews"
        fields = {"event": "COMMENT", "commit_id": pull.head, "body": marker.with_marker(body, key)}
        self.api.once(
            lambda: self._find_own_post(
                (each for each in self.api.pages(path) if parse(each, Review).submitted), key
            ),
            lambda: self.api.send("POST", path, {**fields, "comments": self._review_lines(pull, comments)}),
        )

    def request_reviews(self, number: int, reviewers: Sequence[str]) -> None:
        fields = {
            "reviewers": [name for name in reviewers if "/" not in name],
            "team_reviewers": [name.partition("/")[2] for name in reviewers if "/" in name],
        }
        self.api.send("POST", f"{self.path}/pulls/{number}/requested_reviewers", fields, repeatable=True)

    def close_ticket(self, number: int, *, completed: bool = True) -> None:
        self.api.send("PATCH", f"{self.path}/issues/{number}", {"state": "closed"}, repeatable=True)

    def release(self, tag: str) -> Release | None:
        """Return the release for `tag`, or None. Only a token with write access can see a draft."""
        # No call finds a draft by its tag, but drafts are recent, and the list starts with the newest.
        listed = 0
        for json in islice(self.api.pages(f"{self.path}/releases"), RELEASES_SEARCHED):
            listed += 1
            if (release := parse(json, Release)).tag_name == tag:
                return release
        if listed < RELEASES_SEARCHED:
            return None
        older = self.api.find(f"{self.path}/releases/tags/{segment(tag)}")
        return parse(older, Release) if older else None

    def draft_release(self, tag: str, notes: str) -> None:
        marked_notes = marker.with_marker(notes, "release-notes")
        path = f"{self.path}/releases"
        fields = {"tag_name": tag, "name": tag, "body": marked_notes, "draft": True}
        release = self.api.once(
            lambda: self.release(tag), lambda: parse(self.api.send("POST", path, fields), Release)
        )
        if not release.draft:
            raise Refused(f"the release {tag} is published already", code="release-published")
        marker_line = marked_notes.partition("\n")[0]
        text_above = (release.body or "").partition(marker_line)[0].strip()
        if (body := f"{text_above}\n\n{marked_notes}".lstrip()) != release.body:
            self.api.send("PATCH", f"{path}/{release.id}", {"tag_name": tag, "body": body}, repeatable=True)

    def dispatch(self, workflow: str, branch: str, inputs: Mapping[str, str]) -> None:
        path = f"{self.path}/actions/workflows/{segment(workflow.rpartition('/')[2])}/dispatches"
        self.api.send("POST", path, {"ref": branch, "inputs": dict(inputs)}, repeatable=True)

    @cached_property
    def repository(self) -> Repository:
        """The repository's details. Its name differs from `repo` if it has been renamed."""
        return parse(self.api.get(self.path), Repository)

    def _issue(self, number: int) -> dict[str, Any]:
        return parse(self.api.get(f"{self.path}/issues/{number}"), dict[str, Any])

    def _labels_on(self, number: int) -> tuple[Label, ...]:
        return payloads.labels_from(self._issue(number).get("labels"))

    def _reviews(self, number: int) -> list[Review]:
        reviews = parse(list(self.api.pages(f"{self.path}/pulls/{number}/reviews")), list[Review])
        return sorted(reviews, key=lambda review: review.id)

    def _find_own_post(self, posts: Iterable[Any], key: str) -> Any:
        """Return the post that lockstep wrote under `key`, or None.

        Anyone can type a marker, so the author is checked too.
        """
        for json in posts:
            post = parse(json, Post)
            if marker.is_marked(post.body, key) and post.user and self._is_us(post.user):
                return json
        return None

    def _make_label(self, name: str) -> Label:
        fields = {"name": name, "color": LABEL_COLOR}
        return self.api.once(
            lambda: _find_label(self.labels(), name),
            lambda: parse(self.api.send("POST", f"{self.path}/labels", fields), Label),
        )

    def _confirm_labels(self, number: int, absent: set[str]) -> None:
        # If the ticket existed already, someone may have removed a label since. The history shows that.
        if absent and (dropped := absent - {event.label for event in self.label_events(number)}):
            outcome = "is still open"
            with suppress(ForgeError):
                self.close_ticket(number)
                outcome = "was closed"
            raise ForgeError(
                f"the forge filed #{number} without {', '.join(sorted(dropped))}, so it {outcome}. "
                "Setting labels needs a token with write access to issues.",
                422,
                code="label-not-applied",
            )


def _find_label(labels: Iterable[Label], entry: str | int) -> Label | None:
    """Return the label with this id or name.

    An exact match beats another letter case, and then the oldest label wins.
    """
    if isinstance(entry, int):
        return next((label for label in labels if label.id == entry), None)
    alike = (label for label in labels if label.name.casefold() == entry.casefold())
    return min(alike, key=lambda label: (label.name != entry, label.id), default=None)
