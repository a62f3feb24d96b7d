"""Draft a first spec from a repository's own CI and, where that says nothing, from its manifests."""

import io
import posixpath
import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.scalarstring import LiteralScalarString

from lockstep.build import SCHEMA, resolve
from lockstep.diagnostics import SpecError
from lockstep.files import SPEC, Memory
from lockstep.init import given_test, layout, manifests, surroundings
from lockstep.init.checkout import Checkout
from lockstep.init.ci import services
from lockstep.init.ci.jobs import JobWork, read_ci
from lockstep.init.ci.notes import Notes
from lockstep.init.layout import Project
from lockstep.init.project_keys import ProjectKeys
from lockstep_runtime.errors import BadInput
from lockstep_runtime.forge.connect import address_of
from lockstep_runtime.forge.profile import ForgeProfile
from lockstep_runtime.forge.registry import DEFAULT_FORGE, FORGE_FOLDERS, FORGES, SELF_HOSTED_FORGE
from lockstep_runtime.git.repository import Git

_KEY_ORDER = (
    *("forge", "dir", "setup", "build", "test", "reports", "format", "checks", "env", "watch"),
    *("projects", "services", "runs-on", "container", "before", "proposals", "strategies"),
)
CI_NOT_USED = "The CI files could not be turned into a spec"
_LISTS_OR_ONE = ("format", "runs-on")
_TEMPLATE_FOLDERS = "|".join(map(re.escape, (*FORGE_FOLDERS, "docs")))
_TEMPLATE = re.compile(rf"(?i)(({_TEMPLATE_FOLDERS})/)?pull_request_template\.(md|txt)")
_HEADER = f"""\
# yaml-language-server: $schema={SCHEMA}
# After any edit, run `lockstep compile` and commit what it writes.
"""


@dataclass(frozen=True)
class Draft:
    """A drafted spec's text, with the forge and toolchain that were detected and notes for the user."""

    forge: str
    toolchain: str | None
    text: str
    notes: tuple[str, ...]


def draft(
    git: Git, start: Path, forge: str | None = None, test: str | None = None, uses: Iterable[str] = ()
) -> Draft:
    """Detect the repository's forge and projects, and draft a spec for them.

    `start` is the user's current folder, which picks the projects in a monorepo. The spec has an entry for
    `fix` and for each strategy in `uses`.
    """
    forge_notes: list[str] = []
    forge = forge or _detect_forge(git, forge_notes)
    root = Checkout.of(git)
    here = start.resolve().relative_to(git.path.resolve()).as_posix()
    name, spec, notes = _best_spec(root, here, FORGES[forge], test)
    if conventions := _detect_conventions(git, [PurePosixPath(path) for path in root.paths]):
        spec["proposals"] = conventions
    spec["strategies"] |= {entry_name(use): {"use": use} for use in uses}
    return Draft(forge, name, _HEADER + _as_yaml(spec), (*forge_notes, *notes.lines()))


def spec_keys(root: Checkout, here: str, forge: str) -> dict[str, Any]:
    """Return the keys that `init` drafts for the projects in `root`, when it is run in the folder `here`."""
    text = _as_yaml(_best_spec(root, here, FORGES[forge], None)[1])
    # Reading the text back gives plain values, without the types that only tell the writer how to quote them.
    return dict(YAML(typ="safe", pure=True).load(text))


def _best_spec(
    root: Checkout, here: str, forge: ForgeProfile, test: str | None
) -> tuple[str | None, dict[str, Any], Notes]:
    """Return the toolchains' names, the spec's keys and the notes, from CI if it can be used."""
    notes = Notes()
    try:
        name, spec = _spec(root, here, forge, read_ci(root, forge, notes), test, notes)
        resolve(Memory({SPEC: _as_yaml(spec).encode(errors="replace")}))
    except Exception as error:
        # CI files can hold anything, and none may cost the user a first spec. A fault that is not theirs
        # happens again below, and is reported then.
        cause = error.diagnostics[0].cause if isinstance(error, SpecError) else type(error).__name__
        notes = Notes()
        notes.add(f"{CI_NOT_USED} ({cause}), so the spec is a guess from the manifests.")
        name, spec = _spec(root, here, forge, [], test, notes)
    return name, spec, notes


def draft_without_tests(git: Git, forge: str | None = None) -> str:
    """Return a spec with no project and no entries, to which a policy can add its own."""
    return f"{_HEADER}forge: {forge or _detect_forge(git, [])}\nstrategies:\n"


def _spec(
    root: Checkout, here: str, forge: ForgeProfile, ci: list[JobWork], test: str | None, notes: Notes
) -> tuple[str | None, dict[str, Any]]:
    """Return the names of the toolchains, and the spec's keys."""
    projects = layout.find_projects(root, here, ci, notes)
    others = given_test.other_projects(root, test, projects) if test else []
    if test:
        projects = projects[:1]
    elif not projects:
        raise BadInput(
            "found no Python, Node, Go, Rust, Maven or Gradle project here; "
            'name the command that runs its tests: lockstep init --test "make test"',
            code="project-not-detected",
        )
    containers = {
        name: each
        for project in projects
        for work in project.test_jobs or project.jobs[:1]
        for name, each in work.containers.items()
    }
    started = services.as_services(containers, notes)
    writers = [ProjectKeys(root, project, projects, started, notes) for project in projects]
    tables = [writer.keys() for writer in writers]
    if projects and not any("test" in table for table in tables):
        tables[0]["test"] = writers[0].guess.keys.get("test")
    useful = [index for index, table in enumerate(tables) if "test" in table or "checks" in table]
    projects, guesses = [projects[index] for index in useful], [writers[index].guess for index in useful]
    if len(useful) > 1:
        keys: dict[str, Any] = {
            "projects": {
                name: _ordered(tables[index]) for name, index in zip(_names(projects), useful, strict=True)
            }
        }
    else:
        keys = tables[useful[0]] if useful else {}
    minutes = surroundings.minutes(projects, notes)
    if others:
        more = [manifests.guess(root, each.place) for each in others]
        lines = [keys.get("setup"), *given_test.setup_lines(projects[0], others, more)]
        keys["setup"] = "\n".join(filter(None, lines))
        projects, guesses = projects + others, guesses + more
    spec = {
        **keys,
        **surroundings.runner_keys(projects, forge),
        "forge": forge.name,
        "test": test or keys.get("test"),
        "services": started,
        "before": surroundings.before_steps(root, projects, guesses, forge, notes),
        "strategies": {"fix": {"use": "fix"} | ({"limits": {"minutes": minutes}} if minutes else {})},
    }
    return ", ".join(dict.fromkeys(guess.name for guess in guesses if guess.name)) or None, spec


def _names(projects: list[Project]) -> list[str]:
    """Name each project after its folder. One at the root is named after its language."""
    names: list[str] = []
    for project in projects:
        folder, language = project.place.folder, project.place.language.lower() or "main"
        name = (
            language
            if folder == "."
            else re.sub(r"[^a-z0-9]+", "-", posixpath.basename(folder).lower()).strip("-")
        )
        if not name[:1].isalpha() or name in names:
            name = f"{language}-{name}".rstrip("-")
        names.append(f"{name[:50]}-{len(names) + 1}" if name[:50] in names else name[:50])
    return names


def _detect_conventions(git: Git, paths: list[PurePosixPath]) -> dict[str, Any]:
    """Detect the `proposals` settings: whether commits are signed off, and the pull request template."""
    templates = [str(path) for path in sorted(paths) if _TEMPLATE.fullmatch(str(path))]
    log = git.run("log", "-20", "--no-merges", "-z", "--format=%B", fine=(0, 128))  # there may be no commit
    messages = log.decode(errors="replace").split("\0")[:-1]
    people = [message for message in messages if "[bot]" not in message]  # Dependabot always signs off
    signed = sum("\nSigned-off-by: " in message for message in people)
    signs_off = PurePosixPath(".github/dco.yml") in paths or (signed >= 3 and signed >= 0.8 * len(people))
    return ({"sign-off": True} if signs_off else {}) | ({"template": templates[0]} if templates else {})


def entry_name(use: str) -> str:
    """Derive an entry's name from the source of the strategy that it uses."""
    folder = PurePosixPath(use.rpartition("//")[2].partition("@")[0]).stem
    return re.sub(r"[^a-z0-9_-]", "-", folder.lower()) or "required"


def _detect_forge(git: Git, notes: list[str]) -> str:
    remotes = git.text("remote").split()
    remote = "origin" if "origin" in remotes else next(iter(remotes), None)
    address = address_of(git.text("remote", "get-url", "--", remote)) if remote else None
    host = address.web_url.split("/")[2] if address else ""
    for forge in FORGES.values():
        if re.search(forge.host_pattern, host):
            return forge.name
    if re.search("gitlab|bitbucket|dev.azure.com", host):
        raise BadInput(
            f"{host} is neither GitHub nor Forgejo; if one of them runs the workflows, give --forge",
            code="forge-not-supported",
        )
    for forge in FORGES.values():
        if forge.telltale_folder and (git.path / forge.telltale_folder).is_dir():
            return forge.name
    if host:
        others = "For Gitea, write `forge: gitea`; for GitHub Enterprise, `forge: github`."
        notes.append(f"Took {host} for {SELF_HOSTED_FORGE.title}. {others}")
        return SELF_HOSTED_FORGE.name
    default = DEFAULT_FORGE.name
    others = ", ".join(f"`{name}`" for name in FORGES if name != default)
    notes.append(f"No remote names a forge, so the spec says `forge: {default}`. Others: {others}.")
    return default


def _ordered(keys: dict[str, Any]) -> dict[str, Any]:
    """Return the keys that have a value, in their usual order and in the form that is easiest to read."""
    ordered = {}
    for key in filter(keys.get, _KEY_ORDER):
        value = (
            keys[key][0]
            if key in _LISTS_OR_ONE and isinstance(keys[key], list) and len(keys[key]) == 1
            else keys[key]
        )
        ordered[key] = (
            LiteralScalarString(f"{value.rstrip()}\n") if isinstance(value, str) and "\n" in value else value
        )
    return ordered


def _as_yaml(spec: dict[str, Any]) -> str:
    return dump(_ordered(spec))


def dump(spec: dict[str, Any]) -> str:
    """Return the text of a spec that has these keys."""
    yaml, text = YAML(), io.StringIO()
    yaml.width = 100_000
    yaml.representer.ignore_aliases = lambda value: True  # a spec may not have any
    yaml.indent(mapping=2, sequence=4, offset=2)
    yaml.dump(spec, text)
    return text.getvalue()
