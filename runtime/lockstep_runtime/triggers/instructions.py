"""Collects the instructions that a person with write access gave for a run, which the model should follow."""

import json

from lockstep_runtime.job.context import Job
from lockstep_runtime.text.truncate import cut
from lockstep_runtime.triggers.approval import Approval

RECORDED_INPUT = 2_000  # characters
MAX_PLACE = 300  # characters


def input_values(job: Job) -> dict[str, str]:
    """Return the value of each input that the plan declares: the one that was given, or else its default."""
    return {
        name: job.event.inputs.get(name) or each.default or "" for name, each in job.plan.on.inputs.items()
    }


def recorded_inputs(job: Job, approval: Approval | None) -> dict[str, str]:
    """Return the run's inputs for its record, without secrets. A resumed run keeps its earlier ones."""
    if approval and approval.parked:
        return approval.parked.record.inputs
    return {name: cut(job.secrets.redact(value), RECORDED_INPUT) for name, value in input_values(job).items()}


def instructions_for(job: Job, approval: Approval) -> dict[str, str]:
    """Return the instructions by source: "inputs" or "command". A resumed run keeps its earlier ones."""
    event = job.event
    instructions = {}
    if values := input_values(job):
        given = (f"{name}: {value}" for name, value in values.items())
        instructions["inputs"] = "\n".join(["The run has these inputs:", *given])
    if event.comment:
        # The pull request's author chose the file's name, so it is quoted.
        place = event.comment.place
        where = f", in a comment on {json.dumps(place[-MAX_PLACE:], ensure_ascii=False)}" if place else ""
        instructions["command"] = f"{event.comment.author}, a maintainer, asks{where}:\n{event.comment.body}"
    earlier = approval.parked.asked if approval.parked else {}
    if "command" in earlier and "command" in instructions:
        return earlier | {"command": f"{earlier['command']}\n\n{instructions['command']}"}
    return instructions | earlier
