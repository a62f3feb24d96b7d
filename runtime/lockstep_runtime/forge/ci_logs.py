"""What the project's own CI printed, cut down to the steps that failed."""

import re
from collections.abc import Iterator
from datetime import datetime, timedelta
from typing import Any

from lockstep_runtime.forge.payloads import parse
from lockstep_runtime.forge.rest import RestForge
from lockstep_runtime.formats import Frozen
from lockstep_runtime.text.log import without_colours

MAX_JOBS = 5
LOG_BYTES = 8 << 20
_STAMPED = re.compile(r"(\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d)[.\d]*Z ?")
_STEP_START = re.compile(r"(?m)^(?=##\[group\]Run |Post job cleanup)")
_FAILED = ("failure", "timed_out")


class _Step(Frozen, frozen=True):
    name: str = ""
    conclusion: str | None = None
    started_at: datetime | None = None
    completed_at: datetime | None = None


class _Job(Frozen, frozen=True):
    id: int
    name: str = ""
    conclusion: str | None = None
    steps: tuple[_Step, ...] | None = None


def failed_runs(forge: RestForge, commit: str) -> list[int]:
    """Not lockstep's own."""
    reply = forge.api.get(f"{forge.path}/actions/runs", {"head_sha": commit, "status": "failure"})
    runs = parse(parse(reply, dict[str, Any]).get("workflow_runs") or [], list[dict[str, Any]])
    return [int(run["id"]) for run in runs if not re.search(r"(^|/)lockstep-", str(run.get("path")))]


def failures(forge: RestForge, run: int) -> Iterator[str]:
    """A text for each job that failed."""
    size = {"per_page": 100} if forge.api.kind == "github" else {"limit": 50}
    reply = parse(forge.api.get(f"{forge.path}/actions/runs/{run}/jobs", size), dict[str, Any])
    failed = [job for job in parse(reply.get("jobs") or [], list[_Job]) if job.conclusion in _FAILED]
    for job in failed[:MAX_JOBS]:
        log = forge.api.download(f"{forge.api.url}{forge.path}/actions/jobs/{job.id}/logs", LOG_BYTES)
        steps = [step for step in job.steps or () if step.conclusion in _FAILED]
        names = "".join(f", in the step {step.name}" for step in steps)
        yield f"The job {job.name} failed{names}:\n{cut_down(log.decode('utf-8-sig', 'replace'), steps)}"
    if more := failed[MAX_JOBS:]:
        yield f"These jobs failed too: {', '.join(job.name for job in more)}"


def cut_down(log: str, failed: list[_Step] | None = None) -> str:
    """GitHub marks its steps and their errors. Elsewhere, the lines' times tell."""
    lines = [(_STAMPED.match(line), line) for line in without_colours(log).splitlines()]
    plain = [(stamp and stamp[1], line[stamp.end() if stamp else 0 :]) for stamp, line in lines]
    whole = "\n".join(line for _, line in plain)
    if marked := [step for step in _STEP_START.split(whole) if "##[error]" in step]:
        return "".join(marked).strip()
    timed = (line for stamp, line in plain if stamp and any(_is_in(stamp, step) for step in failed or ()))
    return "\n".join(timed) or whole


def _is_in(stamp: str, step: _Step) -> bool:
    start, end = step.started_at, step.completed_at
    return bool(start and end and start <= datetime.fromisoformat(f"{stamp}Z") <= end + timedelta(seconds=1))
