"""The work job, from approval to hand-off. It produces a hand-off however the run ends."""

import contextlib
import os
import threading
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import partial

from msgspec.structs import replace

from lockstep_runtime.deadline import Deadline, Ended
from lockstep_runtime.errors import LockstepError, Refused, code_of
from lockstep_runtime.git.repository import GitError
from lockstep_runtime.handoff import HandOff
from lockstep_runtime.job.context import Job
from lockstep_runtime.job.signals import interruptible
from lockstep_runtime.ledger import halt
from lockstep_runtime.plan import Plan
from lockstep_runtime.proof.prover import Prover
from lockstep_runtime.record import Ending, Finding
from lockstep_runtime.rules.guides import protecting_guides
from lockstep_runtime.triggers.approval import Approval
from lockstep_runtime.triggers.gate import approve, is_trusted
from lockstep_runtime.triggers.label import withdrawal_reason
from lockstep_runtime.triggers.merging import with_merge
from lockstep_runtime.work import allowance, bug_requests, candidates, merging, preflight, stages
from lockstep_runtime.work.checks import Checker
from lockstep_runtime.work.context.briefing import Briefing, build_briefing
from lockstep_runtime.work.engines import open_engine
from lockstep_runtime.work.engines.engine import EngineContext, OpenEngine
from lockstep_runtime.work.handoff_builder import HandOffBuilder
from lockstep_runtime.work.meter import Meter
from lockstep_runtime.work.observer import Observer
from lockstep_runtime.work.person import Person
from lockstep_runtime.work.stages import Worker
from lockstep_runtime.work.state import Announce, State, make_announcer
from lockstep_runtime.work.state_parts import ModelChoice
from lockstep_runtime.work.text_screen import Screen
from lockstep_runtime.work.tools import commands, files, remote_servers, requests, search_tools, servers
from lockstep_runtime.work.tools.tool import Tool
from lockstep_runtime.work.tools.toolbox import Toolbox
from lockstep_runtime.workspace import history
from lockstep_runtime.workspace.carried_caches import CarriedCaches
from lockstep_runtime.workspace.checkout import open_workspace

UNFINISHED = "the work job was stopped before it finished"


def work(
    job: Job,
    observer: Observer,
    *,
    no_sandbox: bool = False,
    opener: OpenEngine = open_engine,
    person: Person | None = None,
    carried: CarriedCaches | None = None,
) -> HandOff:
    """Run the job's stages, report to `observer` along the way, and return the hand-off.

    A backtest passes its own engine as `opener`, and the build caches of earlier commits as `carried`.
    """
    state = State(ModelChoice(job.plan.model, dict(job.plan.models)))
    first = HandOffBuilder(job, state, datetime.now(UTC), job.event.head)
    with contextlib.ExitStack() as cleanup:
        run = _Run(job, first, cleanup, observer, no_sandbox, opener, person or Person(), carried)
        ending = Ending("succeeded")
        try:
            run.checkpoint(first)
            with interruptible():
                run.go(_approved(job))
        except (Exception, KeyboardInterrupt) as error:
            ending = _ending(error)
        builder = run.end()
        handoff = builder.pack(ending)
        is_saved = _try_save(observer, handoff)
        if builder.work:
            observer.on_finish(handoff, *builder.work[1:])
    if not is_saved:  # the workspace is gone now, which may have made room
        _try_save(observer, handoff)
    return handoff


def _try_save(observer: Observer, handoff: HandOff) -> bool:
    """Save the hand-off and return whether that worked. If it did not, the last checkpoint remains."""
    try:
        observer.save(handoff)
    except OSError:
        return False
    return True


def _ending(error: BaseException) -> Ending:
    """Return the ending of a run that `error` stopped."""
    match error:
        case Ended():
            return Ending(error.status, error.reason, error.code)
        case Refused():
            return Ending("blocked", str(error), error.code)
        case KeyboardInterrupt():
            return Ending("halted", str(error) or "a person interrupted the run", code_of(error))
        case LockstepError() | OSError():
            return Ending("errored", str(error), code_of(error))
        case _:
            return Ending("errored", f"{type(error).__name__}: {error}", code_of(error))


def _halted(job: Job) -> Ended | None:
    reason = halt.halted(job.git, job.remote or job.watched)
    return Ended("halted", reason, code="runs-halted") if reason else None


def _withdrawn(job: Job, approval: Approval) -> Ended | None:
    reason = withdrawal_reason(job, approval)
    return Ended("halted", reason, code="approval-withdrawn") if reason else None


def _approved(job: Job) -> Approval:
    """Return the run's approval. Raise if runs are halted or this run has already ended."""
    if reason := halt.disabled(os.environ):
        raise Ended("halted", reason, code="runs-disabled")
    if ended := _halted(job):
        raise ended
    if job.ledger.find(job.run):
        raise Refused(
            f"run {job.run} has ended already; put the label on again for a new one", code="run-already-ended"
        )
    return approve(job)


@dataclass
class _Run:
    """One run in progress. It builds the workers, runs the stages and saves checkpoints."""

    job: Job
    first: HandOffBuilder
    cleanup: contextlib.ExitStack
    observer: Observer
    no_sandbox: bool
    opener: OpenEngine
    person: Person
    carried: CarriedCaches | None
    # The meter, the hand-off and all candidates share one lock, so that they cannot deadlock.
    _lock: threading.Condition = field(default_factory=threading.Condition)
    _builders: dict[Worker, HandOffBuilder] = field(default_factory=dict)
    _kept: HandOffBuilder | None = None
    _furthest: HandOff | None = None  # of the last candidate that had changed something
    _briefing: Briefing | None = None
    _is_over: bool = False

    def checkpoint(self, builder: HandOffBuilder) -> None:
        """Save a provisional hand-off, in case the job is killed.

        Each candidate packs its own work, because only it knows when its files are not being written. Once a
        candidate is proven, that candidate's work is saved instead.
        """
        with self._lock:
            if self._is_over:  # an external engine's call may outlive the run
                return
            builder = self._kept or builder
            handoff = builder.pack(Ending("errored", UNFINISHED, code="work-unfinished"))
            if builder.state.candidate and builder.state.trees.last != builder.state.stages.start_tree:
                self._furthest = handoff
            elif builder.state.candidate and self._furthest:  # only the spend has changed
                spend = ("seconds", "turns", "tokens", "cost_usd", "unmeasured_usd")
                handoff = replace(self._furthest, **{name: getattr(handoff, name) for name in spend})
            self.observer.save(handoff)

    def keep(self, worker: Worker) -> None:
        """Choose `worker` as the worker whose work is handed off."""
        with self._lock:
            self._kept = self._builders[worker]

    def end(self) -> HandOffBuilder:
        """Stop saving checkpoints, and return the packer for the final hand-off."""
        with self._lock:
            self._is_over = True
        return self._kept or self.first

    def go(self, approval: Approval) -> None:
        """Run the remaining stages.

        The cheapest reasons to refuse are checked first, and every workspace is ready before any model is
        called.
        """
        job = self.job
        first = self.first
        parked = approval.parked
        first.base = approval.base
        first.merged_with = approval.merged_with
        preflight.check(job, approval)
        plan = allowance.resume_parked(job.plan, parked, first.state) if parked else job.plan
        deadline = Deadline.after(plan.limits.minutes)
        allowance.grant(job, plan, parked, first.state.budget, first.started.date())
        approval = deadline.wait_for(partial(with_merge, job, approval))
        if approval.merge:
            merging.check_rules(job, approval.merge)
        deadline.wait_for(partial(job.git.ensure_commit, job.remote, approval.base))
        plan = protecting_guides(plan, job.git, job.event.head, approval.base)
        if plan.runs_commands:
            with contextlib.suppress(GitError):  # the model can do without
                deadline.wait_for(partial(history.fetch, job.git, job.remote, approval.base))

        worker = self._worker(first, plan, approval, deadline)
        remaining = plan.stages[len(parked.pause.finished) if parked else 0 :]
        # A candidate that parked the run with a question resumes its stage alone.
        not_started = remaining[1:] if parked else remaining
        count = plan.candidates if plan.candidate_stage in not_started else 1
        builders = [
            HandOffBuilder(job, first.state.rival(), first.started, first.base, first.merged_with)
            for _ in range(count - 1)
        ]
        rivals = [self._worker(builder, plan, approval, deadline) for builder in builders]
        if parked:
            stages.restore(parked.pause.finished, parked.change, worker.checker)
            worker.model = plan.model if remaining[0].model else first.state.models.current
        for stage in remaining:
            if worker.finish_without_model(stage):
                continue
            if rivals and stage is plan.candidate_stage:
                worker = candidates.run_candidates([worker, *rivals], stage, self.keep)
            else:
                worker.do(stage)
            if worker.ran_out:
                break
        worker.close()

    def _worker(self, builder: HandOffBuilder, plan: Plan, approval: Approval, deadline: Deadline) -> Worker:
        """Build a worker with its own workspace, prover, engine and tools."""
        job = self.job
        state = builder.state
        enter = self.cleanup.enter_context
        announce = make_announcer(state, job.secrets, self.observer.on_progress)
        checkpoint = partial(self.checkpoint, builder)
        workspace = enter(
            open_workspace(
                plan,
                job.git,
                approval.work_base,
                deadline,
                job.secrets,
                env=os.environ,
                no_sandbox=self.no_sandbox,
                remote=job.remote,
                carried=self.carried,
            )
        )
        prover = Prover(plan, workspace, deadline, revising=approval.revises)
        state.stages.start_from(workspace.base_tree)
        state.trees.record(workspace.base_tree)
        builder.work = plan, workspace, prover

        screen = Screen(state, job.secrets, blocks=plan.scan == "block", on_step=self.observer.on_step)
        briefing = self._briefing = self._briefing or deadline.wait_for(
            partial(build_briefing, job, approval, screen, workspace.base_paths)
        )
        prover.expects_fix = approval.merge is None and bug_requests.asks_for_a_fix(job.event)
        prover.merge_parents = merging.parents_of(job, approval.merge, workspace)
        prover.ci_log = briefing.whole.get("ci-log", "")
        before_check = deadline.leaving(prover.reserve_seconds)
        meter = Meter(
            state,
            plan.limits,
            before_check,
            lambda: _halted(job) or _withdrawn(job, approval),
            checkpoint,
            self._lock,
        )
        engine = enter(
            self.opener(EngineContext(plan, workspace, meter, announce, self.observer.on_reply, screen))
        )
        remote_tools = self._remote_tools(plan, deadline, screen, prover, announce)
        if plan.runs_commands:
            announce("setting up")
            trusted = None if is_trusted(job, approval) else job.event.head
            workspace.prepare(
                trusted, sandboxed=bool(trusted) and plan.sandbox.branch_setup and not approval.revises
            )
            for advice in workspace.advice:
                state.findings.note(Finding("setup.other_version", text=advice))
                announce(advice)
            announce("checking the base")
            prover.baseline()
        checker = Checker(plan, workspace, prover, state, approval.revises, announce, checkpoint, screen.log)
        if approval.merge:
            merging.apply(job, approval.merge, workspace, state)
            checker = checker.for_merge(job.git, approval.merge)

        tools = files.tools(workspace, state, plan.skills) | search_tools.tools(
            workspace.git, state, deadline
        )
        tools |= commands.tools(checker) | requests.tools(plan, workspace, state, briefing, self.person)
        tools |= remote_tools
        for server in plan.sandboxed_servers:
            announce(f"starting the MCP server {server.name}")
            tools |= enter(servers.start_mcp_server(server, workspace, deadline, prover, screen))
        toolbox = Toolbox(tools, plan, workspace, state, screen, announce, checkpoint)
        worker = Worker(approval, briefing, engine, toolbox, checker, meter, self.person, plan.model)
        self._builders[worker] = builder
        return worker

    def _remote_tools(
        self, plan: Plan, deadline: Deadline, screen: Screen, prover: Prover, announce: Announce
    ) -> dict[str, Tool]:
        """Connect to the remote MCP servers, and return their tools. It is quick, so it precedes `setup`."""
        tools: dict[str, Tool] = {}
        for server in plan.remote_servers:
            if self.job.is_replay:
                tools |= remote_servers.stand_ins(server)
                continue
            remote_servers.check_still_allowed(server, self.first.started.date())
            announce(f"connecting to the MCP server {server.name}")
            tools |= self.cleanup.enter_context(
                remote_servers.open_remote_server(
                    server,
                    os.environ,
                    deadline,
                    screen,
                    prover.spare_seconds,
                    only_reads=plan.mode == "shadow",
                )
            )
        return tools
