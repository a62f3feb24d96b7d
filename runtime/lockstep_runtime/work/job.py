"""The work job, from approval to hand-off. Whatever happens in between, a hand-off comes out."""

import contextlib
import os
import threading
from collections.abc import Callable
from datetime import UTC, datetime
from functools import partial

from lockstep_runtime.errors import LockstepError, Refused
from lockstep_runtime.handoff import HandOff
from lockstep_runtime.job import Job
from lockstep_runtime.job.signals import interruptible
from lockstep_runtime.job.steps import Step
from lockstep_runtime.ledger import halt
from lockstep_runtime.record import Status
from lockstep_runtime.triggers.approval import Approval
from lockstep_runtime.triggers.gate import approve, is_trusted
from lockstep_runtime.triggers.label import withdrawn
from lockstep_runtime.work import allowance, preflight, stages
from lockstep_runtime.work.checks import Checker
from lockstep_runtime.work.context import brief
from lockstep_runtime.work.ending import Deadline, Ended
from lockstep_runtime.work.engines import open_engine
from lockstep_runtime.work.engines.engine import OnReply, OpenEngine, Supplies
from lockstep_runtime.work.model.meter import Meter
from lockstep_runtime.work.packing import Packer
from lockstep_runtime.work.proof import Prover
from lockstep_runtime.work.screening import Screen
from lockstep_runtime.work.state import Announce, Progress, State, announcer
from lockstep_runtime.work.tools import Toolbox, commands, files, requests, servers
from lockstep_runtime.work.workspace import Workspace, open_workspace

UNFINISHED = "the work job was stopped before it finished"


def work(
    job: Job,
    *,
    save: Callable[[HandOff], None],
    show: Callable[[Progress], None],
    bare: bool = False,
    hear: OnReply = lambda *_: None,
    opener: OpenEngine = open_engine,
    afterwards: Callable[[HandOff, Workspace, Prover], None] = lambda *_: None,
    on_step: Callable[[Step], None] = lambda step: None,
) -> HandOff:
    """`save` is called before each model call, command and check too, so that a killed job leaves its work.

    A backtest brings an engine of its own, and runs more tests `afterwards`, while the workspace stands.
    """
    packer = Packer(job, State(job.plan.model, dict(job.plan.models)), datetime.now(UTC), job.event.head)

    saving, is_over = threading.RLock(), threading.Event()

    def checkpoint() -> None:
        with saving:
            if not is_over.is_set():  # a foreign engine's call may outlive the run
                save(packer.pack("errored", UNFINISHED))

    with contextlib.ExitStack() as cleanup:
        ending: tuple[Status, str] = "succeeded", ""
        try:
            checkpoint()
            announce = announcer(packer.state, job.secrets, show)
            with interruptible():
                _run(job, _approved(job), packer, cleanup, checkpoint, announce, hear, bare, opener, on_step)
        except (Exception, KeyboardInterrupt) as error:
            ending = _ending(error)
        with saving:
            is_over.set()
        handoff = packer.pack(*ending)
        is_saved = _saved(save, handoff)
        if packer.work:
            afterwards(handoff, *packer.work[1:])
    if not is_saved:  # the workspace is gone now, which may have made room
        _saved(save, handoff)
    return handoff


def _saved(save: Callable[[HandOff], None], handoff: HandOff) -> bool:
    """If it cannot be, the last checkpoint stands."""
    try:
        save(handoff)
    except OSError:
        return False
    return True


def _ending(error: BaseException) -> tuple[Status, str]:
    match error:
        case Ended():
            return error.status, error.reason
        case Refused():
            return "blocked", str(error)
        case KeyboardInterrupt():
            return "halted", str(error) or "a person interrupted the run"
        case LockstepError() | OSError():
            return "errored", str(error)
        case _:
            return "errored", f"{type(error).__name__}: {error}"


def _halted(job: Job) -> str | None:
    return halt.halted(job.git, job.remote or job.watched)


def _approved(job: Job) -> Approval:
    if reason := halt.disabled(os.environ) or _halted(job):
        raise Ended("halted", reason)
    if job.ledger.find(job.run):
        raise Refused(f"run {job.run} has ended already; put the label on again for a new one")
    return approve(job)


def _run(
    job: Job,
    approval: Approval,
    packer: Packer,
    cleanup: contextlib.ExitStack,
    checkpoint: Callable[[], None],
    announce: Announce,
    on_reply: OnReply,
    bare: bool,
    opener: OpenEngine,
    on_step: Callable[[Step], None],
) -> None:
    """Builds each part with what it uses, the cheapest refusals first, and then runs the stages."""
    state, parked, packer.base = packer.state, approval.parked, approval.base
    preflight.check(job, approval)
    plan = allowance.carry_on(job.plan, parked, state) if parked else job.plan
    deadline = Deadline.after(plan.limits.minutes)
    allowance.grant(plan, job.ledger, parked, state.budget, packer.started.date())

    deadline.wait_for(partial(job.git.ensure_commit, job.remote, approval.base))
    workspace = cleanup.enter_context(
        open_workspace(
            plan, job.git, approval.base, deadline, job.secrets, env=os.environ, bare=bare, remote=job.remote
        )
    )
    prover = Prover(plan, workspace, deadline, revising=approval.revises)
    state.stage_start = workspace.base_tree
    state.look(workspace.base_tree)
    packer.work = plan, workspace, prover

    screen = Screen(state, job.secrets, blocks=plan.scan == "block", on_step=on_step)
    briefing = deadline.wait_for(partial(brief, job, approval, screen))
    before_check = deadline.leaving(prover.reserve_seconds)
    meter = Meter(
        state, plan.limits, before_check, lambda: _halted(job) or withdrawn(job, approval), checkpoint
    )
    engine = cleanup.enter_context(opener(Supplies(plan, workspace, meter, announce, on_reply, screen)))
    if plan.runs_commands:
        announce("setting up")
        trusted = None if is_trusted(job, approval) else job.event.head
        workspace.prepare(
            trusted, walled=bool(trusted) and plan.sandbox.branch_setup and not approval.revises
        )
        announce("checking the base")
        prover.baseline()
    checker = Checker(plan, workspace, prover, state, approval.revises, announce, checkpoint, screen.log)
    if parked:
        stages.restore(parked, checker)

    tools = files.tools(workspace, state, deadline, plan.skills) | commands.tools(workspace, prover)
    tools |= requests.tools(plan, workspace, state, briefing)
    for server in plan.mcp:
        announce(f"starting the MCP server {server.name}")
        tools |= cleanup.enter_context(servers.started(server, workspace, deadline, prover, screen))
    toolbox = Toolbox(tools, plan, workspace, state, screen, announce, checkpoint)
    stages.run_stages(approval, briefing, engine, toolbox, checker, meter)
