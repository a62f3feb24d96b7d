"""Formats records for the terminal: a single record in full, or many as a table."""

import shlex
from collections.abc import Iterator, Sequence

import click

from lockstep.reporting.display import clipped, coloured, duration, format_time, table, usd
from lockstep_runtime import answers
from lockstep_runtime.errors import is_code, with_code
from lockstep_runtime.record import Finding, Receipt, Record
from lockstep_runtime.text.log import sanitize_line
from lockstep_runtime.text.truncate import pluralize


def listing(records: Sequence[Record]) -> str:
    """Return a table with a line for each record."""
    has_inputs = any(record.inputs for record in records)
    inputs_head = ("inputs",) if has_inputs else ()
    head = ("run", "started (UTC)", "strategy", *inputs_head, "ticket", "status", "turns", "cost", "result")
    rows = [
        (
            sanitize_line(record.run),
            format_time(record.started),
            clipped(record.strategy, 30) + (" (shadow)" if record.mode == "shadow" else ""),
            *([_inputs(record)] if has_inputs else []),
            "-" if record.ticket is None else f"#{record.ticket}",
            coloured(record.status),
            str(record.turns),
            usd(record.own_usd),
            _outcome(record),
        )
        for record in records
    ]
    return "\n".join(table(head, rows, right=("turns", "cost")))


def _inputs(record: Record) -> str:
    return clipped(" ".join(f"{name}={value}" for name, value in record.inputs.items()), 40) or "-"


def audit_listing(runs: Sequence[tuple[str, Record]]) -> str:
    """Return a table of runs from several repositories, given as (repository, record) pairs."""
    head = (
        "started (UTC)",
        "repository",
        "run",
        "strategy",
        "ticket",
        "approved",
        "status",
        "cost",
        "result",
    )
    rows = [
        (
            format_time(record.started),
            *map(sanitize_line, (repository, record.run, record.strategy)),
            "-" if record.ticket is None else f"#{record.ticket}",
            sanitize_line(record.approved or "by nobody"),
            coloured(record.status),
            usd(record.own_usd),
            _outcome(record),
        )
        for repository, record in runs
    ]
    return "\n".join(table(head, rows, right=("cost",)))


def _outcome(record: Record) -> str:
    """Return a short description of what a run produced, or of why it produced nothing."""
    reason = f"[{record.code}] {record.reason}" if record.code else record.reason
    return clipped(_proposal(record) or reason or record.summary, 60)


def explain(record: Record, resumed_by: str | None = None) -> str:
    """Return one record in full. The text is coloured, and `output.say` strips the colours if needed."""
    title = click.style(f"Run {sanitize_line(record.run)}", bold=True)
    lines = [f"{title}: {with_code(coloured(record.status), record.code)}"]
    if record.reason and record.status != "concluded":  # a concluded run's reason repeats its summary
        lines += _paragraph(record.reason)
    lines += [
        "",
        *(f"  {name:<9} {sanitize_line(value)}" for name, value in _facts(record, resumed_by) if value),
    ]
    sections = {
        "Summary": _paragraph(record.summary),
        "Answer": [f"  {sanitize_line(line)}" for line in answers.as_lines(record.answer)],
        "Candidates": _paragraph(record.candidates.account if record.candidates else ""),
        "Receipts": _receipts(record.receipts),
        "Findings": [
            f"  {finding.severity:<7}  {sanitize_line(_finding(finding))}" for finding in record.findings
        ],
        "Question": _paragraph(record.question),
        "Next": [f"  {step}" for step in _next_steps(record, resumed_by)],
    }
    for title, body in sections.items():
        if body:
            lines += ["", click.style(title, bold=True), *body]
    return "\n".join(lines)


def _facts(record: Record, resumed_by: str | None) -> Iterator[tuple[str, str | None]]:
    tokens = record.tokens
    shadow = " (shadow: only the ledger was written)" if record.mode == "shadow" else ""
    yield "strategy", record.strategy + shadow
    yield "ticket", None if record.ticket is None else f"#{record.ticket}"
    yield "attempt", str(record.attempt or "")
    for name, value in record.inputs.items():
        yield "input", f"{name}={value}"
    yield "approved", record.approved or "by nobody"
    yield "started", f"{format_time(record.started)} UTC, took {duration(record.seconds)}"
    yield "resumes", record.resumes
    yield "resumed", resumed_by and f"as {resumed_by}"
    yield "head", record.head
    yield "plan", record.plan
    yield "policy", record.policy
    yield "model", record.model
    yield "engine", record.engine
    yield "sandbox", record.sandbox
    yield "spend", _spend(record)
    yield (
        "tokens",
        f"{tokens.input:,} input, {tokens.output:,} output, "
        f"{tokens.cache_read:,} cache read, {tokens.cache_write:,} cache write",
    )
    yield "proof", record.proof
    for doubt in record.doubts:
        yield "doubt", f"{doubt.text} [{doubt.code}]" if doubt.code else doubt.text
    yield "proposal", _proposal(record)
    yield "filed", ", ".join(f"#{number}" for number in record.filed)
    yield "log", record.url
    for code in dict.fromkeys([record.code, *(doubt.code for doubt in record.doubts)]):
        yield "help", f"lockstep explain {code}" if is_code(code) else None


def _spend(record: Record) -> str:
    text = f"{usd(record.cost_usd)} in {pluralize(record.turns, 'turn')}"
    if record.carried_usd:
        text += f", of which {usd(record.carried_usd)} before it was resumed"
    if record.unmeasured_usd:
        text += f", and up to {usd(record.unmeasured_usd)} assumed for calls whose bill never arrived"
    return text


def _proposal(record: Record) -> str | None:
    if record.branch and record.pull_request:
        return f"pull request #{record.pull_request} from {record.branch}"
    return record.branch and f"branch {record.branch}"


def _paragraph(text: str) -> list[str]:
    return [f"  {sanitize_line(line)}".rstrip() for line in text.strip().splitlines()]


def _receipts(receipts: Sequence[Receipt]) -> list[str]:
    rows = [
        (_check(r), sanitize_line(r.tree[:12]), _result(r), duration(r.seconds), sanitize_line(r.title))
        for r in receipts
    ]
    head = ("check", "tree", "result", "time", "command")
    return [f"  {line}" for line in table(head, rows, right=("time",))] if rows else []


def _check(receipt: Receipt) -> str:
    return f"{receipt.check} x{receipt.runs}" if receipt.runs > 1 else receipt.check


def _result(receipt: Receipt) -> str:
    if receipt.exit_code is None:
        return "cut short"
    counts = {"passed": receipt.passed, "failed": receipt.failed, "skipped": receipt.skipped}
    parts = [f"{number:,} {outcome}" for outcome, number in counts.items() if number]
    if receipt.score is not None:
        parts.append(f"score {receipt.score}")
    result = ", ".join([*parts, f"exit {receipt.exit_code}"])
    return f"{result} (by id)" if receipt.selected else result


def _finding(finding: Finding) -> str:
    times = f" ({finding.count:,} times)" if finding.count > 1 else ""
    where = f" in {finding.where}" if finding.where else ""
    text = f": {clipped(finding.text, 200)}" if finding.text else ""
    return f"{finding.id}{times}{where}{text}"


def _next_steps(record: Record, resumed_by: str | None) -> Iterator[str]:
    run = shlex.quote(sanitize_line(record.run))
    if record.branch or record.kept_change:
        yield f"see its diff: lockstep history --patch {run}"
    if record.status == "parked" and not resumed_by:
        yield f'answer it:    lockstep resume {run} --answer "..."'
