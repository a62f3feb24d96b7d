"""A report as one CSV table: a row for each sum, and for each proposal."""

import csv
import io
import re

from lockstep.reporting.sums import KINDS, Report, Totals
from lockstep_runtime.text.log import inert_line

_COLUMNS = (
    *("by", "name", "mode", "runs", *KINDS, "spend_usd", "unmeasured_usd", "proposals", "merged"),
    *("usd_per_merged", "state", "summary", "url"),
)


def as_csv(report: Report) -> bytes:
    """With a byte-order mark, by which a spreadsheet knows UTF-8."""
    out = io.StringIO()
    sheet = csv.DictWriter(out, _COLUMNS)
    sheet.writeheader()
    for mode, part in (("live", report.live), ("shadow", report.shadow)):
        groups = {
            "total": {"all": part.total},
            **part.breakdowns,
            "engine": part.engines,
            "model": part.models,
        }
        for by, rows in (groups | {"week": part.weeks}).items() if part.total.runs else ():
            for name, totals in rows.items():
                url = report.links.get(name) if by == "repository" else None
                sheet.writerow({"by": by, "name": _text(name), "mode": mode, "url": url, **_figures(totals)})
    for each in report.proposals:
        name = (
            f"{each.repo or ''}#{each.pull_request}"
            if each.pull_request
            else f"{each.repo or ''} {each.branch}"
        )
        said = {"name": _text(name), "state": each.state, "summary": _text(each.summary), "url": each.url}
        sheet.writerow({"by": "proposal", "mode": "live", **said})
    return out.getvalue().encode("utf-8-sig")


def _figures(totals: Totals) -> dict[str, object]:
    named = ("runs", "spend_usd", "unmeasured_usd", "proposals", "usd_per_merged")
    return (
        {name: getattr(totals, name) for name in named} | totals.kinds | {"merged": totals.states["merged"]}
    )


def _text(text: str) -> str:
    """A spreadsheet would take these for a formula, a number or a date."""
    line = inert_line(text).strip()
    return f"'{line}" if re.match(r"[=+@-]|[\d.,:/e%-]+$", line, re.IGNORECASE) else line
