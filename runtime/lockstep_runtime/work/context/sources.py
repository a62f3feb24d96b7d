"""Fetches the items of `context` that come from the forge. An item that does not apply is an empty string."""

import math
import re
from collections import Counter
from collections.abc import Callable, Iterable
from functools import cache
from itertools import islice
from typing import Any

from lockstep_runtime import outputs
from lockstep_runtime.forge import activity, ci_logs
from lockstep_runtime.forge.interface import Comment, ForgeError, Ticket
from lockstep_runtime.forge.rest import RestForge
from lockstep_runtime.job.context import Job
from lockstep_runtime.rules.key_files import is_key_file
from lockstep_runtime.text.hidden_text import visible_text
from lockstep_runtime.text.truncate import cut
from lockstep_runtime.triggers import outsiders
from lockstep_runtime.triggers.approval import Approval, context_comments

SEARCHED_ISSUES = 1_000
SIMILAR_ISSUES = 10
WEIGHED_ISSUES = 50  # each new author among them costs a call to the forge
MAX_ALERTS = 100
MAX_QUOTED = 1_000
_OUR_FOOTER = re.compile(r"(?m)^<sub>lockstep .*</sub>$")


def forge_of(job: Job) -> RestForge:
    """Return the job's forge client, or raise ForgeError if the run is not connected to a forge."""
    if (forge := activity.remote_forge(job.forge)) is None:
        raise ForgeError(
            "this run is not connected to the forge; a token in LOCKSTEP_TOKEN connects it",
            code="forge-not-connected",
        )
    return forge


def ticket_filter(job: Job) -> Callable[[Ticket], bool]:
    """Return a predicate that says whether the model may see a ticket other than the run's own.

    Nobody approved the text of other tickets, so an outsider's text must not influence a commit.
    """
    can_write = cache(job.forge.can_write)
    return lambda ticket: not outputs.commits(job.plan) or ticket.by_bot or can_write(ticket.author)


def format_comments(comments: Iterable[Comment]) -> str:
    """Format comments with their authors, without hidden text or lockstep's footer."""
    return "\n\n".join(
        f"{each.author} wrote{f' on {each.place}' if each.place else ''}:\n"
        + _OUR_FOOTER.sub("", visible_text(each.body)).rstrip()
        + (f"\n{lines}" if (lines := commented_lines(each)) else "")
        for each in comments
    )


def commented_lines(comment: Comment) -> str:
    """Return the code that a review comment is on, which the checkout may no longer have."""
    if not (comment.path and comment.quoted) or is_key_file(comment.path):
        return ""
    return f"The comment is on this part of the diff:\n{cut(comment.quoted, MAX_QUOTED)}"


def format_labels(labels: Iterable[str]) -> str:
    """Format labels as " [bug] [docs]"."""
    return "".join(f" [{label}]" for label in labels)


def thread(job: Job, approval: Approval) -> str:
    """Return the ticket's comments that the prompt does not already show."""
    return _unshown(job, approval, job.forge.comments(approval.number)) if approval.number else ""


def reviews(job: Job, approval: Approval) -> str:
    """Return the pull request's review comments that the prompt does not already show."""
    return _unshown(job, approval, job.forge.review_comments(approval.pull.number)) if approval.pull else ""


def _unshown(job: Job, approval: Approval, comments: list[Comment]) -> str:
    """Format the comments that the model may see, except any that are already in the prompt."""
    shown = {(each.author, each.body) for each in (*approval.comments, job.event.comment) if each}
    return format_comments(
        each for each in context_comments(job, approval, comments) if (each.author, each.body) not in shown
    )


def ci_log(job: Job, approval: Approval) -> str:
    """Return the logs of the failed CI runs that this run is about."""
    failure = job.event.failure
    if failure and failure.log is not None:
        return ci_logs.trim_to_failed_steps(failure.log)
    if not (failure or approval.pull):
        return ""
    forge = forge_of(job)
    if not failure and outputs.commits(job.plan) and outsiders.has_outside_pull(job.forge, approval.base):
        return outsiders.WITHHELD_LOG
    runs = [failure.run] if failure and failure.run else ci_logs.failed_runs(forge, approval.base)[:3]
    return "\n\n".join(text for run in runs for text in ci_logs.failures(forge, run))


def similar_issues(job: Job, approval: Approval) -> str:
    """Return the issues that share the most words with the ticket. Rare words count most."""
    if approval.ticket is None:
        return ""
    others = [
        t for t in activity.latest_issues(forge_of(job), SEARCHED_ISSUES) if t.number != approval.number
    ]
    ticket_words = _words(approval.ticket)
    words_by_issue = {each: _words(each) for each in others}
    frequency = Counter(word for words in words_by_issue.values() for word in words)

    def likeness(other: Ticket) -> float:
        shared = sum(
            math.log(1 + len(others) / frequency[word]) for word in ticket_words & words_by_issue[other]
        )
        return shared / math.sqrt(10 + len(words_by_issue[other]))

    ranked = sorted(filter(likeness, others), key=likeness, reverse=True)[:WEIGHED_ISSUES]
    may_show = ticket_filter(job)
    nearest = islice(filter(may_show, ranked), SIMILAR_ISSUES)
    rows = (
        f"#{t.number} ({'open' if t.is_open else 'closed'}) {t.title}{format_labels(t.labels)}\n"
        + cut(visible_text(t.body), 1_200)
        for t in nearest
    )
    return "\n\n".join(rows) or "No other issue is like this one."


def _words(ticket: Ticket) -> set[str]:
    return set(re.findall(r"\w{3,}", f"{ticket.title} {ticket.body[:5_000]}".casefold()))


def alerts(job: Job, approval: Approval) -> str:
    """Return a description of each open code-scanning alert."""
    return "\n\n".join(map(_alert, activity.open_alerts(forge_of(job), MAX_ALERTS))) or "No alert is open."


def _alert(alert: dict[str, Any]) -> str:
    rule = alert.get("rule") or {}
    instance = alert.get("most_recent_instance") or {}
    location = instance.get("location") or {}
    severity = rule.get("security_severity_level") or rule.get("severity")
    return (
        f"Alert {alert.get('number')} ({severity}), {rule.get('id')}: {rule.get('description')}\n"
        f"{location.get('path')}:{location.get('start_line')}: {(instance.get('message') or {}).get('text')}"
    )
