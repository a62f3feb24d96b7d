"""The registry of outputs, and the questions that other code asks about a plan's outputs.

Each output is one module of this package. Every compile loads them, so they import nothing that is slow.
"""

from typing import Any

from lockstep_runtime.errors import BadInput
from lockstep_runtime.outputs import (
    backport,
    close,
    comment,
    labels,
    merge_commit,
    pull_request,
    push,
    release_notes,
    review,
    ticket,
)
from lockstep_runtime.outputs.merging import MergingOutput
from lockstep_runtime.outputs.output import Output, StagedOutput
from lockstep_runtime.plan import CORE_TOOLS, LIMITS, Plan

# The schema lists the outputs, and the model is offered their tools, in this order.
OUTPUTS: dict[str, Output] = {
    output.name: output
    for output in (
        pull_request.OUTPUT,
        ticket.OUTPUT,
        comment.OUTPUT,
        labels.OUTPUT,
        review.OUTPUT,
        push.OUTPUT,
        release_notes.OUTPUT,
        backport.OUTPUT,
        merge_commit.OUTPUT,
        close.OUTPUT,
    )
}


def staged_outputs() -> list[StagedOutput[Any]]:
    """Return every output that carries its own data through the hand-off."""
    return [output for output in OUTPUTS.values() if isinstance(output, StagedOutput)]


def by_tool() -> dict[str, StagedOutput[Any]]:
    """Return every output that has a tool, by the tool's name."""
    return {output.tool: output for output in staged_outputs() if output.tool}


def all_tools() -> tuple[str, ...]:
    """Return the names of all of lockstep's own tools, in the order in which the model is offered them."""
    return (*CORE_TOOLS, *by_tool())


def enabled(plan: Plan) -> list[Output]:
    """Return the plan's outputs in the registry's order, or raise BadInput if one is unknown."""
    if unknown := [name for name in plan.outputs if name not in OUTPUTS]:
        raise BadInput(
            f"the plan of {plan.strategy} has the output `{unknown[0]}`, which this version of lockstep does "
            "not know; upgrade lockstep, or compile again",
            code="output-unknown",
        )
    return [output for name, output in OUTPUTS.items() if name in plan.outputs]


def commits(plan: Plan) -> bool:
    """Whether an output makes a commit of the change."""
    return any(output.commits for output in enabled(plan))


def opens_pull_requests(plan: Plan) -> bool:
    """Whether an output opens a pull request, or would do so outside shadow mode."""
    return any(output.opens_pull_requests for output in enabled(plan))


def proposes(plan: Plan) -> bool:
    """Whether a run may really open a pull request."""
    return plan.mode == "live" and opens_pull_requests(plan)


def pushes(plan: Plan) -> bool:
    """Whether an output may write to a branch that is someone else's."""
    return any(output.pushes for output in enabled(plan))


def revises(plan: Plan) -> bool:
    """Whether a run on a pull request is a revision. Only the strategy's own proposals may be revised."""
    return opens_pull_requests(plan) and not (pushes(plan) or merging_output(plan))


def merging_output(plan: Plan) -> MergingOutput | None:
    """Return the output that makes a run start from a merge or a cherry-pick, if the plan has one."""
    return next((output for output in enabled(plan) if isinstance(output, MergingOutput)), None)


def takes_merged_pulls(plan: Plan) -> bool:
    """Whether a run is about a pull request that has been merged, and leaves its branch alone."""
    output = merging_output(plan)
    return output is not None and output.takes_merged_pulls


def counts_proposals(plan: Plan) -> bool:
    """Whether `max-open` applies now or after an exception expires.

    The workflow's permissions must cover both cases.
    """
    lowest = min([plan.limits.max_open, *(lapse.limits.max_open for lapse in plan.lapses)])
    return proposes(plan) and lowest < LIMITS["max-open"].floor


def comments(plan: Plan) -> bool:
    """Whether an output lets the run report in a comment."""
    return any(output.comments for output in enabled(plan))


def files_tickets(plan: Plan) -> bool:
    """Whether an output lets the run file tickets."""
    return any(output.files_tickets for output in enabled(plan))


def closes_ticket(plan: Plan) -> bool:
    """Whether an output may close the run's own ticket."""
    return any(output.closes_ticket for output in enabled(plan))


def reviews(plan: Plan) -> bool:
    """Whether an output is about a pull request's diff."""
    return any(output.reviews for output in enabled(plan))
