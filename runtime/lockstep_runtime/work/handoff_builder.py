"""Build the hand-off from the run's state. It is the work job's only output, so secrets are removed here."""

from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

import msgspec
from msgspec.structs import replace

from lockstep_runtime import outputs
from lockstep_runtime.errors import LockstepError
from lockstep_runtime.handoff import Account, Change, HandOff, Pause
from lockstep_runtime.job.context import Job
from lockstep_runtime.plan import Plan
from lockstep_runtime.proof.prover import Prover
from lockstep_runtime.record import Ending, Finding
from lockstep_runtime.rules.secrets import Secrets
from lockstep_runtime.text.truncate import cut_middle, join_names
from lockstep_runtime.work import oversize
from lockstep_runtime.work.checks import too_large
from lockstep_runtime.work.state import State
from lockstep_runtime.workspace.checkout import Workspace

TEXT_CHARACTERS = 20_000


@dataclass
class HandOffBuilder:
    """Builds hand-offs from the state and the workspace of one worker."""

    job: Job
    state: State
    started: datetime
    base: str
    merged_with: str | None = None
    work: tuple[Plan, Workspace, Prover] | None = None  # None until there is a workspace
    _last: tuple[str, Change, list[str]] | None = None  # a tree, its change, and why that is too large

    def pack(self, ending: Ending) -> HandOff:
        """Return the hand-off for the run as it is now, with secrets redacted."""
        status, reason, code = ending
        job = self.job
        state = self.state
        budget = state.budget
        handoff = HandOff(
            run=job.run,
            plan=job.plan_digest,
            base=self.base,
            merged_with=self.merged_with,
            status=status,
            reason=reason,
            code=code,
            stage=state.stages.current,
            started=self.started,
            seconds=round(max((datetime.now(UTC) - self.started).total_seconds(), 0), 1),
            model=state.models.current,
            turns=state.turns,
            tokens=budget.tokens,
            cost_usd=budget.cost_usd,
            unmeasured_usd=budget.unmeasured_usd,
            summary=state.stages.summary
            or (state.stages.finished[-1].summary if state.stages.finished and status != "succeeded" else ""),
            answer=state.stages.answer if status == "succeeded" else {},
            failure=state.stages.failure,
            findings=state.findings.all(),
            candidates=state.candidates,
            remembered=tuple(state.outputs.remembered),
        )
        for output in outputs.staged_outputs():
            handoff = output.with_items(handoff, state.outputs.items.get(output.name, ()))
        if self.work:
            handoff = self._with_work(handoff, *self.work)
        plain = msgspec.to_builtins(handoff, builtin_types=(bytes, datetime))
        return msgspec.convert(_redacted(plain, job.secrets), HandOff)

    def _with_work(self, handoff: HandOff, plan: Plan, workspace: Workspace, prover: Prover) -> HandOff:
        """Add the proof and the change.

        If the change leaks a secret or is too large, only the part that can be salvaged is added.
        """
        state = self.state
        refused = dict(workspace.egress.refused) if workspace.egress else {}
        hosts = (Finding("sandbox.host_refused", count=count, where=host) for host, count in refused.items())
        handoff = replace(
            handoff,
            sandbox=workspace.sandbox_name,
            proof=prover.proof(),
            findings=(*handoff.findings, *prover.findings(), *hosts),
        )
        try:
            state.trees.catch_up()
        except (OSError, LockstepError):  # a snapshot fails when the disk is full
            state.trees.record(state.trees.last)
        git = workspace.git
        base = workspace.base_tree
        if self._last is None or self._last[0] != state.trees.current:
            change = git.change_between(base, state.trees.current)
            self._last = state.trees.current, change, too_large(plan, workspace, state.trees.current, change)
        _, change, excess = self._last
        files = [*change, *(file for stage in state.stages.finished for file in stage.change)]
        if (leaking := self.job.secrets.leaking(files, git, base)) or excess:
            rest = oversize.trim_change(plan.limits, workspace, tuple(f for f in change if f not in leaking))
            handoff = replace(handoff, salvage=rest)
        if leaking:
            file, name = next(iter(leaking.items()))
            reason = f"the change holds the secret {name}, so {file.path} was discarded"
            return _with_error_finding(
                replace(handoff, status="blocked", reason=reason, code="secret-in-change"),
                "secret.in_change",
                name,
            )
        if excess:
            left_out = sorted({file.path for file in change} - {file.path for file in handoff.salvage})
            lacks = f"; the kept diff lacks {join_names(left_out)}" if left_out else ""
            return _with_error_finding(handoff, "change.too_large", excess[0] + lacks)
        if handoff.status == "parked":
            finished = tuple(state.stages.finished)
            model = state.models.available[state.models.current]
            handoff = replace(
                handoff,
                pause=Pause(state.outputs.question, state.outputs.notes, finished, plan.limits, model),
            )
        if handoff.status == "succeeded" and change:
            paths = ", ".join(file.path for file in change)
            staged = Finding(f"{plan.strategy}.staged", "info", len(change), where=paths[:300])
            handoff = replace(handoff, findings=(*handoff.findings, staged), accounts=_accounts(state))
        return replace(handoff, tree=state.trees.current, change=change)


def _accounts(state: State) -> tuple[Account, ...]:
    """Return the stages' summaries.

    The last stage that changed files knows the change best, so its summary comes first.
    """
    pairs = zip([(), *(done.change for done in state.stages.finished)], state.stages.finished, strict=False)
    lead = [done for before, done in pairs if done.change != before][-1:]
    in_order = [*lead, *(done for done in state.stages.finished if done not in lead and done.summary)]
    return tuple(Account(done.name, done.summary) for done in in_order)


def _with_error_finding(handoff: HandOff, finding: str, text: str) -> HandOff:
    """Return the hand-off with one more finding, of severity `error`."""
    return replace(handoff, findings=(*handoff.findings, Finding(finding, "error", text=text)))


def _redacted(value: Any, secrets: Secrets) -> Any:
    """Return `value` with every string in it redacted and cut to the length limit."""
    match value:
        case str():
            return cut_middle(secrets.redact(value), TEXT_CHARACTERS)
        case dict():
            return {key: _redacted(item, secrets) for key, item in value.items()}
        case list() | tuple():
            return [_redacted(item, secrets) for item in value]
        case _:
            return value
