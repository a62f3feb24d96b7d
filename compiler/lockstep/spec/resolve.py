"""Resolve a spec and its policy layers into one plan for each entry."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import msgspec
from msgspec.structs import replace

from lockstep.diagnostics import Log, Place, quoted
from lockstep.files import SPEC, is_outside
from lockstep.spec import (
    after,
    deny_keys,
    engines,
    jobs,
    mcp_servers,
    mirrors,
    models,
    policy,
    projects,
    services,
    stages,
    strategy,
    triggers,
    untested,
)
from lockstep.spec.answer import answer_of
from lockstep.spec.outputs import outputs_of
from lockstep.spec.policy import Layer
from lockstep.spec.request import Request, apply_ceilings, entries_of, format_setting, request_of
from lockstep.spec.skills import skills_of
from lockstep.spec.sources import SourceAddress, Sources
from lockstep.spec.yaml_reader import Node
from lockstep_runtime.forge.profile import ForgeProfile
from lockstep_runtime.forge.registry import DEFAULT_FORGE, FORGE_FOLDERS, FORGES
from lockstep_runtime.outputs import labels
from lockstep_runtime.plan import (
    LIMITS,
    Lapse,
    Limits,
    PinnedRuntime,
    Plan,
    Proposals,
    SandboxRules,
    Skill,
)
from lockstep_runtime.text.globs import escape_glob

_TRACED = ("on", "model", "fallback", "context", "outputs", "provider", "engine")


def requests_of(layers: Sequence[Layer], sources: Sources) -> list[Request]:
    """Load each entry's strategy and merge its settings.

    `layers` starts with the floor and ends with the spec.
    """
    entries = entries_of(layers)
    requests = []
    log = sources.log
    for name, ((origin, first), *later) in entries.items():
        entry = first
        for _, refining in later:
            _check_refines(name, origin, first, refining, log)
            entry = refining.holding(entry.value | refining.value)
        _check_not_preempted(name, layers, sources)
        use = first.get("use")
        if use is None and name not in strategy.RESERVED_NAMES and entry.get("stages"):
            requests.append(request_of(name, entry, None, layers, log, entries))
        elif use is None and name not in strategy.RESERVED_NAMES and _may_lack_keys(entry, log):
            continue  # The value that could not be read may have been its `use` or `stages`.
        elif found := strategy.load(use.value if use else name, use.place if use else entry.key, sources):
            requests.append(request_of(name, entry, found, layers, log, entries))
    return [request for request in requests if not untested.goes_without(request, sources)]


def _check_refines(name: str, origin: str, given: Node, entry: Node, log: Log) -> None:
    """Report a later entry that replaces the `use` or `stages` of an entry that a policy provides."""
    for key in ("use", "stages"):
        if (found := entry.get(key)) and found.data != given.of(key, name):
            cause = f"{origin} gives every repository the entry `{name}`, and this `{key}` would replace it"
            log.error(
                found.key, cause, "remove it, or give your own strategy another name", code="entry-replaced"
            )


def _check_not_preempted(name: str, layers: Sequence[Layer], sources: Sources) -> None:
    """Report a policy whose entry would replace the entry of the same name in a later policy.

    The first entry with a name picks the strategy, so the policy that is listed earlier would win.
    """
    entries = [
        (layer, entry)
        for layer in layers[:-1]
        if (table := layer.node.get("strategies")) and (entry := table.get(name))
    ]
    for layer, entry in entries[1:]:
        first_layer, first = entries[0]
        is_refinement = name not in strategy.RESERVED_NAMES and not entry.get("use")
        if is_refinement or str(first_layer.address) in deny_keys.files_of(layer, layers):
            continue
        if replacing := _replacing_key(name, first, entry, sources):
            cause = f"{layer.name} gives every repository the entry `{name}`, and this would replace it"
            fix = f"give the entry another name, or have {layer.name} extend this policy"
            sources.log.error(replacing.key, cause, fix, code="entry-replaced")


def _replacing_key(name: str, first: Node, later: Node, sources: Sources) -> Node | None:
    """Return the key of `first` that picks a different strategy from `later`, if there is such a key.

    This covers only the cases that `_check_refines` misses.
    """
    if first.get("stages") and not later.get("stages"):
        return first.get("stages")
    use, wanted = first.get("use"), later.get("use")
    if use is None or wanted is None:
        return use if use and use.value != name else None
    # The same relative path in two policies can name two files.
    with sources.log.at(use.place):
        ours, theirs = (
            strategy.find(each.value, sources.addresses[each.place.file]) for each in (use, wanted)
        )
        if use.value == wanted.value and strategy.source_of(ours) != strategy.source_of(theirs):
            return use
    return None


def _may_lack_keys(entry: Node, log: Log) -> bool:
    return entry.lost_keys or (bool(entry.value) and log.incomplete)


def plans_of(requests: Sequence[Request], layers: Sequence[Layer], sources: Sources) -> dict[str, Plan]:
    """Build the plans, by entry name, and run the checks that involve several entries."""
    log = sources.log
    forge = FORGES[named_forge(layers, log)]
    runtime = _runtime(layers, log)
    skills = {request.name: skills_of(request, sources) for request in requests}
    # No strategy may change what any plan was built from.
    inputs = {_exact_glob(address) for address in sources.addresses.values()}
    inputs |= {_exact_glob(folder, "/") for found in skills.values() for folder in found}
    protect = inputs - {"", f"/{SPEC}"}
    # Nor may it change a workflow, on any forge that lockstep knows.
    protect |= {f"{folder}/" for folder in FORGE_FOLDERS}
    protect |= {glob for request in requests for glob in after.script_globs(request)}
    plans = {r.name: _plan(r, forge, runtime, skills[r.name].values(), protect) for r in requests}
    guarded = jobs.guarded_secrets(plans.values())
    for request in requests:
        jobs.check_secrets(request, guarded)
        deny_keys.check(request, plans[request.name].forge)
        after.check(request, plans)
    _check_labels(requests, plans, forge, log)
    triggers.check_commands(requests, plans)
    _check_setup(requests, plans)
    _check_required(requests, layers, sources)
    _note_ineffective_ceilings(layers, log)
    return plans


def _exact_glob(address: SourceAddress, suffix: str = "") -> str:
    """Return a glob that matches exactly this path, or "" if the path is not in the repository."""
    if address.url or address.built_in or is_outside(address.path):
        return ""
    return "**" if address.path == "." else "/" + escape_glob(address.path) + suffix


def named_forge(layers: Sequence[Layer], log: Log) -> str:
    """Return the forge that the spec names, or else the forge in a policy's defaults."""
    spec = layers[-1].node
    tables = [spec, *(found for layer in reversed(layers) if (found := layer.node.get("defaults")))]
    forges: list[str] = [table.of("forge") for table in tables if table.get("forge")]
    if not forges:
        *others, last = (f"`forge: {name}`" for name in FORGES)
        log.missing(
            spec.place,
            "`forge` is missing",
            f"add {', '.join(others)} or {last}",
            code="missing-key",
        )
    return forges[0] if forges else DEFAULT_FORGE.name


def _runtime(layers: Sequence[Layer], log: Log) -> PinnedRuntime | None:
    """Return the runtime that a layer pins, if any, and report layers that pin a different runtime."""
    named = [
        (layer, node) for layer in layers if (node := layer.node.get("runtime")) and len(node.value) == 2
    ]
    for _, node in named[1:]:
        if node.data != named[0][1].data:
            log.error(
                node.place,
                f"{named[0][0].name} already names another runtime",
                "remove this one",
                code="conflicting-keys",
            )
    return PinnedRuntime(**named[0][1].data) if named else None


def _plan(
    request: Request,
    forge: ForgeProfile,
    runtime: PinnedRuntime | None,
    skills: Iterable[Skill],
    inputs: set[str],
) -> Plan:
    node = request.node
    rules = request.rules
    values, origins, asked = apply_ceilings(request)
    origins |= {key: request.origin(node.get(key)) for key in _TRACED}
    origins |= {key: rules[key].origin for key in ("deny-tools", "protect", "ticket-labels") if key in rules}
    if models.effort_of(request, values["effort"]) is None:
        del origins["effort"]
    on = triggers.triggers_of(request, forge)
    outputs = outputs_of(request, on)
    pushes = any(output.pushes for output in outputs)
    commits = any(output.commits for output in outputs)
    uses_labels = any(output.uses_labels for output in outputs)
    servers = mcp_servers.servers_of(request, on)
    planned = stages.stages_of(request, on, outputs, servers)
    offered = {tool for stage in planned for tool in stage.tools}
    usable = ([t for t in server.tools if f"{server.name}__{t}" in offered] for server in servers)
    model = models.model_of(request)
    provider = models.provider_of(request)
    hosts = engines.hosts_of(request, values["network"])

    def union(key: str) -> list[Any]:
        return sorted(rules[key].value, key=repr) if key in rules else []

    plan = Plan(
        strategy=request.name,
        source=request.source,
        forge=forge.kind,
        policies=tuple(layer.name for layer in request.layers[1:-1]),
        on=on,
        mode=values["mode"],
        scan=values["scan"],
        limits=_limits(values),
        model=model,
        fallback=tuple(name for name in dict.fromkeys(node.of("fallback", ())) if name != model),
        escalate=node.of("escalate"),
        effort=models.effort_of(request, values["effort"]),
        candidates=stages.candidates_of(request, planned),
        memory=stages.has_memory(request),
        models=models.models_of(request),
        allow_models=tuple(sorted(rules["models"].value)) if "models" in rules else None,
        provider=provider,
        engine=engines.engine_of(request, on, planned, provider),
        context=triggers.context_of(request, on, forge),
        outputs=tuple(output.name for output in outputs),
        allow_outputs=tuple(union("allow-outputs")) if pushes and "allow-outputs" in rules else None,
        proposals=_proposals(request, forge) if commits else Proposals(),
        labels=tuple(dict.fromkeys(node.of("labels", ()))) if uses_labels else (),
        ticket_labels=tuple(
            label for label in union("ticket-labels") if forge.takes_label_ids or isinstance(label, str)
        ),
        deny_tools=tuple(union("deny-tools")),
        protect=tuple(sorted({*union("protect"), *inputs})),
        project=projects.top_project_of(request),
        projects=projects.projects_of(request),
        services=services.services_of(request),
        sandbox=SandboxRules(
            values["network"],
            node.of("sandbox", {}).get("read", ()),
            hosts,
            engines.has_branch_setup(request, on, pushes),
            services.container_ports_of(request, forge.kind),
        ),
        instructions=request.instructions,
        stages=planned,
        answer=answer_of(request),
        after=after.jobs_of(request),
        skills=tuple(skills),
        mcp=tuple(
            replace(server, tools=tuple(tools))
            for server, tools in zip(servers, usable, strict=True)
            if tools
        ),
        jobs=mirrors.with_mirrors(request, jobs.jobs_of(request, forge.kind, runtime), forge),
        origins=origins,
        asked=asked,
    )
    plan = replace(plan, lapses=tuple(_lapses(request, plan, pushes)))
    if plan.runs_commands:
        return plan
    # A run that executes nothing has no use for `setup`, so its job is not handed those secrets.
    top, *named = (replace(each, setup=None, setup_secrets=()) for each in plan.all_projects)
    return replace(plan, project=top, projects=tuple(named))


def _limits(values: Mapping[str, Any]) -> Limits:
    return msgspec.convert({key: values[f"limits.{key}"] for key in LIMITS}, Limits)


def _lapses(request: Request, plan: Plan, pushes: bool) -> Iterator[Lapse]:
    """Yield the limits, scan level and sandbox rules that apply after each policy exception expires.

    Compiling never reads the clock, so the plan has to carry these future values.
    """
    previous = plan.limits, plan.scan, plan.sandbox
    for day in sorted({each.of("until", "") for layer in request.layers for each in layer.exceptions}):
        layers = [layer.after(day) for layer in request.layers]
        later = replace(request.silenced(), layers=layers, rules=policy.rules_of(layers))
        values, _, _ = apply_ceilings(later)
        sandbox = replace(
            plan.sandbox,
            network=values["network"],
            hosts=() if engines.layers_without_hosts(layers) else plan.sandbox.hosts,
            branch_setup=engines.has_branch_setup(later, plan.on, pushes),
            container_ports=services.container_ports_of(later, plan.forge),
        )
        settings = _limits(values), values["scan"], sandbox
        if settings != previous:
            previous = settings
            yield Lapse(day, *settings, keeps_hosts=bool(sandbox.hosts))


def _proposals(request: Request, forge: ForgeProfile) -> Proposals:
    node = request.node.get("proposals")
    # A label counts as an output because it may start other automation, such as a merge.
    for label in node.each("labels") if node else ():
        request.check_allowed("allow-outputs", "output", label, labels.OUTPUT.name)
    for team in node.each("reviewers") if node and not forge.job_token_sees_teams else ():
        if "/" in team.value and not request.node.of("identity"):
            request.error(
                team,
                f"{forge.title}'s automatic token cannot see teams",
                "add an `identity`, or name people",
                code="team-needs-identity",
            )
    return msgspec.convert(node.data if node else {}, Proposals)


def _check_labels(
    requests: Sequence[Request], plans: Mapping[str, Plan], forge: ForgeProfile, log: Log
) -> None:
    """Report trigger labels that two entries share or that a run could apply, and useless label ids."""
    starts: dict[str, str] = {}  # Keys are case-folded, because forges ignore a label's case.
    for request in requests:
        label = plans[request.name].on.label
        on = request.node.get("on")
        if on and label and (first := starts.setdefault(label.casefold(), request.name)) != request.name:
            cause = f"the label {quoted(label)} starts both `{first}` and `{request.name}`"
            fix = "give one its own, as `on: {label: NAME}`, or none, as `on: {label: false}`"
            log.missing(request.place(on.get("label")), cause, fix, code="trigger-overlap")
    for request in requests:
        tables = [layer.node for layer in request.layers] + [request.entry]
        tables += [request.strategy.node] if request.strategy else []
        forced = [item for table in tables for item in table.each("ticket-labels")]
        proposals = request.node.get("proposals")
        for item in forced + request.node.each("labels") + (proposals.each("labels") if proposals else []):
            if isinstance(item.value, str) and (started := starts.get(item.value.casefold())):
                cause = f"{quoted(item.value)} starts `{started}`, and only a person may put such a label on"
                request.error(item, cause, "remove it here, or change that trigger", code="label-starts-run")
            elif isinstance(item.value, dict) and not forge.takes_label_ids:
                cause = f"{forge.title} takes labels by name, so this entry applies nothing"
                log.missing(
                    request.place(item), cause, "write the label's name", "warning", code="invalid-label-id"
                )


def _check_setup(requests: Sequence[Request], plans: Mapping[str, Plan]) -> None:
    """Warn about a `setup` command that never runs."""
    is_used = any(plan.runs_commands for plan in plans.values())
    for request in requests:
        setup = request.entry.get("setup") or (None if is_used else request.layers[-1].node.get("setup"))
        if setup and not plans[request.name].runs_commands:
            cause = f"`{request.name}` runs no command, so this `setup` never runs"
            request.log.missing(setup.key, cause, "remove it", "warning", code="setting-unused")


def _check_required(requests: Sequence[Request], layers: Sequence[Layer], sources: Sources) -> None:
    """Report a strategy that a policy requires and that the spec omits or replaces."""
    log = sources.log
    entries = layers[-1].node.get("strategies")
    place = entries.key if entries else Place(SPEC)
    for layer in layers:
        for source in sorted(layer.rules["require"].value) if "require" in layer.rules else ():
            users = [request for request in requests if strategy.satisfies(request.source, source)]
            cause = f"{layer.name} requires the strategy {quoted(source)}"
            if not users and untested.excuses(source, layers, sources):
                continue
            if not users:
                ref = "@REF" if strategy.lacks_ref(source) else ""
                log.missing(place, cause, f"add an entry with `use: {source}{ref}`", code="required-strategy")
            elif all(request.entry.get("stages") for request in users):
                replaced = users[0].entry.value["stages"].key
                log.error(
                    replaced,
                    f"{cause}, and these stages replace it",
                    "remove them; use `instructions`",
                    code="required-strategy",
                )


def _note_ineffective_ceilings(layers: Sequence[Layer], log: Log) -> None:
    """Note each ceiling at the top of the spec that has no effect, because an outer layer is stricter.

    The top of a spec looks like a place to raise a limit, but it can only lower limits.
    """
    outer = policy.rules_of(layers[:-1])
    for key in policy.CEILINGS:
        node = policy.ceiling_at(layers[-1].node, key)
        if node and policy.is_looser(key, node.value, outer[key].value):
            reason = f"{outer[key].origin} holds it at {format_setting(outer[key].value)}"
            log.note(
                node.place,
                f"{key} {format_setting(node.value)} has no effect: {reason}",
                code="setting-unused",
            )
