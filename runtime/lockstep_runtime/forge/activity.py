"""Repository-wide queries, such as lists of pull requests, that work alike on every forge."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from datetime import datetime
from itertools import islice, takewhile
from typing import TYPE_CHECKING, Any

from lockstep_runtime.forge.interface import Comment, Forge, Place, Pull, Ticket
from lockstep_runtime.forge.labels import has_label, normalize_label
from lockstep_runtime.forge.payloads import comment_from, pull_from, ticket_from

if TYPE_CHECKING:
    from lockstep_runtime.forge.rest import RestForge


def remote_forge(forge: Forge) -> RestForge | None:
    """Return the remote forge that `forge` reads from, or None if there is none."""
    # Triggers import this module, and loading an HTTP client would slow down every compile.
    from lockstep_runtime.forge.local import LocalForge
    from lockstep_runtime.forge.rest import RestForge

    real = forge.reads if isinstance(forge, LocalForge) else forge
    return real if isinstance(real, RestForge) else None


def open_pulls(forge: RestForge) -> list[Pull]:
    """Return the open pull requests, newest first, except those from forks."""
    pulls = map(pull_from, forge.api.pages(f"{forge.path}/pulls", {"state": "open"}))
    return sorted((pull for pull in pulls if not pull.from_fork), key=lambda pull: pull.number, reverse=True)


def recently_closed_pulls(forge: RestForge) -> list[Pull]:
    """Return the 50 most recently updated closed pull requests, latest first, minus any from forks."""
    pulls = map(pull_from, _latest_update_first(islice(_closed_pulls(forge), 50)))
    return [pull for pull in pulls if not pull.from_fork]


def _latest_update_first(pulls: Iterable[Any]) -> list[Any]:
    """Sort the JSON of pull requests. Times are whole seconds, so the number settles a tie."""

    def position(json: object) -> tuple[float, int]:
        ticket = ticket_from(json)
        return ticket.updated.timestamp() if ticket.updated else 0, ticket.number or 0

    return sorted(pulls, key=position, reverse=True)


def _closed_pulls(forge: RestForge) -> Iterator[Any]:
    order = forge.profile.api.recently_updated_first
    return forge.api.pages(f"{forge.path}/pulls", {"state": "closed", **order})


def merged_pulls(forge: RestForge, since: datetime) -> Iterator[tuple[Ticket, str]]:
    """Yield each merged pull request that was updated after `since`, with its merge commit."""

    def is_recent(json: object) -> bool:
        updated = ticket_from(json).updated
        return updated is None or updated >= since

    for json in _latest_update_first(takewhile(is_recent, _closed_pulls(forge))):
        if json.get("merged_at"):
            yield ticket_from(json), str(json.get("merge_commit_sha"))


def latest_issues(forge: RestForge, most: int) -> list[Ticket]:
    """Return up to `most` of the newest issues, open or closed, without pull requests."""
    query = {"state": "all", **forge.profile.api.only_issues}
    tickets = map(ticket_from, islice(forge.api.pages(f"{forge.path}/issues", query), most))
    issues = (ticket for ticket in tickets if not ticket.is_pull)
    return sorted(issues, key=lambda issue: issue.number or 0, reverse=True)


def open_issues(forge: RestForge, label: str | None) -> list[Ticket]:
    """Return the open issues that have `label`, or all of them, oldest first and without pull requests."""
    query = {"state": "open", **forge.profile.api.only_issues}
    if label:
        # Gitea compares the name's letter case, and lists every issue if it knows no such label.
        names = {each.name for each in forge.labels() if normalize_label(each.name) == normalize_label(label)}
        if not names:
            return []
        if len(names) == 1 and "," not in label:  # a comma separates the names in this filter
            query["labels"] = names.pop()
    tickets = map(ticket_from, forge.api.pages(f"{forge.path}/issues", query))
    issues = (each for each in tickets if not each.is_pull and (not label or has_label(each.labels, label)))
    return sorted(issues, key=lambda issue: (issue.created.timestamp() if issue.created else 0, issue.number))


def open_alerts(forge: RestForge, most: int) -> list[dict[str, Any]]:
    """Return up to `most` open code scanning alerts. A workflow's token may not read Dependabot's alerts."""
    return list(islice(forge.api.pages(f"{forge.path}/code-scanning/alerts", {"state": "open"}), most))


def comment(forge: RestForge, number: int) -> Comment | None:
    """Return the comment whose id is `number`, or None if it does not exist."""
    json = forge.api.find(f"{forge.path}/issues/comments/{number}")
    return comment_from(json) if json else None


def react(forge: RestForge, place: Place, comment: int) -> None:
    """Add the "eyes" reaction to a comment. No forge's REST API has reactions for the body of a review."""
    if place == "review":
        return
    comments = forge.profile.api.line_comments_path if place == "line" else "issues/comments"
    path = f"{forge.path}/{comments}/{comment}/reactions"
    forge.api.send("POST", path, {"content": "eyes"}, repeatable=True)
