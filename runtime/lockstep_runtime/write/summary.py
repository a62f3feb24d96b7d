"""The write job's step summary."""

from lockstep_runtime import answers
from lockstep_runtime.record import Record
from lockstep_runtime.text.limits import SUMMARY
from lockstep_runtime.write import markdown_parts, sanitize


def step_summary(record: Record) -> str:
    """Return the Markdown that the forge shows on the write job's page."""
    written = []
    if record.pull_request:
        written.append(f"Pull request #{record.pull_request}")
    if record.branch:
        written.append(f"Branch {sanitize.code(record.branch)}")
    written.extend(f"Ticket #{number}" for number in record.filed)
    if record.proof != "none":
        written.append(f"Proof: {record.proof}")
    unmeasured = (
        f"Up to {markdown_parts.dollars(record.unmeasured_usd)} more may have been spent, and is counted."
    )
    had_no_ticket = any(finding.id == markdown_parts.NO_TICKET for finding in record.findings)
    text = markdown_parts.paragraphs(
        f"## lockstep {record.strategy}: {record.status}",
        None if record.status == "succeeded" else markdown_parts.outcome_text(record),
        "Shadow mode: nothing but the ledger was written." if record.mode == "shadow" else None,
        "This run had no ticket to post on, so its answer is shown here." if had_no_ticket else None,
        sanitize.prose(record.summary, SUMMARY),
        sanitize.block("\n".join(answers.as_lines(record.answer)), SUMMARY) if record.answer else None,
        markdown_parts.bullets(written),
        markdown_parts.kept_change(record),
        unmeasured if record.unmeasured_usd else None,
        "### Findings" if record.findings else None,
        markdown_parts.bullets(markdown_parts.findings(record.findings), 60),
        markdown_parts.run_details(record),
    )
    return f"{text}\n"
