"""The stages in order, and what must be ready before the first."""

import contextlib
import os
from collections.abc import Callable

from lockstep_runtime.errors import Refused
from lockstep_runtime.handoff import FinishedStage
from lockstep_runtime.ledger.parking import Parked
from lockstep_runtime.record import Finding
from lockstep_runtime.work import guard
from lockstep_runtime.work.checks import check_stage
from lockstep_runtime.work.loop import run_stage
from lockstep_runtime.work.model.call import Caller
from lockstep_runtime.work.model.providers import client_for
from lockstep_runtime.work.prompts import summary_in
from lockstep_runtime.work.run import OnReply, Run
from lockstep_runtime.work.tools import BUILT_IN
from lockstep_runtime.work.tools.servers import start_servers


def run_stages(
    run: Run, cleanup: contextlib.ExitStack, checkpoint: Callable[[], None], hear: OnReply
) -> None:
    plan, state, workspace, parked = run.plan, run.state, run.workspace, run.approval.parked
    client = client_for(plan.provider, os.environ, run.job.secrets)
    cleanup.callback(client.close)
    caller = Caller(client, state, run.deadline, plan.fallback, checkpoint, lambda: guard.check_switch(run))
    if plan.runs_commands:
        run.report("setting up")
        # A pull request may hold a model's code, and `setup` runs outside the sandbox.
        workspace.prepare(trusted=run.job.event.head if run.approval.pull else None)
        run.report("checking the base")
        run.prover.baseline()
    if parked:
        _restore(run, parked)
    toolbox = {**BUILT_IN, **start_servers(run, cleanup)}

    # A resumed run keeps its model, in every stage that does not name its own.
    remaining = plan.stages[len(state.finished) :]
    usual_model = plan.model if remaining[0].model else state.model
    for stage in remaining:
        state.stage, state.idle_turns, state.actions = stage.name, 0, []
        caller.use(state.model if parked and stage is remaining[0] else stage.model or usual_model)
        run_stage(run, stage, caller, toolbox, hear)
        if stage is remaining[-1] and summary_in(state.closing) is None:
            state.note(Finding(f"{plan.strategy}.unstructured", "info", where=stage.name))
        change = workspace.git.change_between(workspace.base_tree, state.tree)
        state.finished.append(FinishedStage(stage.name, summary_in(state.closing) or state.closing, change))
        state.stage_start, state.failure = state.tree, ""


def _restore(run: Run, parked: Parked) -> None:
    """Lay the parked work on the base. Its stages are checked again: the ledger holds no proof."""
    state, workspace = run.state, run.workspace
    for stage, done in zip(run.plan.stages, parked.pause.finished, strict=False):
        state.stage = stage.name
        state.look(workspace.git.tree_with(workspace.base_tree, done.change))
        if miss := check_stage(run, stage):
            raise Refused(f"the parked run's stage {stage.name} no longer meets its check: {miss.reason}")
        state.finished.append(done)
        state.stage_start = state.tree
    workspace.restore(parked.change)
    state.look(workspace.snapshot())
