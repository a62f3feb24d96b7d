"""Enforce `deny-keys`, which guards keys that could replace the runtime or redirect the code or model key.

A policy reserves such a key for itself with `deny-keys`. No other file may then set the key, and its resolved
value must be the value that the policy alone would give, whatever the other files say.
"""

import re
import shlex
from collections.abc import Collection, Iterator, Sequence

from lockstep.spec import jobs, models, policy, projects
from lockstep.spec.grammar import DENIABLE
from lockstep.spec.policy import Layer
from lockstep.spec.request import Request
from lockstep.spec.yaml_reader import Node
from lockstep_runtime import regions
from lockstep_runtime.engines import DEFAULT_ENGINE
from lockstep_runtime.plan import ForgeKind
from lockstep_runtime.provider_kinds import PROVIDER_KINDS

_PROVIDER_PREFIXES = "|".join(sorted({traits.prefix for traits in PROVIDER_KINDS.values()}))
_MODEL_ADDRESS = re.compile(rf"\b(?:{_PROVIDER_PREFIXES})_\w*URL|\bAWS_ENDPOINT_URL\w*")
_RUNTIME_FILES = re.compile(r"\bLOCKSTEP_(?:PLAN|WHEEL)\w*|RUNNER_TEMP\W{0,4}lockstep\b")
_REDIRECTS = re.compile(
    rf"{_MODEL_ADDRESS.pattern}|{_RUNTIME_FILES.pattern}|(?i:\b(?:https?|all)_proxy\b)"
    r"|\bLD_PRELOAD|\bBASH_ENV|\bGITHUB_(?:API|SERVER)_URL"
)
# The keys whose text can set the variables of the work job.
_JOB_TEXTS = ("container.env", "container.options", "before.run")
# These are merged name by name from several files, so a later file can add a name but not drop it.
_MERGED = ("services", "mcp", "sandbox")
# A policy that denies one of these denies the first key too, which does the same for an `after` job.
_DENIED_WITH = {"after": ("before", "before.run"), "after.runs-on": ("runs-on", "write-runs-on")}
# Where nothing sets the first key, its value follows from the second.
_FOLLOWS = {"provider": "engine", "write-runs-on": "runs-on"}
# The flags of `docker create` that have the same effect as a key. A short flag may be bundled after
# flags that take no value.
_DOCKER_FLAGS = {
    "container.env": re.compile(r"--env(-file)?(=|$)|-[diPqt]*e"),
    "container.volumes": re.compile(r"--(volume|volumes-from|mount)(=|$)|-[diPqt]*v"),
}
_FIX = "remove it, or ask for it in that policy's `defaults`"
_FIX_FOR_JOBS = "remove it, or ask for this entry in that policy's `strategies`"


def deniable_keys_set(request: Request) -> Iterator[tuple[str, Node]]:
    """Yield each deniable key that is set for this entry, with the node that sets it."""
    yield from (("runtime", found) for layer in request.layers if (found := layer.node.get("runtime")))
    for key in DENIABLE[1:]:
        first, _, second = key.partition(".")
        if (top := request.node.get(first)) is None or not top.value:
            continue
        if key == "after":
            yield from ((key, job) for job in request.after_jobs.values())
        elif second:
            tables = [
                each for each in (top.value if first == "before" else [top]) if isinstance(each.value, dict)
            ]
            yield from ((key, found) for table in tables if (found := table.get(second)))
        else:
            yield from ((key, found) for found in (top.value.values() if first in _MERGED else [top]))
    for project in projects.named_projects(request).values():
        if setup := project.get("setup"):
            yield "setup", setup
    for job in request.after_jobs.values():
        if runner := job.get("runs-on"):
            yield "after.runs-on", runner
    container = request.node.get("container")
    if container and isinstance(container.value, dict) and (options := container.get("options")):
        yield from ((key, options) for key, flag in _DOCKER_FLAGS.items() if _may_hold(options.value, flag))


def _may_hold(options: str, flag: re.Pattern[str]) -> bool:
    """Return whether the docker options contain `flag`, or cannot be shown not to contain it."""
    try:
        words = shlex.split(options)
    except ValueError:
        return True
    # The forge replaces an expression with text that the compiler never sees.
    return any(flag.match(word) for word in words) or "${{" in options


def find_redirect(key: str, node: Node) -> str | None:
    """Return the part of the value that obviously replaces the runtime or redirects requests, or None."""
    if key == "runtime":
        return "another runtime"
    found = _REDIRECTS.search(str(node.data)) if key in _JOB_TEXTS else None
    return found[0] if found else None


def files_of(layer: Layer, layers: Sequence[Layer]) -> set[str]:
    """Return the file of this policy, and the files of the policies that it extends or gives its teams."""
    by_address = {each.address: each for each in layers}
    found = set()
    waiting = [layer]
    while waiting:
        current = waiting.pop()
        name = str(current.address)
        if name not in found:
            found.add(name)
            waiting += (by_address[address] for address in current.brings if address in by_address)
    return found


def with_own_strategy(request: Request, trusted: Collection[str]) -> Collection[str]:
    """Return the `trusted` files, with the entry's strategy if one of them chose it."""
    use = request.entry.get("use")
    if request.strategy and use and use.place.file in trusted:
        return {*trusted, str(request.strategy.address)}
    return trusted


def untrusted_overrides(
    request: Request, forge: ForgeKind, trusted: Collection[str]
) -> list[tuple[str, Node]]:
    """List the deniable keys that a file outside `trusted` sets, empties or changes indirectly."""
    trusted = with_own_strategy(request, trusted)
    found = [(key, node) for key, node in deniable_keys_set(request) if node.place.file not in trusted]
    written = {key for key, _ in found}
    expected = _resolved(request.made_from(trusted), forge)
    for key, value in _resolved(request.silenced(), forge).items():
        if key in written or value == expected[key]:
            continue
        causes = (request.node.get(name) for name in (key.partition(".")[0], _FOLLOWS.get(key, key)))
        cause = next((node for node in causes if node and node.place.file not in trusted), request.entry)
        found.append((key, cause))
    return found


def _resolved(request: Request, forge: ForgeKind) -> dict[str, object]:
    """Return what the plan would hold for each deniable key that a later file replaces whole."""
    job_settings = jobs.jobs_of(request, forge, None)
    container = job_settings.container or {}
    return {
        "provider": models.provider_of(request),
        "engine": request.node.of("engine", DEFAULT_ENGINE),
        "runs-on": job_settings.runs_on,
        "write-runs-on": job_settings.write_runs_on,
        "container": container,
        **{f"container.{key}": container.get(key) or None for key in ("env", "options", "volumes")},
        "before": job_settings.before,
        "before.run": [step for step in job_settings.before if "run" in step],
        "after": {name: job.data for name, job in request.after_jobs.items()},
        "setup": (
            request.node.of("setup"),
            {each.name: each.setup for each in projects.projects_of(request) if each.setup},
        ),
    }


def check(request: Request, forge: ForgeKind) -> None:
    """Report every setting that breaks a layer's `deny-keys`, or bypasses its `allow-providers`."""
    for layer in request.layers:
        denied = layer.node.of("deny-keys", ())
        if not denied and "allow-providers" not in layer.rules:
            continue
        trusted = files_of(layer, request.layers)
        for key, node in untrusted_overrides(request, forge, trusted) if denied else ():
            if key in denied:
                _refuse(request, layer, key, node)
            elif like := next((each for each in _DENIED_WITH.get(key, ()) if each in denied), None):
                cause = f"`{like}` may be set only by {layer.name}, and so may `{key}`, which does the same"
                request.log.error(node.key, cause, _FIX_FOR_JOBS, code="key-denied")
        _check_job_variables(request, layer, trusted)
        if "provider" in denied:
            _check_geography(request, layer, trusted)


def _refuse(request: Request, layer: Layer, key: str, node: Node) -> None:
    cause = f"`{key}` may be set only by {layer.name}, and this would change it"
    request.log.error(node.key, cause, _FIX_FOR_JOBS if key == "after" else _FIX, code="key-denied")


def _check_geography(request: Request, layer: Layer, trusted: Collection[str]) -> None:
    """Report a Bedrock model id that is served outside the geography of the policy's `region`."""
    provider = models.provider_of(request.silenced())
    if provider.kind != "bedrock" or not provider.region:
        return
    chosen = {item.value for item in _named_models(request.made_from(trusted))}
    listed = {
        name for each in request.layers if str(each.address) in trusted for name in each.node.of("models", ())
    }
    for item in _named_models(request):
        if item.value not in chosen | listed and regions.leaves_geography(provider.region, item.value):
            cause = (
                f"this model is served outside the geography of {provider.region}, which {layer.name} has set"
            )
            request.error(
                item,
                cause,
                "use the model's plain name, or ask for this id in that policy's `models`",
                code="model-outside-region",
            )


def _named_models(request: Request) -> list[Node]:
    node = request.node
    single = [node.get("model"), node.get("escalate"), *(stage.get("model") for stage in node.each("stages"))]
    return [*filter(None, single), *node.each("fallback")]


def _check_job_variables(request: Request, layer: Layer, trusted: Collection[str]) -> None:
    """Report variables of the work job that redirect the provider or replace the runtime.

    A variable can do so even when the spec has neither a `provider` nor a `runtime` key.
    """
    denied = layer.node.of("deny-keys", ())
    texts = [node for key, node in deniable_keys_set(request) if key in _JOB_TEXTS]
    texts += jobs.secret_variables(request)
    for node in texts:
        if node.place.file in trusted:
            continue
        if "runtime" in denied and _RUNTIME_FILES.search(str(node.data)):
            _refuse(request, layer, "runtime", node)
        if not _MODEL_ADDRESS.search(str(node.data)):
            continue
        if "provider" in denied:
            _refuse(request, layer, "provider", node)
        elif policy.forbidding_layers([layer], "allow-providers", "compatible", "openai-compatible"):
            cause = f"this sends the model's calls to another address, which {layer.name} does not allow"
            request.log.error(node.key, cause, _FIX, code="not-allowed-by-policy")
