"""Resolve the keys that say how a repository is built, tested and checked: at the top, and in `projects`."""

from collections.abc import Iterator
from typing import Any

import msgspec

from lockstep.spec.request import Request
from lockstep.spec.yaml_reader import Node
from lockstep_runtime.languages import TEST_FILES
from lockstep_runtime.outputs import OUTPUTS
from lockstep_runtime.plan import Project
from lockstep_runtime.text.globs import escape_glob

_SHARED_KEYS = ("setup", "build", "test", "dir", "test-files", "reports")
MAX_COMMANDS = 80  # a run's record has to hold a few receipts for each suite and each check


def named_projects(request: Request) -> dict[str, Node]:
    """Return the tables under `projects`, by name."""
    table = request.node.get("projects")
    return table.value if table else {}


def is_set_anywhere(request: Request, key: str) -> bool:
    """Return whether the top of the spec or any project sets `key`."""
    return any(table.get(key) for table in (request.node, *named_projects(request).values()))


def top_project_of(request: Request) -> Project:
    """Return the project that the keys outside `projects` describe.

    Its `test-files` include those of the named projects, so that one list says which files are tests.
    """
    node = request.node
    _check(request)
    given = {"test-files": TEST_FILES} | _given(node, *_keys_for(request), "score", "score-goal")
    for project in projects_of(request):
        given["test-files"] += tuple(_test_globs(project))
    given["env"] = dict(sorted(node.of("env", {}).items()))
    given["setup-secrets"] = sorted(set(node.of("setup-secrets", ())))
    return msgspec.convert(given, Project)


def projects_of(request: Request) -> tuple[Project, ...]:
    """Return the named projects. Each one's `env` includes the variables at the top of the spec."""
    projects = []
    for name, node in named_projects(request).items():
        given = _given(node, *_keys_for(request), "watch")
        given["env"] = dict(sorted((request.node.of("env", {}) | node.of("env", {})).items()))
        projects.append(msgspec.convert({"name": name, **given}, Project))
    return tuple(projects)


def _keys_for(request: Request) -> tuple[str, ...]:
    """Return the keys that this entry uses. One that proposes no code has nothing to check or format."""
    writes = any(stage.of("write", "none") != "none" for stage in request.node.each("stages"))
    commits = any(OUTPUTS[name].commits for name in request.node.of("outputs", ()))
    return (*_SHARED_KEYS, "checks", "format") if writes and commits else _SHARED_KEYS


def _test_globs(project: Project) -> Iterator[str]:
    """Yield the project's `test-files`, confined to its folder. They may start there or at the root."""
    folder = escape_glob(project.dir)
    for glob in project.test_files:
        negation, pattern = ("!", glob[1:]) if glob.startswith("!") else ("", glob)
        if folder == "." or pattern.lstrip("/").startswith(f"{folder}/"):
            yield glob
        elif "/" in pattern.rstrip("/"):
            yield f"{negation}/{folder}/{pattern.lstrip('/')}"
        else:
            yield f"{negation}/{folder}/**/{pattern}"


def _check(request: Request) -> None:
    """Report a project that does nothing or watches nothing, and more commands than a proof can hold."""
    named = named_projects(request)
    for name, node in named.items():
        if not (node.lost_keys or any(map(node.of, ("setup", "test", "checks", "format")))):
            cause = f"the project `{name}` has no `setup`, `test`, `checks` or `format`, so it does nothing"
            request.log.missing(node.key, cause, "give it a command", "warning", code="setting-unused")
        if (globs := node.of("watch")) and all(glob.startswith("!") for glob in globs):
            request.error(
                node.get("watch"),
                "these globs only exclude files, so the project would watch none",
                'put `"/*"` first, to watch every other file',
                code="invalid-glob",
            )
    tables = (request.node, *named.values())
    if sum(bool(table.get("test")) + len(table.each("checks")) for table in tables) > MAX_COMMANDS:
        request.error(
            request.node.get("projects") or request.node.get("checks"),
            "a record cannot hold the results of that many suites and checks",
            f"join some with `&&`, so that there are {MAX_COMMANDS} at most",
            code="too-many",
        )


def _given(node: Node, *keys: str) -> dict[str, Any]:
    return {key: node.of(key) for key in keys if node.get(key)}
