"""Diagnostics for their three readers: a person, a program and a forge's log."""

import re
import unicodedata
from collections.abc import Sequence

import click

from lockstep.diagnostics.found import Diagnostic, Place
from lockstep_runtime.text.log import inert_line

MOST_SHOWN = 50
_WINDOW = 100
_COLOURS = {"error": "red", "warning": "yellow", "note": "cyan"}


def spaced_line(text: str) -> str:
    """A line as inert as `inert_line` makes it, but with its spaces, which matter in YAML and in tables."""
    return "".join(part if part.startswith(" ") else inert_line(part) for part in re.split("( +)", text))


def excerpts(diagnostics: Sequence[Diagnostic], *, colour: bool = False) -> str:
    shown = [_excerpt(found, colour) for found in diagnostics[:MOST_SHOWN]]
    if len(diagnostics) > MOST_SHOWN:
        shown.append(f"and {len(diagnostics) - MOST_SHOWN} more")
    return "\n\n".join(shown)


def _excerpt(found: Diagnostic, colour: bool) -> str:
    def paint(text: str) -> str:
        return click.style(text, fg=_COLOURS[found.severity], bold=True) if colour else text

    number = str(found.place.line)
    gutter = " " * len(number)
    lines = [f"{inert_line(str(found.place))}: {paint(found.severity)}: {inert_line(found.cause)}"]
    if found.severity != "note" and found.place.source_line.strip():
        source, indent, carets = _underlined(found.place)
        lines += [spaced_line(f"  {number} | {source}"), f"  {gutter} | {' ' * indent}{paint('^' * carets)}"]
    if found.fix:
        lines.append(f"  {gutter} = {inert_line(found.fix)}")
    return "\n".join(lines)


def _underlined(place: Place) -> tuple[str, int, int]:
    """The part of the line around the place, and the cells before and under the place."""
    line, at = re.sub(r"[^\S ]", "·", place.source_line.replace("\t", "→")), place.column - 1
    before = line[:at] if at <= _WINDOW else "…" + line[at - _WINDOW // 2 : at]
    after = line[at:] if len(line) - at <= _WINDOW else line[at : at + _WINDOW] + "…"
    return before + after, _cells(before), max(1, _cells(after[: place.end - place.start]))


def _cells(text: str) -> int:
    return sum(1 + (unicodedata.east_asian_width(c) in "WF") for c in text if not unicodedata.combining(c))


def as_data(found: Diagnostic) -> dict[str, object]:
    where = {"file": found.place.file, "line": found.place.line, "column": found.place.column}
    return {"severity": found.severity, **where, "cause": found.cause, "fix": found.fix}


def annotation(found: Diagnostic) -> str:
    """The log command that pins a diagnostic to its line in a pull request."""

    def escaped(text: str) -> str:
        return inert_line(text).replace("%", "%25")

    place = found.place
    file = escaped(place.file).replace(":", "%3A").replace(",", "%2C")
    level = "notice" if found.severity == "note" else found.severity
    message = "%0A".join(escaped(part) for part in (found.cause, found.fix) if part)
    return f"::{level} file={file},line={place.line},col={place.column}::{message}"
