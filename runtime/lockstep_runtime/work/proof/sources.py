"""What a diff does to the text of tests. It names them and spares runs; the runs decide."""

import difflib
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from lockstep_runtime.git import Git
from lockstep_runtime.languages import INLINE_TEST_FILES, LANGUAGES, TEST_SUPPORT
from lockstep_runtime.languages.reports import Test
from lockstep_runtime.plan import Project
from lockstep_runtime.rules.paths import is_test_side, matches
from lockstep_runtime.work.proof.sides import inline_tests, with_tests_of

_DEFINITION = re.compile(
    r"\b(?:def|fn|func|fun|void)\s+(?:`([^`]+)`|(\w+))\s*[(<]|\b(?:test|it)(?:\.\w+)*\(\s*(['\"`])(.+?)\3"
)
_UNIT_SUFFIXES = tuple(suffix for each in LANGUAGES for suffix in each.unit_suffixes)
_CLOSING = ("}", ")", "]", "{")
# How a file acts on other files' tests just by being loaded: it patches, calls or hooks at its top level.
_REACHES_OUT = re.compile(
    r"(?m)^(?:[\w$]++[.\[][^=(\n]*+=|(?!(?:test|it|describe|import)\b)[\w$.]++\(|func (?:TestMain|init)\()"
    r"|autouse|pytest_plugins"
)
_IMPORT = re.compile(r"\s*(?:import|from|use)\s|.*=\s*require\(|\s*\"[\w./-]+\"\s*$")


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


def rewritten(tests: Iterable[Test], changed: list[FileEdit], project: Project) -> list[Test]:
    """The tests whose text the edits change, move away or delete."""
    paths: dict[str, list[str]] = defaultdict(list)
    for edit in _holding_tests(changed, project):
        new = _definitions(edit.path, edit.new)
        for name, bodies in _definitions(edit.path, edit.old).items():
            if any(body not in new.get(name, ()) for body in bodies):
                paths[name].append(edit.path)
    return [
        test
        for test in tests
        if test.name in paths and (test.unit in paths[test.name] or not test.unit.endswith(_UNIT_SUFFIXES))
    ]


def new_names(changed: list[FileEdit], project: Project) -> list[str]:
    """The names of the functions and tests that the edits add to test files."""
    return [
        name
        for edit in _holding_tests(changed, project)
        for name in _definitions(edit.path, edit.new).keys() - _definitions(edit.path, edit.old).keys()
    ]


def source_side(changed: list[FileEdit], project: Project) -> list[FileEdit]:
    """The edits without test files, and without the tests inside source files."""

    def source(path: str, text: str) -> str:
        return with_tests_of(path, text.encode(), b"").decode()

    stripped = (
        FileEdit(edit.path, source(edit.path, edit.old), source(edit.path, edit.new))
        for edit in changed
        if not is_test_side(project, edit.path)
    )
    return [edit for edit in stripped if edit.old.split() != edit.new.split()]


def only_adds_tests(changed: list[FileEdit]) -> bool:
    """Whether these edits of the test side are all new files of tests, which keep to themselves."""
    return all(
        not edit.old
        and _DEFINITION.search(edit.new)
        and not (matches(TEST_SUPPORT, edit.path) or _REACHES_OUT.search(edit.new))
        for edit in changed
    )


def only_corrects(changed: list[FileEdit]) -> bool:
    """Whether the edits of tests mend slips, add imports or add tests, and take nothing away."""
    for edit in changed:
        old, new = ([line for line in text.splitlines() if line.strip()] for text in (edit.old, edit.new))
        for kind, start, end, first, last in difflib.SequenceMatcher(None, old, new).get_opcodes():
            was = [line for line in old[start:end] if not _IMPORT.match(line)]
            now = [line for line in new[first:last] if not _IMPORT.match(line)]
            rest = now[len(was) :]
            is_mended = len(now) >= len(was) and all(map(_is_slip_mended, was, now))
            if kind != "equal" and not (is_mended and (not rest or _starts_a_test(rest))):
                return False
    return True


def _is_slip_mended(old: str, new: str) -> bool:
    """Names and values may differ, and nothing else."""
    value = r"""-?[\w.]+|"[^"]*"|'[^']*'"""
    return re.sub(value, "_", old).split() == re.sub(value, "_", new).split()


def _starts_a_test(lines: list[str]) -> bool:
    first = next((line for line in lines if not line.lstrip().startswith(("@", "#["))), "")
    return bool(_DEFINITION.search(first)) and not re.search(
        r"(?i)skip|xfail|ignore|disabled|autouse", "".join(lines)
    )


def _holding_tests(changed: list[FileEdit], project: Project) -> list[FileEdit]:
    return [edit for edit in changed if is_test_side(project, edit.path) or inline_tests(edit.path)]


def _definitions(path: str, text: str) -> dict[str, list[list[str]]]:
    """Each definition's lines, by name. It ends where the indentation comes back."""
    lines = [line.rstrip() for line in text.splitlines() if line.strip()]
    found, inline = defaultdict(list), inline_tests(path)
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
