"""Renders a report as one CSV table, with a row for each total, error code, budget and proposal."""

import csv
import io
import re

from lockstep.reporting.aggregate import KINDS, Cause, Report, Totals
from lockstep.reporting.budgets import BudgetUse
from lockstep.reporting.display import budget_name, meaning, outlook
from lockstep_runtime.text.log import sanitize_line

_COLUMNS = (
    "by",
    "name",
    "mode",
    "runs",
    *KINDS,
    "spend_usd",
    "unmeasured_usd",
    "proposals",
    "merged",
    "usd_per_merged",
    "state",
    "summary",
    "url",
    "usd_per_proposal",
    "merge_rate",
    "open",
    "closed",
    "unknown",
    "proof",
    "limit_usd",
    "projected_usd",
    "highest_day_usd",
)


def as_csv(report: Report) -> bytes:
    """Return the report as CSV, with a byte-order mark so that spreadsheets recognise UTF-8."""
    out = io.StringIO()
    sheet = csv.DictWriter(out, _COLUMNS)
    sheet.writeheader()
    for mode, part in (("live", report.live), ("shadow", report.shadow)):
        groups = {
            "total": {"all": part.total},
            **part.breakdowns,
            "engine": part.engines,
            "model": part.models,
            "proof": part.proofs if part.total.proposals else {},
        }
        if not part.total.runs:
            continue
        for by, rows in (groups | {"week": part.weeks}).items():
            for name, totals in rows.items():
                url = report.links.get(name) if by == "repository" else None
                sheet.writerow({"by": by, "name": _text(name), "mode": mode, "url": url, **_figures(totals)})
        sheet.writerows({"by": "error code", "mode": mode, **_cause_cells(cause)} for cause in part.causes)
    sheet.writerows(map(_budget_cells, report.budgets))
    for proposal in report.proposals:
        name = (
            f"{proposal.repo or ''}#{proposal.pull_request}"
            if proposal.pull_request
            else f"{proposal.repo or ''} {proposal.branch}"
        )
        cells = {
            "name": _text(name),
            "state": proposal.state,
            "summary": _text(proposal.summary),
            "url": proposal.url,
            "proof": proposal.proof,
        }
        sheet.writerow({"by": "proposal", "mode": "live", **cells})
    return out.getvalue().encode("utf-8-sig")


def _figures(totals: Totals) -> dict[str, object]:
    named = (
        "runs",
        "spend_usd",
        "unmeasured_usd",
        "proposals",
        "usd_per_proposal",
        "usd_per_merged",
        "merge_rate",
    )
    states = {str(state): count for state, count in totals.states.items()}
    return {name: getattr(totals, name) for name in named} | totals.kinds | states


def _cause_cells(cause: Cause) -> dict[str, object]:
    kinds = {kind: sum(cause.endings.get(each, 0) for each in statuses) for kind, statuses in KINDS.items()}
    return {
        "name": _text(cause.code or "(no code)"),
        "runs": cause.runs,
        **kinds,
        "spend_usd": cause.spend_usd,
        "summary": _text(meaning(cause)),
    }


def _budget_cells(budget: BudgetUse) -> dict[str, object]:
    return {
        "by": "monthly budget" if budget.period == "month" else "daily budget",
        "name": _text(budget_name(budget)),
        "spend_usd": budget.spent_usd,
        "state": budget.outlook,
        "summary": outlook(budget),
        "limit_usd": budget.limit_usd,
        "projected_usd": budget.projected_usd,
        "highest_day_usd": budget.highest_day_usd,
    }


def _text(text: str) -> str:
    """Return `text` as a cell, quoted if a spreadsheet would read it as a formula, a number or a date."""
    line = sanitize_line(text).strip()
    return f"'{line}" if re.match(r"[=+@-]|[\d.,:/e%-]+$", line, re.IGNORECASE) else line
