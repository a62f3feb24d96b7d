"""A run in progress: the parts that its stages and tools work with."""

from collections.abc import Callable
from dataclasses import dataclass

from lockstep_runtime.job import Job
from lockstep_runtime.plan import Plan
from lockstep_runtime.text.log import inert_line
from lockstep_runtime.triggers.approval import Approval
from lockstep_runtime.work.ending import Deadline
from lockstep_runtime.work.model.conversation import Json
from lockstep_runtime.work.proof import Prover
from lockstep_runtime.work.state import Progress, State
from lockstep_runtime.work.workspace import Workspace

# Told the content and the stop reason of each of the model's replies.
OnReply = Callable[[list[Json], str], None]


@dataclass(frozen=True)
class Run:
    job: Job
    plan: Plan  # the job's plan, under a parked run's limits where those are tighter
    approval: Approval
    diff: str  # of the pull request that the run is about, if any
    workspace: Workspace
    prover: Prover
    deadline: Deadline
    state: State
    show: Callable[[Progress], None]

    def report(self, doing: str) -> None:
        line = inert_line(self.job.secrets.redact(doing).partition("\n")[0][:100])
        self.show(Progress(self.state.stage or "start", self.state.turns, line, self.state.meter.cost_usd))
