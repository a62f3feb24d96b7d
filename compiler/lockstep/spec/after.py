"""Resolve an entry's `after` jobs, and check them against its triggers and its policy.

A policy may have been written before these jobs existed. Its keys then bind them where they can, and
compiling fails where a job would undo one of its rules.
"""

import re
from collections.abc import Iterator, Mapping

from lockstep.diagnostics import listed
from lockstep.spec import deny_keys
from lockstep.spec.answer import answer_of
from lockstep.spec.answer_conditions import condition_of
from lockstep.spec.outputs import STRANGERS, USE_A_LABEL
from lockstep.spec.policy import Layer
from lockstep.spec.request import Request
from lockstep.spec.yaml_reader import Node
from lockstep_runtime.plan import AfterJob, Plan
from lockstep_runtime.triggers import open_to_strangers

OUTPUT = "after"  # its name in `allow-outputs`
# Every job has this permission, to check out the default branch.
_CHECKOUT = ("contents", "read")
# A stranger's run can already comment and label with these.
_WRITES_FOR_STRANGERS = ("issues", "pull-requests")
_PATH = r"(?:\./)?((?:\.?\w[\w.-]*/)*\w[\w.-]*"
# A relative path that starts a command, or that ends as a script's name does.
_SCRIPTS = (
    re.compile(rf"(?m)(?:^|[;&|(]|\b(?:bash|sh|source|exec) ) *(?=[\w.-]+/){_PATH})(?![^\s;&|)])"),
    re.compile(rf"(?<![^\s\"'=;&|(]){_PATH}\.(?:sh|bash|py|[cm]?[jt]s|rb|pl|ps1|jq))(?![^\s\"';&|)])"),
)


def jobs_of(request: Request) -> tuple[AfterJob, ...]:
    """Return the entry's `after` jobs, in the order of their names."""
    jobs = []
    fields = answer_of(request.silenced())
    for name, node in sorted(request.after_jobs.items()):
        if not node.get("run"):
            fix = "add `run` with a script, such as `run: ci/notify.sh`"
            request.log.missing(node.key, f"the job `{name}` runs nothing", fix, code="missing-key")
        given = {key.replace("-", "_"): value for key, value in node.data.items()}
        given["secrets"] = tuple(sorted(set(node.of("secrets", ()))))
        given["if_answer"] = condition_of(request, node, fields)
        jobs.append(AfterJob(**{"name": name, "run": "", **given}))
    return tuple(jobs)


def script_globs(request: Request) -> set[str]:
    """Return a glob for each script that a job names. They run with secrets, so no run may change them."""
    texts = (job.of("run", "") for job in request.after_jobs.values())
    return {f"/{path}" for text in texts for pattern in _SCRIPTS for path in pattern.findall(text)}


def check(request: Request, plans: Mapping[str, Plan]) -> None:
    """Report every way in which the entry's jobs go beyond what its triggers and its policy allow."""
    plan = plans[request.name]
    for name, job in request.after_jobs.items():
        request.check_allowed("allow-outputs", "output", _at_key(job), OUTPUT)
        _check_remote_grants(request, name, job)
        for scope, level in _permissions(job):
            _check_permission(request, plans, scope, level)
        for layer in request.layers[1:-1]:
            _check_policy_knows(request, layer, job, plan)


def _at_key(node: Node) -> Node:
    return Node(node.value, node.key, node.key)


def _permissions(job: Node) -> list[tuple[str, Node]]:
    """Return each scope that the job asks for with its level, apart from what every job has."""
    table = job.get("permissions")
    asked = table.value.items() if table else ()
    return [(scope, level) for scope, level in asked if (scope, level.value) != _CHECKOUT]


def _check_permission(request: Request, plans: Mapping[str, Plan], scope: str, level: Node) -> None:
    request.check_allowed(
        "allow-permissions", "permission", level, f"{scope}:{level.value}", f"{scope}:write"
    )
    if (scope, level.value) == ("id-token", "read"):
        request.error(level, "`id-token` has no level `read`", "write `write`", code="unknown-choice")
    elif scope == "id-token" and any(plan.provider.needs_id_token for plan in plans.values()):
        cause = "the job's identity signs in to the model's provider, and nothing else may get it"
        request.error(level, cause, "give the job a secret instead", code="secret-reused")
    elif (
        level.value == "write"
        and scope not in _WRITES_FOR_STRANGERS
        and open_to_strangers(plans[request.name].on)
    ):
        cause = f"{STRANGERS} cannot give a job `{scope}: write`"
        request.error(level, cause, USE_A_LABEL, code="unsafe-for-strangers")


def _check_remote_grants(request: Request, name: str, job: Node) -> None:
    """Report secrets and permissions that a strategy from another repository gives to itself.

    Otherwise `lockstep update` could hand a new secret to someone else's script.
    """
    if not (request.strategy and request.strategy.address.url):
        return
    for key in ("secrets", "permissions", "runs-on"):
        node = job.get(key)
        if node and node.value and node.place.file == str(request.strategy.address):
            cause = f"the strategy's job `{name}` asks for the {key} {listed(list(node.data))}"
            fix = f"to grant that, repeat `{key}` in this entry under `after.{name}`; or set that to `false`"
            request.log.error(request.entry.key, cause, fix, code="after-not-granted")


def _check_policy_knows(request: Request, layer: Layer, job: Node, plan: Plan) -> None:
    """Report each power of the job that no `before` step has, unless the policy has agreed to it.

    A policy agrees by giving the job itself, or by naming `after`. One that it extends, or its team's policy,
    can do so for it. A policy that the repository adds cannot.
    """
    files = deny_keys.files_of(layer, request.layers)
    family = [each.node for each in request.layers if str(each.address) in files]
    trusted = deny_keys.with_own_strategy(request, files)
    if all(node.place.file in trusted for node in job.value.values()):
        return
    if any(OUTPUT in each.of("allow-outputs", ()) for each in family):
        return
    fix = f"have {layer.name} list `{OUTPUT}` in `allow-outputs`, or give this entry itself"
    for cause in _undone_rules(layer, plan):
        request.log.error(job.key, cause, fix, code="after-needs-policy")
    if any(each.get("allow-permissions") for each in family):
        return
    for scope, level in _permissions(job):
        cause = f"a job with `{scope}: {level.value}` could do what the rules of {layer.name} forbid"
        fix = f"have {layer.name} list `{scope}:{level.value}` in `allow-permissions`"
        request.error(level, cause, fix, code="after-needs-policy")


def _undone_rules(layer: Layer, plan: Plan) -> Iterator[str]:
    """Yield a sentence for each of the policy's rules that any `after` job of this plan would undo."""
    # An exception ends on a date, and the workflow's jobs do not.
    network = (layer.unrelaxed or layer.rules).get("network")
    if network and network.value != "host":
        yield f"{layer.name} limits the network, and this job can send the model's text anywhere"
    denied = set(layer.node.of("deny-keys", ()))
    if denied & {"runs-on", "write-runs-on"} and plan.jobs.write_runs_on != plan.jobs.runs_on:
        yield f"this job would run on the runner that {layer.name} keeps for the write job"
    if "container" in denied and plan.jobs.container:
        yield f"this job would run outside the container that {layer.name} has set"
