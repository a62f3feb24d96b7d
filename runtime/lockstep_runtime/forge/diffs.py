"""Reads a diff in git's format: its files, and the lines that a review may comment on."""

import codecs
import re
from collections.abc import Iterator
from dataclasses import dataclass

_FILE = re.compile(r"(?m)^(?=diff --git )")
_CONTENT = re.compile(r"(?m)^(?:@@ |GIT binary patch)")
_EARLIER_PATH = re.compile(r'(?m)^(?:rename|copy) from "?(.*?)"?$')
_HUNK = re.compile(r"@@ -\d+(?:,(\d+))? \+(\d+)(?:,(\d+))? @@")


@dataclass(frozen=True)
class FileDiff:
    """One file's part of a diff. Its paths keep git's escapes for unusual characters."""

    path: str
    earlier_paths: tuple[str, ...]  # from which the file was renamed or copied
    header: str
    content: str  # the hunks or the binary patch, if there are any

    @property
    def text(self) -> str:
        return self.header + self.content


def read_files(diff: str) -> list[FileDiff]:
    """Split a diff into the parts for each file, in the diff's order."""
    files = []
    for part in filter(None, _FILE.split(diff)):
        path = re.split(r' "?b/', part.partition("\n")[0])[-1].rstrip('"')
        content = _CONTENT.search(part)
        header_end = content.start() if content else len(part)
        header = part[:header_end]
        files.append(FileDiff(path, tuple(_EARLIER_PATH.findall(header)), header, part[header_end:]))
    return files


def _lines(diff: str) -> Iterator[tuple[str, str, int | None]]:
    """Yield each line of the diff with its file's path and, if it has one, its number in the new file."""
    path = ""
    number = 0
    old_left = new_left = 0
    for line in diff.removesuffix("\n").split("\n"):
        # A hunk's end is found by counting its lines, since an added line can look like a header.
        if (old_left > 0 or new_left > 0) and not line.startswith("\\"):
            in_new = not line.startswith("-")
            yield line, path, number if in_new else None
            if in_new:
                number += 1
                new_left -= 1
            if not line.startswith("+"):
                old_left -= 1
            continue
        if line.startswith("+++ "):
            path = _unquoted(line[4:].removesuffix("\t")).removeprefix("b/")
        elif hunk := _HUNK.match(line):
            old_left, number, new_left = (int(group or 1) for group in hunk.groups())
        yield line, path, None


def _unquoted(name: str) -> str:
    """Decode a file name that git wrote in quotes, with C escapes for its unusual bytes."""
    if not name.startswith('"'):
        return name
    return codecs.decode(name[1:-1].encode(), "unicode_escape").encode("latin-1").decode(errors="replace")


def commentable_lines(diff: str) -> dict[str, set[int]]:
    """Return, for each file, the line numbers in its new version that the diff shows."""
    lines: dict[str, set[int]] = {}
    for _, path, number in _lines(diff):
        if number is not None:
            lines.setdefault(path, set()).add(number)
    return lines


def deleted_paths(diff: str) -> set[str]:
    """Return the paths of the files that the diff deletes."""
    paths = (file.path for file in read_files(diff) if "\ndeleted file mode " in file.header)
    return {_unquoted(f'"{path}"') if "\\" in path else path for path in paths}


def numbered(diff: str) -> str:
    """Return the diff with each commentable line's number in the margin."""
    return "\n".join(f"{number or '':>5} {line}" for line, _, number in _lines(diff))
