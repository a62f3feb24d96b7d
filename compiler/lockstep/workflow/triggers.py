"""Combines a plan's triggers into one workflow's events, conditions and concurrency group."""

import json

from msgspec.structs import replace

from lockstep_runtime import outputs
from lockstep_runtime.forge.profile import ForgeProfile
from lockstep_runtime.forge.registry import FORGES
from lockstep_runtime.plan import Plan
from lockstep_runtime.triggers import enabled_triggers, listeners
from lockstep_runtime.triggers.expressions import literal, on_event
from lockstep_runtime.triggers.trigger import Listener


def events(plan: Plan) -> list[Listener]:
    """Return one listener for each event, with the merged filters of all the triggers that use the event."""
    joined: dict[str, Listener] = {}
    for listener in listeners(plan):
        earlier = joined.get(listener.event, Listener(listener.event))
        keys = listener.filters | earlier.filters
        filters = {key: [*listener.filters.get(key, ()), *earlier.filters.get(key, ())] for key in keys}
        joined[listener.event] = replace(
            listener,
            filters=filters,
            inputs=earlier.inputs | listener.inputs,
            why=listener.why or earlier.why,
        )
    return [joined[event] for event in sorted(joined)]


def conditions(plan: Plan) -> list[str]:
    """Return the expressions that must all be true for a run's first job to start."""
    required = [condition for listener in listeners(plan) for condition in listener.conditions]
    names = f"fromJSON({literal(json.dumps(plan.on.authors))})"
    for listener in listeners(plan):
        if listener.by_author and plan.on.authors:
            required.append(on_event(listener.event, listener.by_author.format(names)))
    return list(dict.fromkeys(required))


def takes_turns(plan: Plan) -> bool:
    """Whether a person can ask for several runs that would each commit to the same pull request."""
    return outputs.commits(plan) and any(trigger.reads_pull_anew for trigger, _ in enabled_triggers(plan.on))


def concurrency_group(plan: Plan, forge: ForgeProfile) -> str:
    """Return the concurrency group in which a run waits for the earlier runs on its ticket.

    Most forges keep only one waiting run in a group, and cancel it when another arrives. There,
    each request from a person gets its own group, and the start job makes the runs take turns.
    """
    numbers = " || ".join(listener.ticket for listener in events(plan) if listener.ticket)
    parts = ["github.workflow", numbers]
    for listener in listeners(plan):
        parts += listener.queues
        if not (forge.workflow.keeps_queued_runs and takes_turns(plan)):
            parts.append(listener.own_queue)
    return "-".join(f"${{{{ {part} }}}}" for part in dict.fromkeys(parts) if part)


def base_to_check_out(plan: Plan) -> str | None:
    """Return an expression for the trusted ref that the jobs check out, or None for the forge's default.

    A model may have written the pull request, and `before` and `setup` run outside the sandbox.
    """
    refs = [listener.checkout for listener in listeners(plan) if listener.checkout]
    acts = plan.runs_commands or plan.jobs.before or outputs.commits(plan)
    if acts and any(listener.event == "pull_request" for listener in listeners(plan)):
        refs.insert(0, FORGES[plan.forge].workflow.pull_base)
    return " || ".join(refs) or None
