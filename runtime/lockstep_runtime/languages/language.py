"""What a language is: all that `init`, the compiler and the jobs know of one toolchain."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, Protocol

from msgspec import field

from lockstep_runtime.formats import Frozen
from lockstep_runtime.languages.reports import SuiteReport, Test


class Clue(Frozen, frozen=True):
    """Something that `init` learns of a project."""

    name: str = ""
    spec: Mapping[str, Any] = field(default_factory=dict)  # replaces these keys
    note: str = ""


class Checkout(Protocol):
    """A project's folder, as `init` reads it."""

    @property
    def files(self) -> Sequence[str]: ...

    def text(self, name: str) -> str:
        """Empty if there is no such file."""

    def value(self, name: str, key: str) -> Any:
        """In a TOML or JSON file, by its dotted key. None if there is none."""


class Starter(Frozen, frozen=True):
    """What `init` writes for a project that has one of `marks`. Of several, the most `sources` win."""

    name: str
    marks: tuple[str, ...]
    sources: tuple[str, ...]
    spec: Mapping[str, Any]  # in a step, {dir} is the project's folder and a slash
    examine: Callable[[Checkout], Iterable[Clue]] = lambda checkout: ()  # applied in order
    reads: tuple[str, ...] = ()  # the names of the files whose text `examine` depends on most


class SuiteRun(Frozen, frozen=True):
    root: Path
    scratch: Path
    command: str
    env: Mapping[str, str]
    only: Sequence[str]  # from the runner's own `select`; empty for the whole suite


class Runner(Frozen, frozen=True):
    """A test runner that reports in a way of its own. One that writes JUnit XML needs none of this."""

    name: str
    read: Callable[[str], SuiteReport | None]  # None if it did not run
    file: str | None = None  # in the scratch folder, where it does not read the command's output
    env: Callable[[SuiteRun], dict[str, str]] = lambda run: {}
    # What picks these tests, and the test files and test names that a change writes. Empty runs all.
    select: Callable[[Sequence[Test], Sequence[str], Sequence[str]], list[str]] = lambda *_: []
    as_text: Callable[[str], str] = str  # the output, for a person or a model
    # Either of these keeps a test from being counted twice.
    own_junit: bytes | None = None  # marks a JUnit file to leave out
    yields_to_junit: bool = False
    last_resort: bool = False  # it is read only if nothing else reported
    has_syntax_error: Callable[[str, str], bool] = lambda unit, message: False


class InlineTests(Frozen, frozen=True):
    """Tests inside source files. Both stages may write those, and the proof guards the tests' lines."""

    files: tuple[str, ...]
    is_test: Callable[[list[str], int], bool]  # whether the function on this line is one
    spans: Callable[[str], list[tuple[int, int]]]  # where in a file's text its tests and their helpers are


class Installation(Frozen, frozen=True):
    """Where `setup` is about to run."""

    folder: Path  # private to this run, and outside the repository
    root: Path
    project: Path
    checkout: Path  # the job's own, of which `root` is a copy
    env: Mapping[str, str]
    run: Callable[[list[str]], tuple[int | None, str]]  # in `project`; gives the exit code and the output
    inherits: bool = True  # whether the project may use packages that the machine has already


class Environment(Protocol):
    """A private place for `setup` to install into."""

    @property
    def folder(self) -> Path: ...

    @property
    def readable(self) -> tuple[Path, ...]: ...

    def env(self, path: str) -> dict[str, str]:
        """For `setup` and for commands. `path` is their PATH so far."""

    def finish(self, tracked: list[str]) -> None:
        """Called after `setup`, with the repository's files."""

    def sandbox_env(self, env: Mapping[str, str]) -> dict[str, str]:
        """What commands need even where the spec's `env` has its own value."""


class Language(Frozen, frozen=True, kw_only=True):
    starter: Starter | None = None
    runner: Runner | None = None

    # These hold in every repository. Globs are those of .gitignore.
    test_files: tuple[str, ...] = ()
    test_support: tuple[str, ...] = ()  # what its runner loads around the tests, whatever `test-files` says
    inline_tests: InlineTests | None = None
    unit_suffixes: tuple[str, ...] = ()  # a test whose unit ends so is defined in that very file
    # They decide which tests run and what counts as passing, so they are neither tests nor source.
    runner_config: tuple[str, ...] = ()
    litter: tuple[str, ...] = ()  # what its tools leave behind
    # The job's variables, as patterns: for every command, for `setup` alone, and those that would aim
    # an install at a place outside the workspace.
    variables: str = ""
    setup_variables: str = ""
    withheld_variables: str = ""
    installations: tuple[str, ...] = ()  # a folder that holds one of these is a toolchain and nothing else
    # Folders of toolchains, and of version managers: each one's variable, and its usual place under ~.
    stores: Mapping[str, str] = field(default_factory=dict)
    managers: Mapping[str, str] = field(default_factory=dict)

    # The rest holds in a repository that has a file of such a name. It may start with `*`.
    marks: tuple[str, ...] = ()
    environment: Callable[[Installation], Environment] | None = None
    # Paths under the home folder, each with the other places where the job may keep it, in order.
    caches: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    settings: Mapping[str, tuple[str, ...]] = field(default_factory=dict)  # unless they hold a credential
    # For a cache that its tool locks: the globs of what is shared, so that the folders around stay writable.
    parts: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    env: Mapping[str, str] = field(default_factory=dict)  # in the sandbox; ~ is its home folder
    online_env: Mapping[str, str] = field(default_factory=dict)  # over those, for a `setup` in the sandbox
    # Build outputs of the base's test run, which every later run starts with: under ~, or under `dir`.
    warm: tuple[str, ...] = ()
