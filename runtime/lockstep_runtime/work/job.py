"""The work job, from approval to hand-off. Whatever happens in between, a hand-off comes out."""

import contextlib
import os
from collections.abc import Callable
from datetime import UTC, datetime
from functools import partial

from lockstep_runtime.errors import LockstepError, Refused
from lockstep_runtime.handoff import HandOff
from lockstep_runtime.job import Job
from lockstep_runtime.ledger import check_room, halt
from lockstep_runtime.record import Status
from lockstep_runtime.triggers.approval import Approval
from lockstep_runtime.triggers.gate import approve
from lockstep_runtime.triggers.label import withdrawn
from lockstep_runtime.work import allowance, prompts, stages
from lockstep_runtime.work.checks import Checker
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
) -> HandOff:
    """`save` is called before every model call too, so that a job that is killed leaves a true account.

    A backtest brings an engine of its own, and runs more tests `afterwards`, while the workspace stands.
    """
    packer = Packer(job, State(job.plan.model, dict(job.plan.models)), datetime.now(UTC), job.event.head)

    def checkpoint() -> None:
        save(packer.pack("errored", UNFINISHED))

    checkpoint()
    with contextlib.ExitStack() as cleanup:
        try:
            announce = announcer(packer.state, job.secrets, show)
            _run(job, _approved(job), packer, cleanup, checkpoint, announce, hear, bare, opener)
            handoff = packer.pack("succeeded", "")
        except (Exception, KeyboardInterrupt) as error:
            handoff = packer.pack(*_ending(error))
        save(handoff)
        if packer.work:
            afterwards(handoff, *packer.work[1:])
    return handoff


def _ending(error: BaseException) -> tuple[Status, str]:
    match error:
        case Ended():
            return error.status, error.reason
        case Refused():
            return "blocked", str(error)
        case KeyboardInterrupt():
            return "halted", str(error) or "a person interrupted the run"
        case LockstepError():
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
) -> None:
    """Builds each part with what it uses, the cheapest refusals first, and then runs the stages."""
    state, parked, packer.base = packer.state, approval.parked, approval.base
    check_room(job.git, job.remote, job.plan.strategy)
    if job.plan.outputs == ("review",) and approval.pull is None:
        raise Refused(f"{job.plan.strategy} only writes reviews, and this run is not about a pull request")
    plan = allowance.carry_on(job.plan, parked, state) if parked else job.plan
    deadline = Deadline.after(plan.limits.minutes)
    allowance.grant(plan, job.ledger, parked, state.budget, packer.started.date())

    deadline.wait_for(partial(job.git.ensure_commit, job.remote, approval.base))
    diff = deadline.wait_for(partial(job.forge.pull_diff, approval.pull.number)) if approval.pull else ""
    workspace = cleanup.enter_context(
        open_workspace(
            plan, job.git, approval.base, deadline, job.secrets, env=os.environ, bare=bare, remote=job.remote
        )
    )
    prover = Prover(plan, workspace, deadline, revising=approval.revises)
    state.stage_start = workspace.base_tree
    state.look(workspace.base_tree)
    packer.work = plan, workspace, prover

    screen = Screen(state, job.secrets, blocks=plan.scan == "block")
    screen.admit(prompts.outside_texts(approval, diff))
    before_check = deadline.leaving(prover.reserve_seconds)
    meter = Meter(
        state, plan.limits, before_check, lambda: _halted(job) or withdrawn(job, approval), checkpoint
    )
    engine = cleanup.enter_context(opener(Supplies(plan, workspace, meter, announce, on_reply)))
    if plan.runs_commands:
        announce("setting up")
        # A pull request may hold a model's code, and `setup` runs outside the sandbox.
        workspace.prepare(trusted=job.event.head if approval.pull else None)
        announce("checking the base")
        prover.baseline()
    checker = Checker(plan, workspace, prover, state, approval.revises, announce)
    if parked:
        stages.restore(parked, checker)

    tools = files.tools(workspace, state, deadline, plan.skills) | commands.tools(workspace, prover)
    tools |= requests.tools(plan, workspace, state, diff)
    for server in plan.mcp:
        announce(f"starting the MCP server {server.name}")
        tools |= cleanup.enter_context(servers.started(server, workspace, deadline, prover, screen))
    toolbox = Toolbox(tools, plan, workspace, state, screen, announce)
    stages.run_stages(approval, prompts.subject(approval, diff, job.secrets), engine, toolbox, checker, meter)
