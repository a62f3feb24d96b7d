"""A commit taken apart: its tests, and its source."""

from dataclasses import dataclass

from lockstep_runtime.git import Git
from lockstep_runtime.handoff import Change, File
from lockstep_runtime.languages import INLINE_TEST_FILES, RUNNER_CONFIG, TEST_FILES, TEST_SUPPORT
from lockstep_runtime.plan import Project
from lockstep_runtime.rules.paths import is_test_side, matches
from lockstep_runtime.work.proof.sides import with_tests_of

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
    globs = (*project.test_files, *TEST_SUPPORT)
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


def with_real_tests(git: Git, commit: str, sides: Sides, change: Change, project: Project) -> Change:
    """The source side of a model's `change`, under the test side of the real `commit`."""
    files = {file.path: file for file in sides.tests}
    real = git.blobs(f"{commit}:{file.path}" for file in change)
    for file, content in zip(change, real, strict=True):
        is_test = file.path in files and not matches(INLINE_TEST_FILES, file.path)
        if not (is_test or is_test_side(project, file.path)):
            files[file.path] = File(
                file.path, file.mode, with_tests_of(file.path, file.content, content or b"")
            )
    return tuple(files.values())


def is_code(path: str) -> bool:
    return not matches(_NOT_CODE, path) and not matches(RUNNER_CONFIG, path)
