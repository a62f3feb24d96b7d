"""How the run ended. Admission decides it before anything is written; publishing and the record obey it."""

from dataclasses import dataclass

from lockstep_runtime.errors import LockstepError, Refused
from lockstep_runtime.forge import ForgeError
from lockstep_runtime.handoff import HandOff
from lockstep_runtime.job import Job
from lockstep_runtime.plan import Plan
from lockstep_runtime.record import DECIDED, Status
from lockstep_runtime.triggers.approval import Approval

# The endings whose staged outputs are written.
ACTED_ON = (*DECIDED, "parked")
# A re-run gets a new token, so even 401 may pass.
_PASSING = (None, 401, 408, 429)


@dataclass(frozen=True)
class Kept:
    base: str
    patch: bytes


@dataclass(frozen=True)
class Verdict:
    status: Status
    reason: str
    approval: Approval | None = None  # None: nobody authorised this run
    handoff: HandOff | None = None  # as it was read, unless it is admitted
    is_admitted: bool = False
    quiet: bool = False  # another run answers for the ticket
    outrun: bool = False  # another run claimed the approval first
    error: LockstepError | None = None  # what kept the checks from being made
    kept: Kept | None = None  # the change, for the ledger to hold unless a branch does

    @property
    def admitted(self) -> HandOff | None:
        """The hand-off, if it may be acted on."""
        return self.handoff if self.is_admitted and not self.outrun else None

    @property
    def continued(self) -> str | None:
        """The parked run that this one took up. One that never got to work leaves it for the next try."""
        parked, handoff = self.approval and self.approval.parked, self.admitted
        if parked and handoff and (handoff.turns > parked.record.turns or handoff.status in ACTED_ON):
            return parked.record.run
        return None


def allows_model(plan: Plan, approval: Approval | None, model: str) -> bool:
    """A resumed run keeps its model, for as long as policy allows that one."""
    kept = approval is not None and approval.parked is not None and approval.parked.record.model == model
    return model in plan.models or (kept and (plan.allow_models is None or model in plan.allow_models))


def rerun_can_help(job: Job, error: LockstepError) -> bool:
    if job.event.kind == "local" or isinstance(error, Refused):
        return False
    return not isinstance(error, ForgeError) or error.status in _PASSING or (error.status or 0) >= 500
