"""Finds cases, and pairs each with its plan and its files. No case runs until all of them are valid."""

import functools
import posixpath
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path, PurePosixPath

import msgspec

from lockstep import build
from lockstep.bundled import DATA
from lockstep.diagnostics import Fault, Log, quoted, suggest
from lockstep.files import SPEC, Files, Folder, Revision, find_root, is_outside
from lockstep.scripted import cases
from lockstep.spec import strategy
from lockstep.spec.remote import GitFetcher
from lockstep.spec.sources import SourceAddress, Sources
from lockstep.spec.standalone import COMMAND_LINE, as_use, floor_only, standalone_plan
from lockstep.spec.yaml_reader import Node
from lockstep_runtime.git.repository import Git
from lockstep_runtime.plan import Plan, SandboxRules

STRATEGY_CASES_FOLDER = "cases"  # beside a strategy's file
REPO_CASES_FOLDER = "lockstep-cases"  # beside the spec


@dataclass(frozen=True)
class PreparedCase:
    """A case that is ready to run, with its plan and its repository's files."""

    name: str
    case: Node
    plan: Plan
    files: dict[str, bytes | None]
    shared: bool  # it came with a strategy from outside the repository


@dataclass(frozen=True)
class _Found:
    case: SourceAddress
    strategy: SourceAddress | None
    shared: bool


class CaseFinder:
    """Finds and loads the cases for `lockstep test`."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self._log = Log()
        self._fetch = GitFetcher()
        self._sources = Sources(Folder(root), self._fetch, self._log)

    def trials(self, arguments: Sequence[str]) -> tuple[list[PreparedCase], list[str]]:
        """Return the cases that `arguments` name, and the arguments that have no cases.

        With no arguments, it finds the cases of every entry in the spec and the repository's own cases.
        """
        found: dict[SourceAddress, _Found] = {}
        without_cases = []
        if not arguments:
            defaults = list(self._spec.plans)
            if self._cases_in(SourceAddress(REPO_CASES_FOLDER)):
                defaults.append(str(self._root / REPO_CASES_FOLDER))
            arguments = defaults
        for argument in arguments:
            with self._log.at(COMMAND_LINE):
                named = list(self._cases_named_by(argument))
                found |= {each.case: each for each in named}
                if not named:
                    without_cases.append(argument)
        trials = [trial for each in found.values() if (trial := self._trial(each))]
        self._log.raise_errors()
        return trials, without_cases

    @functools.cached_property
    def _spec(self) -> build.Resolution:
        return build.resolve(Folder(self._root), fetch=self._fetch)

    def _cases_named_by(self, argument: str) -> Iterator[_Found]:
        is_word = not any(mark in argument for mark in "/.:")
        entries = self._spec.plans if is_word and (self._root / SPEC).exists() else {}
        known = dict.fromkeys([*entries, *strategy.built_ins()])
        if is_word and argument not in known and not Path(argument).exists():
            raise Fault(
                f"{quoted(argument)} is not an entry, a built-in strategy or a path",
                suggest(argument, known),
                code="unknown-strategy",
            )
        if argument in entries:
            if used := self._spec.used.get(argument):
                yield from self._cases_of_strategy(used)
            own = self._cases_in(SourceAddress(REPO_CASES_FOLDER))
            yield from (_Found(case, None, False) for case in own if self._key(case, "strategy") == argument)
            return
        address = strategy.find(as_use(argument, self._root))
        folder = address.child("..")
        if self._read(address) is None and (loose := self._cases_in(folder)) and Path(argument).is_dir():
            yield from map(self._single_case, loose)
        elif self._read(address) is None:
            raise Fault(
                f"there is no strategy or case at {quoted(argument)}",
                "check the path",
                code="source-not-found",
            )
        elif posixpath.basename(folder.path) in (STRATEGY_CASES_FOLDER, REPO_CASES_FOLDER) or self._key(
            address, "expect"
        ):
            yield self._single_case(address)
        else:
            yield from self._cases_of_strategy(address)

    def _cases_of_strategy(self, used: SourceAddress) -> Iterator[_Found]:
        for case in self._cases_in(used.child(f"../{STRATEGY_CASES_FOLDER}")):
            yield _Found(case, used, bool(used.url) or is_outside(used.path))

    def _single_case(self, case: SourceAddress) -> _Found:
        """Find the strategy, if any, of a case that was named directly by its path."""
        used = case.child(f"../../{strategy.FILE}")
        if posixpath.basename(case.child("..").path) != STRATEGY_CASES_FOLDER or self._read(used) is None:
            return _Found(case, None, bool(case.url))
        return _Found(case, used, bool(used.url) or is_outside(used.path))

    def _locate(self, address: SourceAddress) -> tuple[Files, str]:
        """Return the repository that holds `address`, and its path there."""
        if address.built_in:
            return Folder(DATA / "specs"), address.path
        if address.url:
            pin = self._sources.old_pins.get(address.pin)
            return self._fetch(address.url, pin.commit if pin else address.ref), address.path
        if not is_outside(address.path):
            return Folder(self._root), address.path
        path = (self._root / address.path).resolve()
        root = find_root(path.parent)
        return Folder(root), path.relative_to(root).as_posix()

    def _read(self, address: SourceAddress) -> bytes | None:
        files, path = self._locate(address)
        return files.read(path)

    def _key(self, address: SourceAddress, key: str) -> object:
        node = cases.parse(str(address), self._read(address) or b"", self._log)
        return node.of(key) if node and isinstance(node.value, dict) else None

    def _cases_in(self, folder: SourceAddress) -> list[SourceAddress]:
        files, path = self._locate(folder)
        direct = (each for each in files.under(path) if (posixpath.dirname(each) or ".") == path)
        return [folder.child(posixpath.basename(each)) for each in direct if each.endswith((".yml", ".yaml"))]

    def _trial(self, found: _Found) -> PreparedCase | None:
        log = Log()  # a separate log, so that one case's errors do not hide another's
        trial = None
        with log.at(COMMAND_LINE):
            case = cases.load(str(found.case), self._read(found.case) or b"", log)
            if case and not log.incomplete and (plan := self._plan(found, case, log)):
                trial = PreparedCase(str(found.case), case, plan, self._files(found, case, log), found.shared)
        for diagnostic in log.diagnostics:
            self._log.add(diagnostic)
        return trial

    def _plan(self, found: _Found, case: Node, log: Log) -> Plan | None:
        name, commit = case.get("strategy"), case.get("commit")
        if found.shared and (node := name or commit):
            cause = "a shared strategy's case cannot use this repository's spec or commits"
            log.error(node.key, cause, "give it `entry` and `files`", code="case-not-portable")
            return None
        if name:
            if name.value not in self._spec.plans:
                cause = f"{SPEC} has no strategy {quoted(name.value)}"
                log.error(name.place, cause, suggest(name.value, self._spec.plans), code="unknown-strategy")
                return None
            plan = self._spec.plans[name.value].on_day(datetime.now(UTC).date())
            return plan if commit else _restricted(plan)
        if found.strategy is None:
            fix = (
                f"add `strategy: NAME` to test a strategy in {SPEC}, and `commit: HASH` to use your files; "
                f"or move the case into `{STRATEGY_CASES_FOLDER}/` beside a {strategy.FILE}"
            )
            log.error(case.place, "this case belongs to no strategy", fix, code="case-without-strategy")
            return None
        sources = Sources(Folder(self._root), self._fetch, log)
        node = sources.load("strategy", found.strategy, case.place)
        if node is None:
            return None
        used = strategy.Strategy(strategy.source_of(found.strategy), found.strategy, node)
        return standalone_plan(used, case.get("entry") or case.holding({}), floor_only(sources), sources)

    def _files(self, found: _Found, case: Node, log: Log) -> dict[str, bytes | None]:
        contents: dict[str, bytes | None] = {}
        if commit := case.get("commit"):
            with log.at(commit.place):
                git = Git.around(self._root)
                # `setup` runs on this commit outside the sandbox, so a merely fetched commit is refused.
                if git.text("rev-list", "-1", Revision(git, commit.value).commit, "--not", "HEAD"):
                    raise Fault(
                        "this commit is not in HEAD's history",
                        "record the case again",
                        code="commit-not-in-history",
                    )
        if folder := case.get("from"):
            with log.at(folder.place):
                files, path = self._locate(found.case)
                top = posixpath.normpath(posixpath.join(posixpath.dirname(path), folder.value))
                names = [] if is_outside(top) else files.under(top)
                kept = [name for name in names if not {".git", "__pycache__"} & set(name.split("/"))]
                contents = {posixpath.relpath(name, top): files.read(name) for name in kept}
                if not contents:
                    fix = "name a folder of the repository that holds the case, starting at the case"
                    raise Fault(
                        f"{quoted(folder.value)} holds no file that a case may use",
                        fix,
                        code="case-files-invalid",
                    )
        contents |= encoded(case.of("files", {}))
        for files_then in (contents, contents | encoded(case.of("change", {}))):
            paths = {path for path, content in files_then.items() if content is not None}
            for both in paths & {str(above) for path in paths for above in PurePosixPath(path).parents}:
                log.error(
                    case.place,
                    f"{quoted(both)} is both a file and a folder",
                    "rename one",
                    code="case-files-invalid",
                )
        return contents


def encoded(files: dict[str, str | None]) -> dict[str, bytes | None]:
    """Return `files` with each text encoded as UTF-8. None, which marks a deleted file, stays None."""
    return {path: None if text is None else text.encode() for path, text in files.items()}


def _restricted(plan: Plan) -> Plan:
    """Return the plan restricted for files that a case supplies.

    It has no `setup`, which would run outside the sandbox, and no extra access from inside the sandbox.
    It has no services either, since they belong to the repository's own files. Where there are services,
    `build` is what fills them, so it is left out with them.
    """
    top, *named = (
        msgspec.structs.replace(
            each, setup=None, setup_secrets=(), env={}, build=None if plan.services else each.build
        )
        for each in plan.all_projects
    )
    network = "loopback" if plan.sandbox.network == "host" else plan.sandbox.network
    return msgspec.structs.replace(
        plan, project=top, projects=tuple(named), services={}, sandbox=SandboxRules(network)
    )
