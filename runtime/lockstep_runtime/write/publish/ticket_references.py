"""Whether merging a proposal closes its ticket, or only refers to it."""

import re

from lockstep_runtime.handoff import HandOff
from lockstep_runtime.job.context import Job
from lockstep_runtime.rules.paths import matches
from lockstep_runtime.text.closing_words import CLOSING_WORD
from lockstep_runtime.triggers.approval import Approval

DOCUMENTATION = (
    *("*.md", "*.mdx", "*.rst", "*.adoc", "doc/", "docs/", "documentation/"),
    *("README*", "CHANGELOG*", "CONTRIBUTING*"),
)
# With one of these doubts, no test is known to tell the old source from the new.
_REFUTING_DOUBTS = {"reproducer-passes-without-fix", "reproducer-fails-alone", "reproducer-flaky"}


def closes_ticket(job: Job, handoff: HandOff) -> bool:
    """Whether the evidence is good enough for merging the proposal to close its ticket."""
    proof = handoff.proof
    if not job.plan.runs_tests:
        # Documentation cannot be tested. A label asks for the whole ticket, but a command may ask for less.
        is_documentation = all(matches(DOCUMENTATION, file.path) for file in handoff.change)
        return is_documentation and job.event.comment is None
    if proof.level != "weak":
        return proof.level == "strong"
    if not _REFUTING_DOUBTS.isdisjoint(proof.doubt_codes):
        return False
    return job.plan.writes_reproducer or bool(proof.red_to_green and not proof.tests_changed)


def references(job: Job, approval: Approval, handoff: HandOff) -> str:
    """Return the "Closes" or "Refs" sentences for the ticket and its earlier attempts."""
    if approval.number is None or approval.pull:
        return ""
    numbers = [*approval.chain, approval.number]
    if closes_ticket(job, handoff):
        return " ".join(f"Closes #{number}." for number in numbers)
    listed = ", ".join(f"#{number}" for number in numbers)
    return f"Refs {listed}. No test shows that this change resolves the ticket, so merging leaves it open."


def without_closing_word(title: str, ticket: int) -> str:
    """Replace a closing keyword before the ticket's reference with "Refs".

    A project's pattern for titles and commit subjects may say `Fixes #{ticket}`.
    """
    reference = rf"(?:[\w./-]*#|GH-|https?://\S*/issues/){ticket}\b"
    return re.sub(rf"{CLOSING_WORD}(?=[\s:]+{reference})", "Refs", title)
