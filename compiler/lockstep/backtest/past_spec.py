"""Work out the spec that a repository would have had at a past commit.

A repository changes its package manager, linter and formatter, and today's commands do not fit the commits
from before such a change. So the keys that the user left as `init` writes them get the values that `init`
would have written then. Whatever the user wrote stays.
"""

import copy
import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from lockstep.init.checkout import as_table

Spec = Mapping[str, Any]

_PROJECT_KEYS = ("dir", "setup", "build", "test", "reports", "format", "checks", "env", "watch")
_LAYOUT_KEYS = (*_PROJECT_KEYS, "projects")
_SURROUNDING_KEYS = ("services", "before")
# These exist for the sake of `test`, so they stay with a `test` that the user wrote.
_SERVE_TEST = ("build", "reports", "env")
KEYS = (*_LAYOUT_KEYS, *_SURROUNDING_KEYS)


@dataclass(frozen=True)
class Drafts:
    """What `init` writes for the repository as it is today, and as it was at the past commit."""

    today: Spec
    past: Spec

    def of_project(self, name: str) -> "Drafts":
        return Drafts(as_table(_projects(self.today).get(name)), as_table(_projects(self.past).get(name)))

    def differ(self, key: str) -> bool:
        return not _agree(self.today, self.past, key)


def adapted(spec: Spec, drafts: Drafts) -> dict[str, Any]:
    """Return a copy of the user's `spec` with the past draft's value for each key that they left alone."""
    result = copy.deepcopy(dict(spec))
    if all(_agree(spec, drafts.today, key) for key in _LAYOUT_KEYS):
        _take(result, drafts, _LAYOUT_KEYS)  # The projects themselves may have been different ones.
    elif not (_projects(drafts.today) or _projects(drafts.past)):
        _adapt_project(result, drafts)
    else:
        for name, project in _projects(result).items():
            _adapt_project(project, drafts.of_project(name))
    untouched = {key for key in _SURROUNDING_KEYS if _agree(spec, drafts.today, key)}
    if spec.get("services") and not _tests_as_in(result, drafts.past):
        untouched.discard("services")  # A `test` or an `env` that stayed may need today's servers.
    _take(result, drafts, tuple(sorted(untouched)))
    return result


def changed_keys(spec: Spec, past: Spec) -> dict[str, Any]:
    """Return the keys in which `past` differs from `spec`, by their dotted names. None means no value."""
    before, after = dict(_flattened(spec)), dict(_flattened(past))
    changed = {name: after.get(name) for name in before | after if not _agree(before, after, name)}
    return dict(json.loads(json.dumps(changed)))  # Reports cannot hold the types that keep YAML's quotes.


def _adapt_project(project: dict[str, Any], drafts: Drafts) -> None:
    """Adapt one project's keys in place, as far as they still fit those that the user wrote."""
    if not (drafts.today and drafts.past) or drafts.differ("dir") or not _agree(project, drafts.today, "dir"):
        return
    edited = {key for key in _PROJECT_KEYS if not _agree(project, drafts.today, key)}
    if {"setup", "test"} <= edited:  # Nothing suggests that `init` wrote this project.
        return
    if "setup" in edited and drafts.differ("setup"):
        setup = _with_past_lines(project.get("setup") or "", drafts)
        if setup is None:  # The past commands need tools that this `setup` does not install.
            return
        project["setup"] = setup
    kept = {*edited, *(_SERVE_TEST if "test" in edited else ())}
    _take(project, drafts, tuple(key for key in _PROJECT_KEYS if key not in kept))


def _tests_as_in(spec: Spec, draft: Spec) -> bool:
    """Return whether every project has the `test` and the `env` that it has in `draft`."""
    named = ((own, as_table(_projects(draft).get(name))) for name, own in _projects(spec).items())
    return all(_agree(own, other, key) for own, other in ((spec, draft), *named) for key in ("test", "env"))


def _with_past_lines(setup: str, drafts: Drafts) -> str | None:
    """Swap `init`'s lines in a `setup` to which the user has only added. Return None for any other edit."""
    own, today, past = (
        f"\n{text.strip()}\n" for text in (setup, drafts.today.get("setup", ""), drafts.past.get("setup", ""))
    )
    return own.replace(today, past, 1).strip() if today in own else None


def _take(table: dict[str, Any], drafts: Drafts, keys: tuple[str, ...]) -> None:
    for key in filter(drafts.differ, keys):
        if key in drafts.past:
            table[key] = drafts.past[key]
        else:
            table.pop(key, None)


def _projects(spec: Spec) -> dict[str, Any]:
    return as_table(spec.get("projects"))


def _flattened(spec: Spec) -> Iterator[tuple[str, Any]]:
    yield from ((key, spec[key]) for key in KEYS if key in spec and key != "projects")
    for name, project in _projects(spec).items():
        yield from ((f"projects.{name}.{key}", project[key]) for key in _PROJECT_KEYS if key in project)


def _agree(one: Spec, other: Spec, key: str) -> bool:
    return bool(_comparable(one.get(key)) == _comparable(other.get(key)))


def _comparable(value: object) -> object:
    """Return a value without the differences that come only from how it is written in YAML."""
    if isinstance(value, dict):
        return {key: _comparable(item) for key, item in value.items()} or None
    if isinstance(value, list):
        items = [_comparable(item) for item in value]
        return items[0] if len(items) == 1 else items or None
    if isinstance(value, bool):
        return str(value).lower()
    return None if value is None else str(value).strip()
