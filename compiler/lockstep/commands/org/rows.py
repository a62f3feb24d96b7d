"""Print the result of an `org` command, with a row for each repository."""

from collections import Counter
from collections.abc import Sequence

import click

from lockstep.changes.text import tally as changes_tally
from lockstep.commands.common.output import say, say_json
from lockstep.org.members import Row
from lockstep.reporting.display import table, tally
from lockstep_runtime.errors import with_code
from lockstep_runtime.text.log import sanitize_line

OK_STATES = ("current", "exempt", "skipped", "unchanged", "ok", "running", "succeeded", "concluded")
POLICY_HELP = "The organisation's own copy of its policy: a file, or URL//path@ref."


def finish(rows: Sequence[Row], as_json: bool, ok: bool, **facts: object) -> None:
    """Print the rows as a table with totals, or as JSON together with `ok` and `facts`."""
    counts = dict(Counter(row.state for row in rows).most_common())
    if as_json:
        say_json({"ok": ok, **facts, "counts": counts, "repositories": rows})
        return
    show_versions = any(row.lockstep for row in rows)
    cells = [
        (
            sanitize_line(row.name),
            click.style(with_code(row.state, row.code), fg="green" if row.state in OK_STATES else "yellow"),
            *([sanitize_line(row.lockstep or "-")] if show_versions else []),
            sanitize_line(" ".join((_details(row), row.pull_request or ""))),
        )
        for row in rows
    ]
    head = ("repository", "state", "lockstep", "") if show_versions else ("repository", "state", "")
    say("\n".join([*table(head, cells), "", f"{tally(counts)}."]))


def _details(row: Row) -> str:
    sets = f"sets its own {', '.join(row.sets)}" if row.sets else ""
    return "; ".join(filter(None, (row.detail or changes_tally(row.changes), *row.notes, sets)))


def failed(rows: Sequence[Row]) -> bool:
    return any(row.state == "failed" for row in rows)
