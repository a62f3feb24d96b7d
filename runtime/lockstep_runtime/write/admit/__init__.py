"""Admission: every rule is checked afresh, and nothing is written but the claim on the approval."""

import os
from dataclasses import replace

from lockstep_runtime.errors import BadInput, LockstepError, Refused
from lockstep_runtime.handoff import HandOff
from lockstep_runtime.job import Job
from lockstep_runtime.ledger import halt, parking
from lockstep_runtime.record import Record, Status
from lockstep_runtime.triggers.approval import Ignored
from lockstep_runtime.triggers.gate import approve
from lockstep_runtime.triggers.label import withdrawn
from lockstep_runtime.write.admit import keeping, reading, rules
from lockstep_runtime.write.verdict import Verdict


def admit(job: Job, artifact: bytes | None, begun: Record | None) -> Verdict:
    """`begun` is what an earlier try of this job left in the ledger."""
    try:
        handoff, unread = reading.read(job, artifact), ""
    except BadInput as error:
        handoff, unread = None, str(error)
    try:
        verdict = _claimed(job, _judge(job, handoff, unread, begun))
    except LockstepError as error:
        reason = f"the write job could not check the run: {error}"
        verdict = Verdict("errored", reason, handoff=handoff, error=error)
    return replace(verdict, kept=keeping.kept(job, handoff, verdict.admitted))


def _judge(job: Job, handoff: HandOff | None, unread: str, begun: Record | None) -> Verdict:
    """Every check runs. The first ending in the list is the one recorded; the reason names them all."""
    endings: list[tuple[Status, str]] = []
    approval, admitted, quiet = None, None, False
    if reason := halt.disabled(os.environ) or halt.halted(job.git, job.remote):
        endings.append(("halted", reason))
    try:
        approval = approve(job, handoff.base if handoff else None)
    except Refused as refusal:
        endings.append(("blocked", str(refusal)))
        quiet = isinstance(refusal, Ignored)
    # Parking takes the label off, so a write job that is run again may be looking at its own doing.
    claimed = bool(approval and approval.key and job.ledger.holder(approval.key) == job.run)
    swapped = claimed and handoff is not None and handoff.status == "parked"
    if approval and not swapped and (reason := withdrawn(job, approval)):
        endings.append(("halted", reason))
    if handoff is None:
        endings.append(("errored", unread))
    elif approval:
        job.git.ensure_commit(job.remote, approval.base)
        try:
            admitted = rules.admitted(job, approval, handoff)
        except Refused as refusal:
            endings.append(("blocked", str(refusal)))
    if admitted and not endings:
        endings.append((admitted.status, admitted.reason))
    elif begun and begun.approved:
        endings.append(("errored", "an earlier try of the write job may have published part of its result"))
    reasons = "; ".join(dict.fromkeys(reason for _, reason in endings))
    return Verdict(endings[0][0], reasons, approval, admitted or handoff, admitted is not None, quiet)


def _claimed(job: Job, verdict: Verdict) -> Verdict:
    """Two runs can both be approved. Only the first to claim the approval writes."""
    resumed = verdict.continued and parking.claim_key(verdict.continued)
    for key in filter(None, [verdict.approval.key if verdict.approval else None, resumed]):
        if not job.ledger.claim(key, job.run):
            reason = f"run {job.ledger.holder(key)} has used this approval"
            return replace(verdict, status="blocked", reason=reason, quiet=True, outrun=True)
    return verdict
