"""A commit taken apart: its tests, and its source."""

import difflib
from dataclasses import dataclass

from lockstep_runtime.git import Git
from lockstep_runtime.handoff import Change, File
from lockstep_runtime.languages import INLINE_TESTS, RUNNER_CONFIG, TEST_FILES
from lockstep_runtime.languages.language import InlineTests
from lockstep_runtime.plan import Project
from lockstep_runtime.rules.paths import matches

# A commit that changes only these beside its tests fixes no code.
_NOT_CODE = (
    *("*.md", "*.rst", "*.adoc", "*.txt", "/doc/", "/docs/", ".*", "*.lock", "*-lock.*", "go.sum"),
    *("CHANGES", "CHANGELOG", "NEWS", "HISTORY", "AUTHORS", "CONTRIBUTORS", "LICENSE", "README"),
)


@dataclass(frozen=True)
class Sides:
    whole: Change
    tests: Change  # the commit's tests, on the parent's source
    changes_source: bool


def split(git: Git, parent: str, commit: str, project: Project) -> Sides:
    whole = git.change_between(parent, commit)
    globs = project.test_files
    if not any(matches(globs, file.path) for file in whole):
        globs += TEST_FILES  # tests that the spec overlooks have to show as a miss
    tests, changes_source = [], False
    for file, old in zip(whole, git.blobs(f"{parent}:{file.path}" for file in whole), strict=True):
        if matches(globs, file.path):
            tests.append(file)
            continue
        early = with_tests_of(file.path, old, file.content) if file.mode and old is not None else old
        if early and early != old:
            tests.append(File(file.path, file.mode, early))
            if early == file.content:
                continue
        changes_source |= is_code(file.path)
    return Sides(whole, tuple(tests), changes_source)


def is_code(path: str) -> bool:
    return not matches(_NOT_CODE, path) and not matches(RUNNER_CONFIG, path)


def with_tests_of(path: str, source: bytes, other: bytes) -> bytes:
    """`source`, with the tests that stand inside `other` in place of its own."""
    inline = next((each for each in INLINE_TESTS if matches(each.files, path)), None)
    if inline is None:
        return source
    (lines, own), (others, wanted) = _apart(inline, source), _apart(inline, other)
    if "".join(own.values()) == "".join(wanted.values()):
        return source
    blocks = difflib.SequenceMatcher(None, others, lines).get_matching_blocks()
    placed = [""] * (len(lines) + 1)
    for at, text in wanted.items():
        # After the nearest line above that both have. What is not nested can stand anywhere, so last.
        nearest = [(min(at, a + size), b - a) for a, b, size in blocks if size and a < at]
        end, shift = nearest[-1] if nearest else (0, 0)
        is_nested = text.lstrip("\r\n").startswith((" ", "\t"))
        placed[end + shift if is_nested or (end == at < len(others)) else -1] += text
    if lines and placed[-1] and not lines[-1].endswith("\n"):
        lines[-1] += "\n"
    joined = "".join(tests + line for tests, line in zip(placed, [*lines, ""], strict=True))
    return joined.encode(errors="surrogateescape")


def _apart(inline: InlineTests, content: bytes) -> tuple[list[str], dict[int, str]]:
    """The lines of source, and the tests by the number of such lines above them."""
    text, done = content.decode(errors="surrogateescape"), 0
    lines: list[str] = []
    tests: dict[int, str] = {}
    for start, end in inline.spans(text):
        lines += text[done:start].splitlines(keepends=True)
        tests[len(lines)], done = tests.get(len(lines), "") + text[start:end], end
    return lines + text[done:].splitlines(keepends=True), tests
