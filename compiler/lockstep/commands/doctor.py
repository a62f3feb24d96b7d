"""`lockstep doctor`."""

import os
import sys
import textwrap
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import groupby
from operator import attrgetter
from pathlib import Path

import click

from lockstep.commands.common.output import json_option, say, say_json
from lockstep.commands.common.running import show_note
from lockstep.diagnostics.excerpts import spaced_line
from lockstep.doctor.checks import examine
from lockstep.doctor.findings import Diagnosis
from lockstep_runtime.errors import with_code
from lockstep_runtime.git.repository import Git
from lockstep_runtime.text.log import sanitize_line

_COLOURS = {"problem": "red", "warning": "yellow", "unknown": "cyan", "ok": "green"}
_INDENT = " " * 9


@click.command("doctor")
@click.option("--fix", is_flag=True, help="Create the missing labels. Nothing else is changed.")
@click.option("--no-suite", is_flag=True, help="Do not run `setup` and the test suite.")
@click.option(
    "--smoke",
    is_flag=True,
    help="Also start a real run on the forge, which calls no model, and close what it opens.",
)
@click.option(
    "--call-model",
    is_flag=True,
    help="Make one small, paid call with a tool to each model. The most that it can cost is shown first.",
)
@json_option
def command(fix: bool, no_suite: bool, smoke: bool, call_model: bool, as_json: bool) -> None:
    """Find what would waste a paid run, and exit 1 on a problem.

    The forge is read with the token in LOCKSTEP_TOKEN or the forge's usual variable. Without one, what is
    set there is unknown. `setup` and the suite run on a copy of HEAD, as in a run, with no model.
    """
    examined = examine(
        Git.around(Path.cwd()),
        os.environ,
        fix=fix,
        suite=not no_suite,
        note=show_note,
        smoke=smoke,
        call_model=call_model,
    )
    findings = list(examined if as_json else _print_each(examined))
    counts = Counter[str](found.status for found in findings)
    if as_json:
        say_json({"ok": not counts["problem"], "findings": findings})
    else:
        plural = {status: "" if counts[status] == 1 else "s" for status in ("problem", "warning")}
        say("\n" + ", ".join(f"{counts[status]} {status}{plural.get(status, '')}" for status in _COLOURS))
    sys.exit(1 if counts["problem"] else 0)


def _print_each(findings: Iterable[Diagnosis]) -> Iterator[Diagnosis]:
    """Print and yield each finding as it arrives.

    A shared cause, such as a missing token, is printed once.
    """
    for _, alike in groupby(findings, attrgetter("status", "message", "mend", "detail")):
        checks: list[str] = []
        for found in alike:
            if not checks:
                _show(found)
            checks.append(found.check)
            yield found
        if others := ", ".join(checks[1:]):
            for line in textwrap.wrap(f"the same for: {others}", 70, break_on_hyphens=False):
                say(_INDENT + line)


def _show(found: Diagnosis) -> None:
    status = click.style(f"{found.status:<8}", fg=_COLOURS[found.status], bold=True)
    say(f"{status} {sanitize_line(f'{with_code(found.check, found.code)}: {found.message}')}")
    for line in found.detail.splitlines():
        say(f"{_INDENT}| {spaced_line(line)}".rstrip())
    if found.mend:
        say(f"{_INDENT}= {sanitize_line(found.mend)}")
