"""The write job's last act: tell the workflow which `after` jobs to start, and save their result file."""

import os
from pathlib import Path

from lockstep_runtime import after, formats
from lockstep_runtime.job.context import Job
from lockstep_runtime.ledger import halt
from lockstep_runtime.record import Record
from lockstep_runtime.text.log import log


def start(job: Job, record: Record, folder: Path) -> dict[str, str]:
    """Save the result in `folder` if any `after` job is due, and return the step's outputs.

    The outputs hold no text of the model's, so no expression in the workflow can expand any.
    """
    if not job.plan.after:
        return {}
    # The record may be from an earlier try of this job, so it does not show that runs are still allowed.
    stopped = job.refusal or halt.disabled(os.environ) or halt.halted(job.git, job.remote)
    outputs = {}
    for each in job.plan.after:
        if reason := stopped or after.why_skipped(job.plan, each, record):
            log(f"the job {each.job_id} is skipped: {reason}", job.secrets)
        else:
            outputs[each.job_id] = "due"
    if not outputs:
        return {}
    content = formats.encode(after.result_of(record, job.forge, job.event.ticket, job.secrets))
    folder.mkdir(parents=True, exist_ok=True)
    (folder / after.FILE_NAME).write_bytes(content)
    return outputs | {"result": formats.digest(content)}
