"""Resolve an entry's outputs, and check them against its policy and its triggers."""

from lockstep.spec import policy
from lockstep.spec.request import Request
from lockstep.spec.yaml_reader import Node
from lockstep_runtime.outputs import OUTPUTS, comment
from lockstep_runtime.outputs.interfaces import Entry
from lockstep_runtime.outputs.output import Output
from lockstep_runtime.plan import Stage, Triggers
from lockstep_runtime.triggers import enabled_triggers, multiplied, open_to_strangers

STRANGERS = "anyone can open an issue or a pull request, so a strategy that starts on one"
USE_A_LABEL = "remove it, or start the strategy with `on: {label: NAME}` alone"


def outputs_of(request: Request, on: Triggers) -> tuple[Output, ...]:
    """Return the entry's outputs, and report every problem with them. There are no default outputs.

    An output may be forbidden by policy, be unsafe under a trigger that anyone can fire, need a ticket that
    the run lacks, or have `spec_problems` of its own. A `labels` list that no output uses gets a warning.
    """
    log = request.log
    if not request.node.get("outputs"):
        fix = "add one such as `outputs: [comment]`, or `outputs: []` for the ledger alone"
        log.missing(request.entry.key, f"`{request.name}` lists no outputs", fix, code="missing-key")
    nodes = {OUTPUTS[item.value]: item for item in request.node.each("outputs")}
    entry = _entry(request, on, tuple(nodes))
    for output, node in nodes.items():
        request.check_allowed("allow-outputs", "output", node, output.name)
        if open_to_strangers(on) and not output.open_to_strangers:
            request.error(
                node,
                f"{STRANGERS} cannot have the `{output.name}` output",
                USE_A_LABEL,
                code="unsafe-for-strangers",
            )
            continue
        for problem in output.spec_problems(entry):
            report = log.missing if problem.is_absence else log.error
            report(request.place(node), problem.cause, problem.fix, code=problem.code)
    if (
        not any(output.uses_labels for output in nodes)
        and (unused := request.entry.get("labels"))
        and unused.value
    ):
        log.missing(
            unused.key,
            "no run can apply these labels",
            "add `labels` to `outputs`",
            "warning",
            code="setting-unused",
        )
    _check_ticket_outputs(request, on, nodes)
    return tuple(nodes)


def _entry(request: Request, on: Triggers, outputs: tuple[Output, ...]) -> Entry:
    """Describe the entry for its outputs, which cannot read a spec themselves."""
    triggers = [trigger for trigger, _ in enabled_triggers(on)]
    return Entry(
        on=on,
        has_labels=bool(request.node.each("labels")),
        stays_on_default_branch=bool(triggers) and not any(each.meets_branches for each in triggers),
        can_announce=any(output.comments or output.opens_pull_requests for output in outputs),
        forbidding_comments=policy.forbidding_layers(request.layers, "allow-outputs", comment.OUTPUT.name),
        only_on_command=bool(on.command) and len(triggers) == 1,
        committing_outputs=tuple(output.name for output in outputs if output.commits),
        ends_with_passing_tests=_ends_with_passing_tests(request.node.each("stages")),
    )


def _ends_with_passing_tests(nodes: list[Node]) -> bool:
    stages = [
        Stage(
            "", "", node.of("write", "none"), node.of("until", "answer"), change=node.of("change", "required")
        )
        for node in nodes
    ]
    writing = [stage for stage in stages if stage.write != "none"]
    are_plain = all(stage.goal.may_keep_behaviour and stage.change == "required" for stage in stages)
    return are_plain and bool(writing) and writing[-1].makes_a_fix


def _check_ticket_outputs(request: Request, on: Triggers, nodes: dict[Output, Node]) -> None:
    """Report outputs that need a ticket when a trigger starts runs that have no ticket.

    Such a run would pay for a result that it has nowhere to put.
    """
    output = next((output for output in nodes if output.needs_ticket), None)
    if output is None:
        return
    triggers = [trigger.key for trigger, _ in enabled_triggers(on)]
    ticketless = [trigger.key for trigger, _ in enabled_triggers(on) if trigger.never_has_ticket]
    ticketless = [key for key in ticketless if key not in multiplied(on)]
    has_other_output = any(other.stands_alone for other in nodes)
    name = output.name
    node = nodes[output]
    elsewhere = "the answer is on the run's summary page and in `lockstep history`"
    if ticketless and not has_other_output:
        cause = f"a run that `{ticketless[0]}` starts has no ticket, so its `{name}` output would be lost"
        fix = "add `ticket` to `outputs` and have the prompt file one, or remove that trigger"
        request.log.missing(request.place(node), cause, fix, code="output-needs-ticket")
    elif ticketless and ticketless == triggers and request.is_user_written(node):
        cause = f"no run of `{request.name}` has a ticket for the `{name}` output; {elsewhere}"
        request.log.missing(node.place, cause, "remove it from `outputs`", "note", code="output-needs-ticket")
    elif triggers == ["manual"] and not has_other_output and request.is_user_written(node):
        cause = f"the `{name}` output needs the input `ticket`; in a run without it, {elsewhere}"
        request.log.missing(
            node.place,
            cause,
            "to have it filed instead, add `ticket` to `outputs`",
            "note",
            code="output-needs-ticket",
        )
