"""Tells whoever gave a command that it was heard, while the work job, which cannot write, begins."""

import os

from lockstep_runtime.errors import LockstepError
from lockstep_runtime.forge import activity
from lockstep_runtime.job import Job
from lockstep_runtime.ledger import halt
from lockstep_runtime.triggers.command import is_acknowledged
from lockstep_runtime.triggers.gate import approve


def acknowledge(job: Job) -> str:
    """Says what it did. It is a courtesy, so it never fails the run."""
    forge, comment = activity.connected(job.forge), job.event.comment_id
    try:
        if reason := halt.disabled(os.environ) or halt.halted(job.git, job.remote):
            return reason
        approve(job)
        if not (forge and comment and is_acknowledged(job.plan)):
            return "there is no command to acknowledge"
        activity.react(forge, comment)
    except LockstepError as error:
        return str(error)
    return "the command is acknowledged"
