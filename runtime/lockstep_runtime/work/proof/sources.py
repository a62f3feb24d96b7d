"""What a diff does to the text of tests, in any of the usual languages."""

import difflib
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from lockstep_runtime.git import Git
from lockstep_runtime.languages import INLINE_TEST_FILES, INLINE_TESTS, LANGUAGES
from lockstep_runtime.languages.language import InlineTests
from lockstep_runtime.languages.reports import Test
from lockstep_runtime.rules.paths import matches

_DEFINITION = re.compile(
    r"\b(?:def|fn|func|fun|void)\s+(?:`([^`]+)`|(\w+))\s*[(<]|\b(?:test|it)(?:\.\w+)*\(\s*(['\"`])(.+?)\3"
)
_UNIT_SUFFIXES = tuple(suffix for each in LANGUAGES for suffix in each.unit_suffixes)
_CLOSING = ("}", ")", "]", "{")


@dataclass(frozen=True)
class FileEdit:
    path: str
    old: str
    new: str


def edits(git: Git, old_tree: str, new_tree: str) -> list[FileEdit]:
    change = git.change_between(old_tree, new_tree)
    before = git.blobs(f"{old_tree}:{file.path}" for file in change)
    return [
        FileEdit(file.path, (old or b"").decode(errors="replace"), file.content.decode(errors="replace"))
        for file, old in zip(change, before, strict=True)
    ]


@dataclass(frozen=True)
class Rewritten:
    test: Test
    only_grew: bool  # every line that it had is still there


def rewritten(tests: Iterable[Test], changed: list[FileEdit], test_files: tuple[str, ...]) -> list[Rewritten]:
    """The tests whose text the edits change, move away or delete."""
    by_name: dict[str, list[tuple[str, bool]]] = defaultdict(list)
    for edit in changed:
        if matches((*test_files, *INLINE_TEST_FILES), edit.path):
            new = _definitions(edit.path, edit.new)
            for name, bodies in _definitions(edit.path, edit.old).items():
                for body in (body for body in bodies if body not in new.get(name, ())):
                    by_name[name].append((edit.path, any(_holds(each, body) for each in new.get(name, ()))))
    found = []
    for test in tests:
        in_own_file = test.unit.endswith(_UNIT_SUFFIXES)
        grew = [grew for path, grew in by_name.get(test.name, ()) if path == test.unit or not in_own_file]
        if grew:
            found.append(Rewritten(test, all(grew)))
    return found


def new_names(changed: list[FileEdit], test_files: tuple[str, ...]) -> list[str]:
    """The names of the functions and tests that the edits add to test files."""
    return [
        name
        for edit in changed
        if matches((*test_files, *INLINE_TEST_FILES), edit.path)
        for name in _definitions(edit.path, edit.new).keys() - _definitions(edit.path, edit.old).keys()
    ]


def changes_source(edit: FileEdit, test_files: tuple[str, ...]) -> bool:
    if matches(test_files, edit.path):
        return False
    inline = _inline_tests(edit.path)
    return inline is None or inline.source_in(edit.old) != inline.source_in(edit.new)


def _inline_tests(path: str) -> InlineTests | None:
    return next((each for each in INLINE_TESTS if matches(each.files, path)), None)


def _holds(longer: list[str], shorter: list[str]) -> bool:
    rest = iter(longer)
    return all(line in rest for line in shorter)


def _definitions(path: str, text: str) -> dict[str, list[list[str]]]:
    """Each definition's lines, by name. It ends where the indentation comes back."""
    lines = [line.rstrip() for line in text.splitlines() if line.strip()]
    found, inline = defaultdict(list), _inline_tests(path)
    for start, line in enumerate(lines):
        if not (match := _DEFINITION.search(line[:1000])):
            continue
        if inline and not inline.is_test(lines, start):
            continue  # source, which may share its test's name
        depth, end = _depth(line), start + 1
        while end < len(lines) and (
            _depth(lines[end]) > depth
            or (_depth(lines[end]) == depth and lines[end][depth:].startswith(_CLOSING))
        ):
            end += 1
        found[match[1] or match[2] or match[4]].append(lines[start:end])
    return found


def _depth(line: str) -> int:
    return len(line) - len(line.lstrip())


def altered_hunks(test_stage: list[FileEdit], later: list[FileEdit]) -> list[str]:
    """The source files in which later edits alter what the test stage wrote there."""
    now = {edit.path: edit.new for edit in later}
    return [
        edit.path
        for edit in test_stage
        if matches(INLINE_TEST_FILES, edit.path) and edit.path in now
        if any(now[edit.path].count(hunk) < edit.new.count(hunk) for hunk in _hunks(edit))
    ]


def _hunks(edit: FileEdit) -> Iterator[str]:
    old, new = edit.old.splitlines(keepends=True), edit.new.splitlines(keepends=True)
    for kind, _, _, start, end in difflib.SequenceMatcher(None, old, new).get_opcodes():
        if kind == "delete":  # what stands for it is that its two neighbours touch
            start, end = max(start - 1, 0), end + 1
        # Where a hunk starts among closing braces is the diff's guess, so those do not count.
        if kind != "equal" and (hunk := "".join(new[start:end]).strip("} \t\r\n")):
            yield hunk
