"""Checks the hand-off against every rule again. Its only write is the claim on the approval."""

import os
from dataclasses import replace

from lockstep_runtime.errors import BadInput, LockstepError, Refused
from lockstep_runtime.handoff import HandOff
from lockstep_runtime.job.context import Job
from lockstep_runtime.ledger import halt, parked_runs
from lockstep_runtime.record import Ending, Record
from lockstep_runtime.triggers.approval import Ignored
from lockstep_runtime.triggers.gate import approve
from lockstep_runtime.triggers.label import withdrawal_reason
from lockstep_runtime.triggers.merging import with_merge
from lockstep_runtime.write.admit import kept_patch, parse_handoff, rules
from lockstep_runtime.write.verdict import PUBLISHED_STATUSES, Verdict


def admit(job: Job, artifact: bytes | None, provisional: Record | None) -> Verdict:
    """Check the hand-off in `artifact`, claim the approval, and return the verdict.

    `provisional` is the provisional record that an earlier try of this job left in the ledger.
    """
    try:
        handoff = parse_handoff.read(job, artifact)
        read_error = None
    except BadInput as error:
        handoff = None
        read_error = error
    try:
        verdict = _claimed(job, _judge(job, handoff, read_error, provisional))
    except LockstepError as error:
        reason = f"the write job could not check the run: {error}"
        verdict = Verdict("errored", reason, code=error.code, handoff=handoff, error=error)
    return replace(verdict, kept=kept_patch.patch_to_keep(job, handoff, verdict.admitted))


def _judge(
    job: Job, handoff: HandOff | None, read_error: BadInput | None, provisional: Record | None
) -> Verdict:
    """Run every check. The first failure decides the status and the code, and the reason lists them all."""
    outcomes: list[Ending] = []
    approval = None
    admitted = None
    quiet = False
    if reason := halt.disabled(os.environ):
        outcomes.append(Ending("halted", reason, code="runs-disabled"))
    elif reason := halt.halted(job.git, job.remote):
        outcomes.append(Ending("halted", reason, code="runs-halted"))
    try:
        approval = approve(job, handoff)
    except Refused as refusal:
        outcomes.append(Ending("blocked", str(refusal), refusal.code))
        quiet = isinstance(refusal, Ignored)
    # Parking removes the label, so a re-run of the write job must not take that for a withdrawal.
    claimed = bool(approval and approval.key and job.ledger.holder(approval.key) == job.run)
    removed_label_itself = claimed and handoff is not None and handoff.status == "parked"
    if approval and not removed_label_itself and (reason := withdrawal_reason(job, approval)):
        outcomes.append(Ending("halted", reason, code="approval-withdrawn"))
    if read_error:
        outcomes.append(Ending("errored", str(read_error), read_error.code))
    elif handoff and approval:
        job.git.ensure_commit(job.remote, approval.base)
        try:
            # A run that was refused before its first stage has no merge, and its reason is the reply.
            if handoff.change or handoff.stage is not None or handoff.status in PUBLISHED_STATUSES:
                approval = with_merge(job, approval)
            admitted = rules.check_handoff(job, approval, handoff)
        except Refused as refusal:
            outcomes.append(Ending("blocked", str(refusal), refusal.code))
    if admitted and not outcomes:
        outcomes.append(Ending(admitted.status, admitted.reason, admitted.code))
    elif provisional and provisional.approved:
        reason = "an earlier try of the write job may have published part of its result"
        outcomes.append(Ending("errored", reason, code="write-partly-published"))
    reasons = "; ".join(dict.fromkeys(outcome.reason for outcome in outcomes))
    first = outcomes[0]
    return Verdict(
        first.status, reasons, approval, admitted or handoff, admitted is not None, quiet, code=first.code
    )


def _claimed(job: Job, verdict: Verdict) -> Verdict:
    """Claim the approval in the ledger, and return a blocked verdict if another run claimed it first.

    Two runs can both be approved, but only the first to claim the approval may write.
    """
    resumed = verdict.continued and parked_runs.claim_key(verdict.continued)
    for key in filter(None, [verdict.approval.key if verdict.approval else None, resumed]):
        if not job.ledger.claim(key, job.run):
            reason = f"run {job.ledger.holder(key)} has used this approval"
            return replace(
                verdict, status="blocked", reason=reason, code="approval-used", quiet=True, lost_claim=True
            )
    return verdict
