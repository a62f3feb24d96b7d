"""A writer's own words, which the model is meant to follow."""

from lockstep_runtime.job import Job
from lockstep_runtime.triggers.approval import Approval


def asked_of(job: Job, approval: Approval) -> dict[str, str]:
    """By their source. A run that was parked keeps what it was first asked."""
    event, asked = job.event, {}
    if wanted := job.plan.on.inputs:
        given = (f"{name}: {event.inputs.get(name) or each.default or ''}" for name, each in wanted.items())
        asked["inputs"] = "\n".join(["The run has these inputs:", *given])
    if event.comment:
        asked["command"] = f"{event.comment.author}, a maintainer, asks:\n{event.comment.body}"
    earlier = approval.parked.asked if approval.parked else {}
    if "command" in earlier and "command" in asked:
        return earlier | {"command": f"{earlier['command']}\n\n{asked['command']}"}
    return asked | earlier
