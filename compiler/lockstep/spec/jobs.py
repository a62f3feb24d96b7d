"""Resolve and check the CI job settings of an entry, and the secrets that they name.

These settings are the only text of a spec that a forge evaluates.
"""

import re
from collections.abc import Iterable, Iterator
from typing import Any

import msgspec

from lockstep.spec import policy, services
from lockstep.spec.caches import step_without_cache
from lockstep.spec.models import MODEL_KEY
from lockstep.spec.request import Request
from lockstep.spec.yaml_reader import Node
from lockstep.workflow.quoting import LOOKUP
from lockstep_runtime.forge.registry import FORGES, titles_where
from lockstep_runtime.plan import READ_TOKEN, ForgeKind, Identity, Jobs, PinnedRuntime, Plan
from lockstep_runtime.provider_kinds import PROVIDER_KINDS

_FORGE_TOKEN = re.compile(f"({'|'.join(FORGES).upper()})_.*")
_JOB_VARIABLE = re.compile(r"(LOCKSTEP|IN_LOCKSTEP|ANTHROPIC|ACTIONS|RUNNER|LD)_.*|PATH|HOME|BASH_ENV")
# The variables in which a job or a laptop keeps its credentials for a provider, a forge or a proxy.
_CREDENTIAL_VARIABLE = re.compile(
    "|".join(
        [
            *(f"{traits.prefix}_API_KEY" for traits in PROVIDER_KINDS.values()),
            *(name for forge in FORGES.values() for name in forge.api.token_variables),
            "AWS_(ACCESS_KEY_ID|SECRET_ACCESS_KEY|SESSION_TOKEN|BEARER_TOKEN_.*|CONTAINER_.*)",
            "GOOGLE_APPLICATION_CREDENTIALS",
            "(HTTPS?|ALL)_PROXY",
        ]
    )
)


def jobs_of(request: Request, forge: ForgeKind, runtime: PinnedRuntime | None) -> Jobs:
    """Return the entry's CI job settings: runners, containers, `before` steps and identity."""
    node = request.node
    for step in node.each("before"):
        _check_step(request, step)
    runs_on = node.of("runs-on", (FORGES[forge].workflow.default_runner,))
    denies_read_token = FORGES[forge].uses_read_token and policy.forbidding_layers(
        request.layers, "allow-secrets", READ_TOKEN
    )
    return Jobs(
        runs_on=runs_on,
        write_runs_on=node.of("write-runs-on", runs_on),
        container=_container(node.of("container")) if node.get("container") else None,
        services={
            name: _container(service.data)
            for name, service in services.declared(request).items()
            if services.is_container(service)
        },
        before=tuple(step_without_cache(request, step) for step in node.each("before")),
        identity=_identity(request, forge),
        runtime=runtime,
        denies_read_token=bool(denies_read_token),
    )


def _container(value: str | dict[str, Any]) -> dict[str, Any]:
    if isinstance(value, str):
        return {"image": value}
    return {key: list(item) if isinstance(item, tuple) else item for key, item in value.items()}


def _check_step(request: Request, step: Node) -> None:
    uses = step.get("uses")
    if bool(uses) == bool(step.get("run")):
        request.log.missing(
            step.place,
            "a step has either `uses` or `run`",
            "give it exactly one of them",
            code="invalid-step",
        )
    for key in ("shell", "working-directory") if uses else ("with",):
        if stray := step.get(key):
            request.log.missing(
                stray.key,
                f"a `{'uses' if uses else 'run'}` step takes no `{key}`",
                "remove it",
                code="invalid-step",
            )
    if uses is None:
        return
    action = uses.value.rpartition("@")[0]
    request.check_allowed("allow-actions", "action", uses, action, uses.value)


def _identity(request: Request, forge: ForgeKind) -> Identity | None:
    """Return the GitHub App or bot's token that the write job acts as, or None if the entry names neither.

    Report an error if the keys do not describe exactly one of the two, or if the forge has no Apps.
    """
    node = request.node.get("identity")
    if node is None or not node.value:
        return None
    if node.value.keys() not in ({"app-id", "key-secret"}, {"token-secret"}):
        fix = "give `app-id` and `key-secret`, or `token-secret` alone"
        request.log.missing(
            node.place, "an identity is a GitHub App or a bot's token", fix, code="invalid-identity"
        )
    elif node.get("app-id") and not FORGES[forge].has_apps:
        having_apps = titles_where(lambda each: each.has_apps)
        request.error(
            node,
            f"only {having_apps} has Apps",
            "give `token-secret`, with a bot account's token",
            code="unsupported-by-forge",
        )
    return msgspec.convert(node.data, Identity)


def guarded_secrets(plans: Iterable[Plan]) -> dict[str, str]:
    """Map each secret that is reserved for a single purpose, across all entries, to that purpose."""
    guarded = {MODEL_KEY: "the model key", READ_TOKEN: "lockstep's own token for reading teams"}
    for plan in plans:
        identity = plan.jobs.identity or Identity()
        for name in filter(None, (identity.key_secret, identity.token_secret)):
            guarded.setdefault(name, "the write job's credential")
        if plan.provider.secret:
            guarded.setdefault(plan.provider.secret, "the model key")
    return guarded


def secret_variables(request: Request) -> list[Node]:
    """Return the secrets that the work job gets under their own names: for `setup` and for MCP servers."""
    return [*request.node.each("setup-secrets"), *_server_tokens(request)]


def _server_tokens(request: Request) -> list[Node]:
    servers = request.node.get("mcp")
    return [token for server in servers.value.values() if (token := server.get("secret"))] if servers else []


def _other_use_of_token(request: Request, name: str) -> str | None:
    """Say what else the secret `name` is used for, if that rules it out as a remote server's token."""
    if _CREDENTIAL_VARIABLE.fullmatch(name):
        return "holds the credential for a provider, a forge or a proxy, which no server may get"
    if name in request.node.of("setup-secrets", ()):
        return "is also in `setup-secrets`, and `setup` prepares files that the sandbox can read"
    return None


def check_secrets(request: Request, guarded: dict[str, str]) -> None:
    """Report secrets that are forbidden or reserved, and expressions that could leak a secret."""

    def check(node: Node, name: str, use: str | None = None) -> None:
        if guarded.get(name, use) != use:
            request.error(
                node,
                f"{name} is {guarded[name]}, and nothing else may get it",
                "use another secret",
                code="secret-reused",
            )
        elif name != MODEL_KEY:  # `allow-providers` governs the default model key.
            request.check_allowed("allow-secrets", "secret", node, name)

    named: list[tuple[Node, str | None]] = [(item, None) for item in secret_variables(request)]
    for job in request.after_jobs.values():
        named += [(item, None) for item in job.each("secrets")]
        _check_variables(request, job)
    for table, key, use in (
        ("provider", "secret", "the model key"),
        ("identity", "key-secret", "the write job's credential"),
        ("identity", "token-secret", "the write job's credential"),
    ):
        if (found := request.node.get(table)) and isinstance(found.value, dict) and key in found.value:
            named.append((found.value[key], use))
    for item, purpose in named:
        if _FORGE_TOKEN.fullmatch(item.value):
            request.error(
                item,
                f"the forge reserves names such as {item.value}",
                "use another name",
                code="reserved-name",
            )
        elif purpose is None and item.value not in guarded and _JOB_VARIABLE.fullmatch(item.value):
            request.error(
                item,
                f"a secret named {item.value} would change how the job runs",
                "use another name",
                code="reserved-name",
            )
        elif (
            item.value not in guarded
            and any(item is token for token in _server_tokens(request))
            and (other_use := _other_use_of_token(request, item.value))
        ):
            fix = "store the server's own token under another name"
            request.error(item, f"{item.value} {other_use}", fix, code="secret-reused")
        else:
            check(item, item.value, purpose)
    for key in ("before", "container", "services"):
        for text in _string_nodes(request.node.get(key)):
            if "${{" in LOOKUP.sub(" ", text.value):
                cause = "this expression could reach the model key, or text that a stranger wrote"
                request.error(
                    text,
                    cause,
                    "write a fixed value, `${{ secrets.NAME }}` or `${{ vars.NAME }}`",
                    code="expression-not-allowed",
                )
            for context, name in LOOKUP.findall(text.value):
                if context == "secrets":
                    check(text, name.upper())


def _check_variables(request: Request, job: Node) -> None:
    """Report a plain variable of an `after` job whose name lockstep, the forge or a secret has taken."""
    table = job.get("env")
    for name, node in table.value.items() if table else ():
        if name.upper().startswith("LOCKSTEP_") or _FORGE_TOKEN.fullmatch(name.upper()):
            request.log.error(node.key, f"the name {name} is reserved", "use another", code="reserved-name")
        elif name.upper() in job.of("secrets", ()):
            cause = f"{name} is one of this job's secrets too"
            request.log.error(node.key, cause, "remove one of the two", code="conflicting-keys")


def _string_nodes(node: Node | None) -> Iterator[Node]:
    """Yield every string node at or below `node`."""
    if node and isinstance(node.value, str):
        yield node
    elif node and isinstance(node.value, dict | list):
        for child in node.value.values() if isinstance(node.value, dict) else node.value:
            yield from _string_nodes(child)
