"""Differences for a terminal and as Markdown. Keys and values are users' text, and stay text."""

import difflib
import json
from collections import Counter
from collections.abc import Callable, Sequence

import click

from lockstep.changes.compare import DIRECTIONS, Difference
from lockstep_runtime.text.log import inert_line
from lockstep_runtime.write import inert

NOTHING = "Nothing changes in what the strategies may do."
MAX_MARKDOWN = 60_000  # a pull request's body holds 65,536 characters
_SHORT = 80
_COLOURS = {"looser": "red", "tighter": "green", "changed": "yellow"}


def tally(found: Sequence[Difference]) -> str:
    counts = Counter(each.direction for each in found)
    return ", ".join(f"{counts[direction]} {direction}" for direction in DIRECTIONS if counts[direction])


def as_text(found: Sequence[Difference]) -> str:
    lines = []
    for each in found:
        said, details = _described(each, inert_line)
        direction = click.style(f"{each.direction:7}", fg=_COLOURS[each.direction])
        lines.append(f"{direction}  {inert_line(f'{_subject(each)} {said}')}")
        lines += [f"{'':11}{inert_line(line)}" for line in details]
    return "\n".join([*lines, "", f"{tally(found)}."]) if found else NOTHING


def as_markdown(found: Sequence[Difference], notes: Sequence[str] = ()) -> str:
    parts = [f"**{tally(found)}.**" if found else NOTHING, *(f"\n> {inert.line(note)}" for note in notes), ""]
    room = MAX_MARKDOWN
    for shown, each in enumerate(found):
        said, details = _described(each, lambda text: inert.code(text, 1000))
        direction = "**looser**" if each.direction == "looser" else each.direction
        part = f"- {direction}: {inert.code(_subject(each))} {said}"
        if details:
            part += "\n\n" + inert.block("\n".join(details), 4000, "diff") + "\n"
        if (room := room - len(part) - 1) < 0:
            parts.append(f"- … and {tally(found[shown:])} more, which `lockstep diff` lists")
            break
        parts.append(part)
    return "\n".join(parts).strip()


def _subject(each: Difference) -> str:
    return f"{each.strategy}: {each.key}" if each.strategy else each.key


def _described(each: Difference, quote: Callable[[str], str]) -> tuple[str, list[str]]:
    """A phrase, and the lines of a diff where the values are too long for one."""
    old, new = each.old, each.new
    if all(
        isinstance(side, tuple | list) and not any(isinstance(x, dict) for x in side) for side in (old, new)
    ):
        moves = {"adds": [x for x in new if x not in old], "drops": [x for x in old if x not in new]}
        phrases = [f"{verb} {quote(', '.join(map(str, items)))}" for verb, items in moves.items() if items]
        return "; ".join(phrases) or "is reordered", []
    before, after = _shown(old), _shown(new)
    if all(len(side) <= _SHORT and "\n" not in side for side in (before, after)):
        return f"{quote(before or '(none)')} → {quote(after or '(none)')}", []
    lines = list(difflib.unified_diff(before.splitlines(), after.splitlines(), n=1, lineterm=""))[2:]
    verb = "is edited" if before and after else "is added" if after else "is removed"
    return verb, [line for line in lines if not line.startswith("@@")]


def _shown(value: object) -> str:
    if isinstance(value, str):
        return value
    if value in (None, (), {}):
        return ""
    line = json.dumps(value, ensure_ascii=False).removesuffix(".0")
    return line if len(line) <= _SHORT else json.dumps(value, ensure_ascii=False, indent=0)
