"""Backtest each commit with the commands of its own time, where those differ from today's."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import msgspec
from ruamel.yaml.scalarstring import DoubleQuotedScalarString

from lockstep.backtest import past_spec, text
from lockstep.backtest.cases import Case
from lockstep.backtest.history import Fix
from lockstep.backtest.jobs import BacktestContext
from lockstep.backtest.series import Stop, try_commit
from lockstep.build import resolve
from lockstep.diagnostics.log import Log
from lockstep.files import SPEC, Folder
from lockstep.init import detect
from lockstep.init.checkout import Checkout, as_table
from lockstep.spec import yaml_reader
from lockstep_runtime.errors import BadInput
from lockstep_runtime.plan import Plan

Attempt = Callable[[BacktestContext, Fix], Case]

# With these codes, the commands never got as far as judging the commit.
_CANNOT_SET_UP = ("setup-failed", "project-dir-missing")
_CANNOT_TEST = ("suite-cannot-run", "commit-tests-cannot-run", "commit-tests-not-run")


@dataclass(frozen=True)
class _WithSpec:
    """A repository's folder with another spec in it. Its policies and lock file are the real ones."""

    folder: Folder
    spec: bytes

    @property
    def root(self) -> Path:
        return self.folder.root

    def read(self, path: str) -> bytes | None:
        return self.spec if path == SPEC else self.folder.read(path)

    def under(self, folder: str) -> list[str]:
        return self.folder.under(folder)


@dataclass(frozen=True)
class PastPlan:
    """A plan for a past commit, and the keys in which its spec differs from today's."""

    plan: Plan
    keys: dict[str, Any]


@dataclass(frozen=True)
class PastPlans:
    """Compiles the user's spec, under today's policy, with the commands of a past commit."""

    setting: BacktestContext
    adjust: Callable[[Plan], Plan]  # what the backtest did to today's plan after compiling it

    def attempt(self, attempt: Attempt, announce: Callable[[list[str]], None], fix: Fix) -> Case:
        """Try `fix` with its parent's commands, or with today's if those are the same or do not work."""
        assert fix.parent
        if not (past := self.at(fix.parent)):
            return attempt(self.setting, fix)
        announce(text.past_commands(past.keys))
        case = self._attempt_with(past, attempt, fix)
        if case.code not in (*_CANNOT_SET_UP, *_CANNOT_TEST) or case.cost_usd or case.unmeasured_usd:
            return case
        # `init` can misread an old CI file, and today's commands may well work there.
        announce(text.past_commands_failed(case.reason))
        todays = try_commit(fix, self.setting.plan, partial(attempt, self.setting))
        # Today's `setup` is expected to fail on an old commit, and that must not hide the first cause.
        return case if todays.code in _CANNOT_SET_UP else todays

    def _attempt_with(self, past: PastPlan, attempt: Attempt, fix: Fix) -> Case:
        """Return the commit's result under `past`. However the attempt ends, it names the replaced keys."""
        try:
            case = try_commit(fix, past.plan, partial(attempt, replace(self.setting, plan=past.plan)))
        except Stop as stop:
            stop.case = msgspec.structs.replace(stop.case, past_keys=past.keys)
            raise
        return msgspec.structs.replace(case, past_keys=past.keys)

    def at(self, commit: str) -> PastPlan | None:
        """Return the plan for `commit`, or None if today's plan is the one to use."""
        if not self._todays_draft:
            return None
        here, today = self._todays_draft
        try:
            past = detect.spec_keys(Checkout.at_commit(self.setting.git, commit), here, self._forge)
            spec = past_spec.adapted(self._spec, past_spec.Drafts(today, past))
            if not (keys := past_spec.changed_keys(self._spec, spec)):
                return None
            files = _WithSpec(Folder(self.setting.git.path), detect.dump(spec).encode(errors="replace"))
            compiled = resolve(files).plans[self.setting.plan.strategy]
        except BadInput:  # There was no project yet, or the policy forbids what CI did then.
            return None
        return PastPlan(self.adjust(compiled), keys)

    @cached_property
    def _forge(self) -> str:
        return resolve(Folder(self.setting.git.path)).forge

    @cached_property
    def _spec(self) -> dict[str, Any]:
        """The user's spec, read as the compiler reads it, so that a version 3.10 does not become 3.1."""
        log = Log()
        source = yaml_reader.decode(SPEC, Folder(self.setting.git.path).read(SPEC) or b"", log)
        document = yaml_reader.parse(SPEC, source or "", log)
        return as_table(_as_written(document)) if document else {}

    @cached_property
    def _todays_draft(self) -> tuple[str, dict[str, Any]] | None:
        """The folder that `init` was run in, and what it writes there today, if it wrote this spec."""
        entry = as_table(as_table(self._spec.get("strategies")).get(self.setting.plan.strategy))
        if not self._spec or entry.keys() & set(past_spec.KEYS):
            return None
        root = Checkout.of(self.setting.git)
        folder = self._spec.get("dir", ".")
        for here in dict.fromkeys((".", folder)):
            try:
                draft = detect.spec_keys(root, here, self._forge)
            except BadInput:
                continue
            if here == folder or draft.get("dir") == folder:
                return here, draft
        return None


def _as_written(node: yaml_reader.Node) -> Any:
    """Return a node's data, with text that keeps its quotes when it is written out again."""
    if isinstance(node.value, dict):
        return {key: _as_written(item) for key, item in node.value.items()}
    if isinstance(node.value, list):
        return [_as_written(item) for item in node.value]
    return node.value if node.plain or node.value is None else DoubleQuotedScalarString(node.value)
