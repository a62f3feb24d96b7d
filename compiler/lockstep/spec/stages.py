"""Resolve and check an entry's stages, and decide which tools each stage gets."""

import re

import msgspec

from lockstep.diagnostics import Fault, quoted, suggest
from lockstep.spec.outputs import STRANGERS, USE_A_LABEL
from lockstep.spec.policy import is_looser
from lockstep.spec.projects import is_set_anywhere
from lockstep.spec.request import Request
from lockstep.spec.yaml_reader import Node
from lockstep_runtime.outputs import all_tools, by_tool
from lockstep_runtime.outputs.merging import MergingOutput
from lockstep_runtime.outputs.output import Output
from lockstep_runtime.plan import COMMAND_TOOLS, EDITING_TOOLS, Effort, McpServer, Stage, Triggers
from lockstep_runtime.triggers import enabled_triggers, open_to_strangers

MAX_REPEATS = 40
MAX_CANDIDATES = 8


def stages_of(
    request: Request, on: Triggers, outputs: tuple[Output, ...], servers: tuple[McpServer, ...]
) -> tuple[Stage, ...]:
    """Return the entry's checked stages, each with its tools and its effort resolved."""
    known = (*all_tools(), *(f"{server.name}__{tool}" for server in servers for tool in server.tools))
    stages: list[Stage] = []
    for number, node in enumerate(request.node.each("stages"), 1):
        stage = msgspec.convert({"name": f"stage-{number}", "prompt": ""} | node.data, Stage)
        tools = _tools(request, node, known, _withheld(request, stage, on, outputs))
        stage = msgspec.structs.replace(stage, tools=tools, effort=_effort(request, node.get("effort")))
        _check_order(request, node, stage, stages)
        _check_commands(request, node, stage, on)
        _check_writing(request, node, stage, outputs)
        stages.append(stage)
    if any(output.opens_pull_requests for output in outputs) and all(
        stage.write == "none" for stage in stages
    ):
        cause = f"no stage of `{request.name}` may change a file, so there is never a pull request"
        request.log.missing(
            request.entry.key,
            cause,
            "give a stage `write`, or drop that output",
            "warning",
            code="setting-unused",
        )
    return tuple(stages)


def _effort(request: Request, node: Node | None) -> Effort | None:
    """Return a stage's effort, lowered to the ceiling, or None if the stage sets no effort."""
    ceiling = request.rules["effort"]
    if node and is_looser("effort", node.value, ceiling.value):
        cause = (
            f"{request.name} asks for effort {node.value}; {ceiling.origin} tightens it to {ceiling.value}"
        )
        request.note(node, cause, code="lowered-by-policy")
        node = node.holding(ceiling.value)
    return node.value if node else None


def candidates_of(request: Request, stages: tuple[Stage, ...]) -> int:
    """Return the number of candidates, and report an error if it is too high or of no use."""
    node = request.node.get("candidates")
    count = int(request.node.of("candidates", 1))
    if count > MAX_CANDIDATES:
        request.error(
            node,
            "each candidate needs a workspace of its own",
            f"write {MAX_CANDIDATES} at most",
            code="too-many",
        )
    elif count > 1 and not any(stage.makes_a_fix for stage in stages):
        cause = f"no stage of `{request.name}` makes a change that tests prove, so nothing could pick one"
        request.log.missing(
            request.place(node),
            cause,
            "remove it, or give a stage `until: tests-pass`",
            code="candidates-need-tests",
        )
    return count


def has_memory(request: Request) -> bool:
    """Return whether the entry turns on `memory`, and check that policy allows it.

    Runs both write and read the notes, so `allow-outputs` and `allow-context` must both allow them.
    """
    if is_asked := bool(request.node.of("memory", False)):
        for key, what in (("allow-outputs", "output"), ("allow-context", "context")):
            request.check_allowed(key, what, request.node.get("memory"), "memory")
    return is_asked


def _withheld(request: Request, stage: Stage, on: Triggers, outputs: tuple[Output, ...]) -> dict[str, Fault]:
    """Map each tool that this stage cannot have to the error for a stage that asks for it."""
    withheld = {
        tool: (f"`{tool}` needs the `{output.name}` output", f"add `{output.name}` to `outputs`")
        for tool, output in by_tool().items()
        if output not in outputs
    }
    if stage.write == "none":
        no_file = "this stage may change no file", "give it `write`"
        withheld |= dict.fromkeys((*EDITING_TOOLS, "restore_file"), no_file)
    elif (denied := request.rules.get("deny-tools")) and denied.value & {"write_file", "delete_file"}:
        withheld["restore_file"] = (f"it writes and deletes files, which {denied.origin} denies", "remove it")
    if not request.node.of("memory", False):
        withheld["remember"] = ("`remember` has nowhere to keep a note", "add `memory: true`")
    if all(each.of("write", "none") == "none" for each in request.node.each("stages")):
        withheld["conclude"] = ("`conclude` is not needed, because no stage may change a file", "remove it")
    if not is_set_anywhere(request, "test"):
        withheld["run_tests"] = ("`run_tests` has no suite to run", "add `test: COMMAND` to the spec")
    if not request.node.each("skills"):
        withheld["read_skill"] = ("`read_skill` has no skill to read", "list some under `skills`")
    if not request.node.each("context") and not any(output.reviews for output in outputs):
        withheld["read_context"] = ("`read_context` has nothing to read", "list some under `context`")
    if not any(trigger.by_writer for trigger, _ in enabled_triggers(on)):
        withheld["remember"] = ("only a run that a writer approved keeps notes", "add a `label` trigger")
        withheld["ask_person"] = ("nothing could resume a parked run", "add a `label` or `manual` trigger")
    if any(isinstance(output, MergingOutput) for output in outputs):
        withheld["ask_person"] = ("a run that starts from a merge cannot be parked", "remove it")
    faults = {tool: Fault(cause, fix, code="tool-unavailable") for tool, (cause, fix) in withheld.items()}
    if open_to_strangers(on):
        unsafe = Fault(f"{STRANGERS} cannot run commands", USE_A_LABEL, code="unsafe-for-strangers")
        faults |= dict.fromkeys(COMMAND_TOOLS, unsafe)
    return faults


def _tools(
    request: Request, node: Node, known: tuple[str, ...], withheld: dict[str, Fault]
) -> tuple[str, ...]:
    """Return the tools that a stage gets, and report those that it asks for but cannot have."""
    denied = request.rules.get("deny-tools")
    for item in node.each("tools"):
        place = request.place(item)
        if item.value not in known:
            request.log.missing(
                place,
                f"no server under `mcp` lists {quoted(item.value)}",
                suggest(item.value, known),
                code="unknown-tool",
            )
        elif denied and item.value in denied.value:
            request.note(
                item,
                f"{request.name} asks for the tool {item.value}; {denied.origin} denies it",
                code="lowered-by-policy",
            )
        elif fault := withheld.get(item.value):
            report = request.log.error if fault.code == "unsafe-for-strangers" else request.log.missing
            report(place, fault.cause, fault.fix, code=fault.code)
    asked = node.of("tools", known)
    return tuple(t for t in known if t in asked and t not in withheld and not (denied and t in denied.value))


def _check_order(request: Request, node: Node, stage: Stage, earlier: list[Stage]) -> None:
    if any(other.name == stage.name for other in earlier):
        request.error(
            node.get("name") or node,
            f"two stages are named {quoted(stage.name)}",
            "rename one",
            code="duplicate-name",
        )
    if stage.goal.writes_reproducer and any(other.goal.writes_reproducer for other in earlier):
        request.error(
            node.get("until"),
            f"a proof has one `{stage.until}` stage, and this is a second",
            "merge them",
            code="second-failing-stage",
        )


def _check_commands(request: Request, node: Node, stage: Stage, on: Triggers) -> None:
    until = node.get("until")
    if stage.repeat > 1 and not stage.goal.ends_green:
        request.error(
            node.get("repeat"),
            "only passing tests are run again",
            "add `until: tests-pass`",
            code="conflicting-keys",
        )
    elif stage.repeat > MAX_REPEATS:
        request.error(
            node.get("repeat"),
            "a record cannot hold that many test runs",
            f"write {MAX_REPEATS} at most",
            code="too-many",
        )
    if open_to_strangers(on):
        if stage.checks:
            request.error(
                node.get("checks"),
                f"{STRANGERS} cannot run `checks`",
                USE_A_LABEL,
                code="unsafe-for-strangers",
            )
        if stage.goal.needs:
            request.error(
                until,
                f"{STRANGERS} cannot run the tests or a score",
                USE_A_LABEL,
                code="unsafe-for-strangers",
            )
        return
    for key in stage.goal.needs:
        if not is_set_anywhere(request, key):
            cause = f"`{request.name}` has a stage that runs `{key}`, and the spec sets none"
            request.log.missing(
                request.entry.key,
                cause,
                f"add `{key}: COMMAND` at the top, or in this entry",
                code="command-missing",
            )


def _check_writing(request: Request, node: Node, stage: Stage, outputs: tuple[Output, ...]) -> None:
    log = request.log
    place = request.place(node.get("write") or node)
    if problem := stage.goal.write_problem(stage.write):
        cause, fix = problem
        log.missing(place, cause, fix, code="stage-cannot-write")
    if stage.write == "none":
        if stage.change == "optional":
            request.error(
                node.get("change"),
                "this stage may change no file",
                "remove `change`, or add `write`",
                code="stage-cannot-write",
            )
        return
    _check_protected(request, node)
    if not any(output.commits for output in outputs):
        cause = f"`{request.name}` changes files but has no `pull-request` output, so the change is dropped"
        log.missing(
            place,
            cause,
            "add `pull-request` to `outputs`, or use `write: none`",
            "warning",
            code="change-not-proposed",
        )
    if not {*EDITING_TOOLS, "run"} & set(stage.tools):
        cause = f"the stage {quoted(stage.name)} may change files but has no tool that can"
        log.missing(
            place,
            cause,
            "check its `tools` and the policy's `deny-tools`",
            "warning",
            code="stage-cannot-write",
        )


def _check_protected(request: Request, node: Node) -> None:
    if (write := node.get("write")) is None or not isinstance(write.value, list):
        return
    # This module is slow to import, and few specs list globs under `write`.
    from lockstep_runtime.rules.paths import matches

    protected = tuple(glob.casefold() for glob in request.rules["protect"].value)
    for item in write.value:
        path = re.sub(r"[*?]+", "x", item.value).strip("/").casefold()
        if not path.startswith("!") and (matches(protected, path) or matches(protected, f"{path}/x")):
            cause = f"{quoted(item.value)} is protected by policy, so no change may touch it"
            fix = "remove it from `write`, or ask the policy's owner to remove it from `protect`"
            request.log.warning(request.place(item), cause, fix, code="path-protected")
