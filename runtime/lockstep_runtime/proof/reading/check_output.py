"""Find what a linter reports on a change and did not report on the base, from its two outputs.

Linters share no format, but nearly all of them name a file for each finding. Two findings are the same if
they have the same file and the same words. Numbers are ignored, because an edit moves the lines below it.
"""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from posixpath import basename

_WORD = re.compile(r"[\w@+$.\[\]-]*\w")
# What follows a file's name in `a.py:3`, `a.ts(3,5)`, `A.java:[3,5]` and `"a.py", line 3`.
_LINE_NUMBER = re.compile(r':\[? ?\d|\(\d|"?,? line \d')
# ESLint prints a file's name once, and then a row such as `  3:5  error …` for each finding.
_ROW_UNDER_FILE = re.compile(r"\s+(?:L?\d+:\d+|line \d+)\b")
# rustc, ruff and ty print the message first, and its place on the next line.
_PLACE_UNDER_MESSAGE = re.compile(r"\s*(?:-->|[╭,][─-]\[)")
# A quoted line of source, such as ` 12 | import os`, changes whenever its neighbours are edited.
_QUOTED_SOURCE = re.compile(r"\s*>?\s*\d*\s*[|│]")
_NUMBER = re.compile(r"\b\d[\d.,]*(?:[mµn]?s)?\b")


@dataclass(frozen=True)
class _Finding:
    text: str
    file: str  # its name, without the folder

    @property
    def identity(self) -> str:
        return _NUMBER.sub("0", self.text)

    @property
    def message(self) -> str:
        """The identity without the file's path. It is empty for a row in a formatter's list of files."""
        return _NUMBER.sub("0", re.sub(rf"[^\s=]*{re.escape(self.file)}", "", self.text))


def new_findings(before: str, after: str, paths: Collection[str], changed: Collection[str]) -> list[str]:
    """Return the findings in the output `after` that the output `before` lacks, or has fewer times.

    `paths` are the base's files, and `changed` are the files that the change touches. Findings on those
    come first.
    """
    # A tool may print a path from the root, from its project's folder, or in full.
    changed_names = set(map(basename, changed))
    names = changed_names.union(map(basename, paths))
    old = list(_findings(before, names, changed_names))
    new, unmatched = _compare(old, _findings(after, names, changed_names))
    # A renamed file takes its findings with it, and so does code that moves to a new file.
    gone: Counter[str] = Counter()
    for finding in set(old):
        if finding.file in changed_names and finding.message:
            gone[finding.message] += unmatched.pop(finding.identity, 0)
    added_names = set(map(basename, set(changed).difference(paths)))
    worse = list(_without_moved(new, gone, added_names))
    return [finding.text for finding in sorted(worse, key=lambda finding: finding.file not in changed_names)]


def _compare(old: list[_Finding], current: Iterable[_Finding]) -> tuple[list[_Finding], Counter[str]]:
    """Return the `current` findings that match no old one, and the identities of the unmatched old ones."""
    unmoved = Counter(finding.text for finding in old)
    unmatched = Counter(finding.identity for finding in old)
    # Findings that have not moved are matched first, so that the one that is named is the one that is new.
    others = []
    for finding in current:
        if unmoved[finding.text]:
            unmoved[finding.text] -= 1
            unmatched[finding.identity] -= 1
        else:
            others.append(finding)
    new = []
    for finding in others:
        if unmatched[finding.identity]:
            unmatched[finding.identity] -= 1
        else:
            new.append(finding)
    return new, unmatched


def _without_moved(new: list[_Finding], gone: Counter[str], added_names: set[str]) -> Iterator[_Finding]:
    """Yield the `new` findings, apart from those in an added file whose message is `gone` from another."""
    for finding in new:
        if finding.file in added_names and gone[finding.message] > 0:
            gone[finding.message] -= 1
        else:
            yield finding


def _findings(output: str, names: Collection[str], changed_names: Collection[str]) -> Iterator[_Finding]:
    """Yield each line that gives a place in a file, or that names a changed file as a formatter would."""
    file = ""
    previous = ""
    lines = output.splitlines()
    for line, following in zip(lines, [*lines[1:], ""], strict=False):
        text = " ".join(line.split())
        if file and _ROW_UNDER_FILE.match(line):
            yield _Finding(f"{file} {text}", file)
        elif not _QUOTED_SOURCE.match(line) and (named := _file_in(line, names)):
            file, has_line_number = named
            if _PLACE_UNDER_MESSAGE.match(line):
                text = f"{previous} {text}"
            is_heading = _ROW_UNDER_FILE.match(following)
            if has_line_number or (file in changed_names and not is_heading):
                yield _Finding(text, file)
        previous = text


def _file_in(line: str, names: Collection[str]) -> tuple[str, bool] | None:
    """Return the name of the file that a line is about, and whether a line number follows it.

    A folder or a plain word can have a file's name too, as `test` does beside `script/test`.
    """
    found = [
        (name, bool(_LINE_NUMBER.match(line, word.end())))
        for word in _WORD.finditer(line)
        for name in (word[0], word[0].removeprefix("["))  # the bracket may be the name's own, or the tool's
        if name in names and not line.startswith("/", word.end())
    ]
    return next((each for each in found if each[1]), found[0] if found else None)
