"""Backtest each commit with the commands of its own time, where those differ from today's."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import msgspec
from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError

from lockstep.backtest import past_spec, text
from lockstep.backtest.cases import Case
from lockstep.backtest.history import Fix
from lockstep.backtest.jobs import BacktestContext
from lockstep.build import resolve
from lockstep.files import SPEC, Folder
from lockstep.init import detect
from lockstep.init.checkout import Checkout, as_table
from lockstep_runtime.deadline import Ended
from lockstep_runtime.errors import BadInput, LockstepError
from lockstep_runtime.plan import Plan

Attempt = Callable[[BacktestContext, Fix], Case]

# With these codes, the commands never got as far as judging the commit.
_COMMANDS_DO_NOT_WORK = (
    *("setup-failed", "project-dir-missing", "suite-cannot-run"),
    *("commit-tests-cannot-run", "commit-tests-not-run"),
)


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
        result = _result_or_obstacle(attempt, replace(self.setting, plan=past.plan), fix)
        if isinstance(result, Case):
            return msgspec.structs.replace(result, past_keys=past.keys)
        # `init` can misread an old CI file, and today's commands may well work there.
        announce(text.past_commands_failed(result))
        return attempt(self.setting, fix)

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
        """The user's spec, or no keys if a plain YAML reader cannot make sense of it."""
        try:
            return as_table(YAML(typ="safe", pure=True).load(Checkout(self.setting.git.path, ()).text(SPEC)))
        except (YAMLError, ValueError):
            return {}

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


def _result_or_obstacle(attempt: Attempt, setting: BacktestContext, fix: Fix) -> Case | str:
    """Return the commit's result, or why the plan's commands do not work on it, if nothing was spent."""
    try:
        case = attempt(setting, fix)
    except (LockstepError, Ended) as error:
        if error.code in _COMMANDS_DO_NOT_WORK:
            return str(error)
        raise
    is_free = not (case.cost_usd or case.unmeasured_usd)
    return case.reason if case.code in _COMMANDS_DO_NOT_WORK and is_free else case
