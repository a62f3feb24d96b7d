"""Add ready-made entries from the gallery to a spec. The spec is edited as text, which keeps its comments."""

import re
import textwrap
from dataclasses import dataclass
from pathlib import Path

from lockstep import build
from lockstep.bundled import DATA
from lockstep.diagnostics import Diagnostic, Log, SpecError, quoted, suggest
from lockstep.files import SPEC, Folder
from lockstep.local import generated
from lockstep.spec import grammar, strategy
from lockstep.spec.remote import GitFetcher
from lockstep.spec.resolve import named_forge
from lockstep.spec.sources import Sources
from lockstep_runtime.errors import BadInput

FOLDER = DATA / "specs/examples"
# Matches the `strategies` key and its block, up to the last indented line.
_STRATEGIES = re.compile(
    r"(?m)^\ufeff?strategies *: *(?:\{ *\} *)?(?:#.*)?\n((?:(?:(?:#.*| *)\n)* +\S.*\n)*)"
)


@dataclass(frozen=True)
class _Edited(Folder):
    """A folder whose spec is replaced in memory."""

    spec: bytes

    def read(self, path: str) -> bytes | None:
        return self.spec if path == SPEC else super().read(path)


@dataclass(frozen=True)
class Addition:
    """What adding an entry did."""

    entry: str  # its text in the spec
    files: tuple[str, ...]  # the scripts that came with it
    secrets: tuple[str, ...]  # those that its `after` jobs need
    diagnostics: tuple[Diagnostic, ...]  # only those that the spec did not have before


def names(start: str = "") -> list[str]:
    """Return the names of the gallery's entries and the built-in strategies that begin with `start`."""
    every = [*sorted(file.stem for file in FOLDER.glob("*.yml")), *strategy.built_ins()]
    return [name for name in every if name.startswith(start)]


def description(name: str) -> str:
    is_built_in = name in strategy.built_ins()
    path = DATA / f"specs/strategies/{name}/{strategy.FILE}" if is_built_in else FOLDER / f"{name}.yml"
    return path.read_text("utf-8").partition("\n")[0].removeprefix("description: ")


def add(root: Path, name: str) -> Addition:
    """Add an entry to the spec, and the scripts that it runs to the repository.

    Nothing is written unless the spec compiles with the new entry.
    """
    if name not in names():
        raise BadInput(
            f"the gallery has no {quoted(name)}; {suggest(name, names())}", code="unknown-strategy"
        )
    if (old := Folder(root).read(SPEC)) is None:
        raise BadInput(
            f"there is no {SPEC} at the repository's root; run `lockstep init` to start one",
            code="spec-missing",
        )
    log = Log()
    spec = grammar.load("spec", SPEC, old, log)
    log.raise_errors()
    if spec and name in spec.of("strategies", {}):
        raise BadInput(f"{SPEC} has an entry named {name} already", code="entry-exists")
    text = old.decode().replace("\r\n", "\n").removesuffix("\n") + "\n"
    if (found := _STRATEGIES.search(text)) is None:
        raise BadInput(
            f"`strategies` in {SPEC} is written on one line; put each entry on a line of its own",
            code="spec-not-editable",
        )
    step = next(iter(re.findall(r"(?m)^( +)[^ #\n]", found[1])), "  ")
    body = "" if name in strategy.built_ins() else _entry_file(root, name).read_text("utf-8")
    entry = textwrap.indent(f"{name}:\n{textwrap.indent(body, step)}", step)
    head = re.sub(r"(?m)^(strategies *:) *\{ *\}", r"\1", text[: found.end()])
    new = (head + entry + text[found.end() :]).replace("\n", "\r\n" if b"\r\n" in old else "\n").encode()
    resolution = build.resolve(_Edited(root, new))
    scripts = {path: data for path, data in files_of(name).items() if _is_new(root, path, data)}
    earlier = _causes(root)
    edits = [generated.Edit(path, None, data) for path, data in scripts.items()]
    generated.apply(root, [*edits, generated.Edit(SPEC, old, new)])
    return Addition(
        entry,
        tuple(scripts),
        tuple(sorted({secret for job in resolution.plans[name].after for secret in job.secrets})),
        tuple(found for found in resolution.diagnostics if (found.code, found.cause) not in earlier),
    )


def _entry_file(root: Path, name: str) -> Path:
    """Return the entry's file. An entry that differs on some forge has a file for it, as NAME/FORGE.yml."""
    usual = FOLDER / f"{name}.yml"
    if not (FOLDER / name).is_dir():
        return usual
    # Any error is reported when the edited spec is resolved.
    files, log = Folder(root), Log()
    forge = named_forge(build.layers_of(files, Sources(files, GitFetcher(), log)), log)
    return own if (own := FOLDER / name / f"{forge}.yml").is_file() else usual


def files_of(name: str) -> dict[str, bytes]:
    """Return the scripts that come with an entry, by their path in the repository."""
    folder = FOLDER / name
    return {file.relative_to(folder).as_posix(): file.read_bytes() for file in sorted(folder.rglob("*.py"))}


def _is_new(root: Path, path: str, content: bytes) -> bool:
    """Whether the repository lacks the script. Raise BadInput if another file has its name."""
    present = Folder(root).read(path)
    if present not in (None, content):
        raise BadInput(f"the entry comes with {path}, which exists already; move it", code="entry-exists")
    return present is None


def _causes(root: Path) -> set[tuple[str, str]]:
    """Return the code and cause of each diagnostic of the spec as it is. A new entry moves their places."""
    try:
        diagnostics = build.resolve(Folder(root)).diagnostics
    except SpecError as error:  # the new entry may be one that a policy requires
        diagnostics = error.diagnostics
    return {(found.code, found.cause) for found in diagnostics}
