"""A pull request's diff, read for the lines that a review may comment on."""

import codecs
import re
from collections.abc import Iterator

_HUNK = re.compile(r"@@ -\d+(?:,(\d+))? \+(\d+)(?:,(\d+))? @@")


def _lines(diff: str) -> Iterator[tuple[str, str, int | None]]:
    """Each line with its file, and its number in the new file if it has one."""
    path, number, old_left, new_left = "", 0, 0, 0
    for line in diff.removesuffix("\n").split("\n"):
        # Hunks are counted out, since an added line can look like a header.
        if (old_left > 0 or new_left > 0) and not line.startswith("\\"):
            in_new = not line.startswith("-")
            yield line, path, number if in_new else None
            number += in_new
            new_left -= in_new
            old_left -= not line.startswith("+")
            continue
        if line.startswith("+++ "):
            path = _unquoted(line[4:].removesuffix("\t")).removeprefix("b/")
        elif hunk := _HUNK.match(line):
            old_left, number, new_left = (int(group or 1) for group in hunk.groups())
        yield line, path, None


def _unquoted(name: str) -> str:
    """Git writes an unusual name in quotes, with C escapes for its bytes."""
    if not name.startswith('"'):
        return name
    return codecs.decode(name[1:-1].encode(), "unicode_escape").encode("latin-1").decode(errors="replace")


def commentable_lines(diff: str) -> dict[str, set[int]]:
    lines: dict[str, set[int]] = {}
    for _, path, number in _lines(diff):
        if number is not None:
            lines.setdefault(path, set()).add(number)
    return lines


def numbered(diff: str) -> str:
    """The diff with each commentable line's number in the margin."""
    return "\n".join(f"{number or '':>5} {line}" for line, _, number in _lines(diff))
