"""Format a backtest's results for a terminal."""

import json
from collections.abc import Mapping
from itertools import zip_longest
from typing import Any

import click

from lockstep.backtest.cases import Case, Summary
from lockstep.reporting.display import clipped, coloured, duration, table, usd
from lockstep_runtime.errors import with_code
from lockstep_runtime.text.log import sanitize_line
from lockstep_runtime.text.truncate import join_names, pluralize

SUBJECT_WIDTH = 60
OUTPUT_LINES = 8


def heading(commit: str, subject: str) -> str:
    return f"{commit[:10]} {clipped(subject, SUBJECT_WIDTH)}"


def outcome(case: Case) -> str:
    """Return one line that says how a commit's run ended."""
    if case.status == "succeeded":
        verdict = {True: ", and resolved", False: ", but not resolved", None: ""}[case.resolved]
        return f"{_status(case)}, with {'no' if case.proof == 'none' else 'a ' + case.proof} proof{verdict}"
    return f"{with_code(_status(case), case.code)}: {clipped(case.reason.partition(chr(10))[0], 200)}"


def past_commands(past_keys: Mapping[str, Any]) -> list[str]:
    """Return the lines that say which commands a commit is about to be tried with."""
    values = (
        f"  {key}: {'none' if value is None else json.dumps(value, ensure_ascii=False, default=str)}"
        for key, value in past_keys.items()
    )
    return ["the repository had other commands then, which replace today's:", *map(sanitize_line, values)]


def past_commands_failed(reason: str) -> list[str]:
    """Return the lines that say why a commit is tried again with today's commands."""
    cause, _, detail = reason.partition("\n")
    output = (f"  | {line}" for line in detail.strip().splitlines()[-OUTPUT_LINES:])
    lines = [f"those commands do not work here: {cause}", *output, "trying today's commands"]
    return [sanitize_line(line) for line in lines]


def format_report(cases: list[Case], summary: Summary, live: bool) -> str:
    """Return the final report: a table of commits, notes on each, and the totals."""
    head = ["commit", "result", "proof", *(["resolved", "cost"] if live else []), "time", "subject"]
    rows = table(head, [_row(case, live) for case in cases], right=("cost", "time"))
    parts = [rows, *filter(None, map(_notes, cases)), _live_totals(summary) if live else _totals(summary)]
    return "\n\n".join("\n".join(lines) for lines in parts)


def _status(case: Case) -> str:
    if case.status == "skipped":
        return click.style("skipped", dim=True)
    return click.style("proposed", fg="green") if case.status == "succeeded" else coloured(case.status)


def _row(case: Case, live: bool) -> list[str]:
    judged = [{True: "yes", False: "no", None: "-"}[case.resolved], usd(case.cost_usd)] if live else []
    proof = "-" if case.proof == "none" else case.proof
    subject = clipped(case.subject, SUBJECT_WIDTH)
    return [case.commit[:10], _status(case), proof, *judged, duration(case.seconds), subject]


def _notes(case: Case) -> list[str]:
    cause, _, detail = case.reason.partition("\n")
    notes = [("skipped" if case.status == "skipped" else "cause", _coded(cause, case.code))]
    notes += [("|", line) for line in (detail or case.output).strip().splitlines()[-OUTPUT_LINES:]]
    notes += [
        ("fails", join_names(case.failing)),
        ("hint", case.mend),
        *(("doubt", _coded(*each)) for each in zip_longest(case.doubts, case.doubt_codes, fillvalue="")),
    ]
    if case.past_keys:
        notes.append(("spec", f"{', '.join(case.past_keys)}: as `init` would have written then"))
    if case.status != "skipped":
        notes += [("left out", why) for why in case.left_out[:5]]
    lines = [f"  {label:>8}  {sanitize_line(text)}" for label, text in notes if text.strip()]
    return [click.style(heading(case.commit, case.subject), bold=True), *lines] if lines else []


def _coded(text: str, code: str) -> str:
    return f"[{code}] {text}" if text and code else text


def _totals(summary: Summary) -> list[str]:
    if not summary.tried:
        return ["No commit could be judged.", *_skips(summary)]
    line = f"{summary.proposed} of {summary.tried} of your own fixes would have been proposed"
    drafts = summary.drafts
    return [
        f"{line}, {drafts} as {'a draft' if drafts == 1 else 'drafts'}." if drafts else f"{line}.",
        *_skips(summary),
    ]


def _live_totals(summary: Summary) -> list[str]:
    if not summary.judged:
        return [f"No commit could be judged. Spent: {usd(summary.cost_usd)}.", *_skips(summary)]
    each = f": {usd(summary.usd_per_resolved)} per resolved fix" if summary.resolved else ""
    return [
        f"{summary.resolved} of {summary.judged} resolved, for {usd(summary.cost_usd)}{each}.",
        f"{summary.strong_but_wrong} of {pluralize(summary.strong, 'strong proof')} "
        f"{'was' if summary.strong_but_wrong == 1 else 'were'} wrong.",
        *_skips(summary),
    ]


def _skips(summary: Summary) -> list[str]:
    return [f"Skipped, and not counted: {pluralize(summary.skipped, 'commit')}."] if summary.skipped else []
