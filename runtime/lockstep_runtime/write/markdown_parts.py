"""Markdown fragments shared by pull requests, tickets, comments and step summaries."""

import re
from collections.abc import Iterable, Sequence

from lockstep_runtime.engines import DEFAULT_ENGINE
from lockstep_runtime.errors import is_code
from lockstep_runtime.forge import activity
from lockstep_runtime.job.context import Job
from lockstep_runtime.record import Finding, Record, Status
from lockstep_runtime.text.truncate import pluralize
from lockstep_runtime.triggers import BY_KIND
from lockstep_runtime.triggers.approval import OUR_MARKER
from lockstep_runtime.write import sanitize
from lockstep_runtime.write.bounds import REASON

SHOWN = 10
NOT_KEPT = "write.change_not_kept"
NO_TICKET = "write.no_ticket"
FROM_THE_ARTIFACT = (
    "To get its change, download the run's artifact `handoff` "
    "and run `lockstep recover handoff.json` in a clone."
)
SIGNATURE = f"{OUR_MARKER}run -->"

ENDINGS: dict[Status, str] = {
    "succeeded": "succeeded",
    "concluded": "concluded that nothing should change",
    "failed": "failed",
    "exhausted": "ran out of turns and did not finish",
    "over-budget": "ran out of budget and did not finish",
    "timed-out": "ran out of time and did not finish",
    "halted": "was halted",
    "parked": "is waiting for an answer",
    "blocked": "was blocked",
    "errored": "ended with an error",
}
_CREDITS = {trigger.way: trigger.credit for trigger in BY_KIND.values()}


def paragraphs(*parts: str | None) -> str:
    """Join the non-empty parts with blank lines."""
    return "\n\n".join(part for part in parts if part)


def bullets(items: Sequence[str], most: int = SHOWN) -> str:
    """Format the first `most` items as a bulleted list, with a count of the rest."""
    more = [f"and {len(items) - most:,} more"] if len(items) > most else []
    return "\n".join(f"- {item}" for item in [*items[:most], *more])


def sentence(text: str) -> str:
    """Sanitize a reason and end it with a full stop, so that it can follow a colon."""
    line = sanitize.line(text, 1_500)
    return line if line.endswith((".", "!", "?")) else f"{line}."


def report(job: Job, text: str, limit: int, suggests: bool = False) -> str:
    """Sanitize `text`, keeping its tables and its links into this repository.

    Use this only for a comment, ticket, review or release, none of which can become a commit message.
    """
    forge = activity.remote_forge(job.forge)
    return sanitize.prose(text, limit, sanitize.Report(forge.home if forge else None, suggests))


def document(text: str, limit: int) -> str:
    """Sanitize a text that a person reads before it is published, keeping its headings and all its links."""
    return sanitize.prose(text, limit, sanitize.Report(None, is_document=True))


def dollars(amount: float) -> str:
    return "under $0.01" if 0 < amount < 0.005 else f"${amount:,.2f}"


def outcome_text(record: Record) -> str:
    """Return a bold headline that says how the run ended, followed by the reason."""
    headline = f"**The `{record.strategy}` run {ENDINGS[record.status]}"
    # A concluded run's reason is its summary, which is shown in full after the headline.
    has_reason = record.reason and record.status != "concluded"
    if not has_reason:
        return f"{headline}.**"
    # The lines after the first are a command's output, whose end holds the error.
    cause, _, output = record.reason.strip().partition("\n")
    if output:
        text = f"{headline}:** {sanitize.line(cause, 1_500)}\n\n{sanitize.block(output, REASON)}"
    else:
        text = f"{headline}:** {sentence(cause)}"
    if record.code == "ticket-has-pull-request":  # sanitizing has disabled the link that the reader needs
        text = re.sub(r"(?<=pull request )\N{FULLWIDTH NUMBER SIGN}(?=[0-9]+ )", "#", text, count=1)
    return paragraphs(text, explain_hint(record.code))


def explain_hint(code: str) -> str | None:
    """Return a sentence that gives an error code and the command that explains it."""
    return (
        f"Error code `{code}`. To see what to do, run `lockstep explain {code}`." if is_code(code) else None
    )


def findings(given: Iterable[Finding]) -> list[str]:
    """Format each finding as one line of Markdown."""
    return [
        f"{sanitize.code(finding.id)}"
        + (f" in {sanitize.code(finding.where, 100)}" if finding.where else "")
        + (f": {sanitize.code(finding.text, 150)}" if finding.text else "")
        + (f" ({finding.count:,} times)" if finding.count > 1 else "")
        for finding in given
    ]


def approver(record: Record) -> str | None:
    """Return the phrase that credits whoever started the run, such as "approved by `alice`"."""
    if record.approved is None:
        return None
    way, _, user = record.approved.partition(":")
    return _CREDITS.get(way, "{}").format(sanitize.code(user))


def run_details(record: Record) -> str:
    """Return one line with the run's strategy, approver, cost and link."""
    minutes, seconds = divmod(round(record.seconds), 60)
    assumed = record.unmeasured_usd
    spent = [
        dollars(record.cost_usd) + (f" measured, up to {dollars(assumed)} assumed" if assumed else ""),
        pluralize(record.turns, "turn"),
        f"{minutes} min {seconds} s" if minutes else f"{seconds} s",
        sanitize.code(record.model)
        + (f" by {sanitize.code(record.engine)}" if record.engine != DEFAULT_ENGINE else ""),
    ]
    parts = [
        f"lockstep `{record.strategy}`" + (f", attempt {record.attempt}" if record.attempt else ""),
        approver(record),
        *(spent if record.turns or record.cost_usd else []),
        f"[run {record.run}]({record.url})" if record.url else f"run {record.run}",
    ]
    return " · ".join(part for part in parts if part)


def footer(record: Record) -> str:
    return f"<sub>{run_details(record)}</sub>\n\n{SIGNATURE}"


def kept_change(record: Record) -> str | None:
    """Return instructions for getting a change that was not proposed, or None if there is no such change."""
    if not record.kept_change:
        is_lost = not record.branch and any(finding.id == NOT_KEPT for finding in record.findings)
        return FROM_THE_ARTIFACT if is_lost else None
    return f"Its change was not proposed. To see it, run `lockstep history --patch {record.run}` in a clone."
