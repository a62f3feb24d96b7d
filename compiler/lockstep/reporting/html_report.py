"""Renders a report as one self-contained HTML page."""

from datetime import date

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from lockstep.bundled import DATA
from lockstep.reporting import charts, display
from lockstep.reporting.aggregate import KINDS, Report, Section
from lockstep_runtime.text.log import sanitize_line
from lockstep_runtime.text.truncate import pluralize

RECENT = 8  # rows that a long table shows before it is unfolded


def as_html(report: Report, name: str, warnings: list[str]) -> str:
    """Return the report as HTML. `name` is the name of the repository or the organisation."""
    environment = Environment(
        loader=FileSystemLoader(DATA / "templates"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters.update(
        {
            "usd": display.usd,
            "moment": display.format_time,
            "counted": pluralize,
            "clipped": display.clipped,
            "tally": display.tally,
            "merged": display.merged,
            "merge_rate": display.merge_rate,
            "percent": display.percent,
            "budget_name": display.budget_name,
            "budget_spent": display.budget_spent,
            "outlook": display.outlook,
            "meaning": display.meaning,
            "remedy": display.remedy,
            "line": sanitize_line,
            "number": "{:,}".format,
        },
    )
    return environment.get_template("report.html.j2").render(
        report=report,
        name=name,
        warnings=warnings,
        kinds=KINDS,
        charts_of=_charts,
        monday=_monday,
        height=charts.HEIGHT,
        recent=RECENT,
    )


def _monday(week: str, with_year: bool = True) -> str:
    """Name an ISO week by its Monday, since few readers know the weeks' numbers."""
    day = date.fromisoformat(week)
    return f"{day.day} {day:%b} {day.year}" if with_year else f"{day.day} {day:%b}"


def _charts(section: Section) -> dict[str, charts.Chart]:
    weeks = section.weeks
    return {
        "endings": charts.weekly(weeks, lambda totals: totals.kinds, "{:,.0f}".format, smallest_step=1),
        "spend": charts.weekly(
            weeks, lambda totals: {"spent": totals.spend_usd}, display.usd, smallest_step=0.01
        ),
    }
