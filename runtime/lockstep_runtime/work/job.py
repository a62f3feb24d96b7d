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
from lockstep_runtime.triggers.gate import approve
from lockstep_runtime.work import allowance, prompts, scanner
from lockstep_runtime.work.ending import Deadline, Ended
from lockstep_runtime.work.packing import Packer
from lockstep_runtime.work.proof import Prover
from lockstep_runtime.work.run import OnReply, Run
from lockstep_runtime.work.state import Progress, State
from lockstep_runtime.work.workspace import open_workspace

UNFINISHED = "the work job was stopped before it finished"


def work(
    job: Job,
    *,
    save: Callable[[HandOff], None],
    show: Callable[[Progress], None],
    bare: bool = False,
    hear: OnReply = lambda *_: None,
) -> HandOff:
    """`save` is called before every model call too, so that a job that is killed leaves a true account."""
    packer = Packer(job, State(job.plan.model, dict(job.plan.models)), datetime.now(UTC), job.event.head)

    def checkpoint() -> None:
        save(packer.pack("errored", UNFINISHED))

    checkpoint()
    with contextlib.ExitStack() as cleanup:
        try:
            run = _open_run(job, packer, cleanup, show, bare)
            _scan_subject(run)
            # Imported late: the SDK takes seconds to load, and a refused run has no need of it.
            from lockstep_runtime.work.stages import run_stages

            run_stages(run, cleanup, checkpoint, hear)
            handoff = packer.pack("succeeded", "")
        except (Exception, KeyboardInterrupt) as error:
            handoff = packer.pack(*_ending(error))
        save(handoff)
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


def _open_run(
    job: Job, packer: Packer, cleanup: contextlib.ExitStack, show: Callable[[Progress], None], bare: bool
) -> Run:
    if reason := halt.disabled(os.environ) or halt.halted(job.git, job.remote or job.watched):
        raise Ended("halted", reason)
    if job.ledger.find(job.run):
        raise Refused(f"run {job.run} has ended already; put the label on again for a new one")
    approval = approve(job)
    packer.base = approval.base
    check_room(job.git, job.remote, job.plan.strategy)
    if job.plan.outputs == ("review",) and approval.pull is None:
        raise Refused(f"{job.plan.strategy} only writes reviews, and this run is not about a pull request")
    plan = allowance.carry_on(job.plan, approval.parked, packer.state) if approval.parked else job.plan
    deadline = Deadline.after(plan.limits.minutes)
    allowance.grant(plan, job.ledger, approval.parked, packer.state.meter, packer.started.date())

    deadline.wait_for(partial(job.git.ensure_commit, job.remote, approval.base))
    diff = deadline.wait_for(partial(job.forge.pull_diff, approval.pull.number)) if approval.pull else ""
    workspace = cleanup.enter_context(
        open_workspace(plan, job.git, approval.base, deadline, job.secrets, env=os.environ, bare=bare)
    )
    prover = Prover(plan, workspace, deadline, revising=approval.revises)
    packer.state.stage_start = workspace.base_tree
    packer.state.look(workspace.base_tree)
    packer.run = Run(job, plan, approval, diff, workspace, prover, deadline, packer.state, show)
    return packer.run


def _scan_subject(run: Run) -> None:
    texts = prompts.outside_texts(run).items()
    findings = [found for source, text in texts for found in scanner.scan(text, source)]
    run.state.note(*findings)
    if findings and run.plan.scan == "block":
        matched = ", ".join(f"{finding.id} in the {finding.where}" for finding in findings)
        raise Refused(f"policy sets `scan: block`, and the scanner matched {matched}")
