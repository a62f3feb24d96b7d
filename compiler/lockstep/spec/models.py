"""An entry's provider, and the models that it names with their prices."""

import functools
import tomllib

import msgspec

from lockstep.bundled import DATA
from lockstep.diagnostics import closest, quoted
from lockstep.spec.reading import Node
from lockstep.spec.request import Request
from lockstep_runtime.plan import Effort, Model, Price, Provider

MODEL_KEY = "ANTHROPIC_API_KEY"
OPENAI_KEY = "OPENAI_API_KEY"
UNKNOWN_CONTEXT_TOKENS = 200_000
# For each kind: the keys that it needs, and those that it may have besides. Only a compatible one takes
# an address, or `allow-providers: [anthropic]` would not say where the code is sent.
_KEYS = {
    "anthropic": ((), ("secret", "federation-rule", "organization", "service-account", "workspace")),
    "bedrock": (("region",), ("role",)),
    "vertex": (("region", "project"), ("identity-provider", "service-account")),
    "compatible": (("url",), ("secret",)),
    "openai": ((), ("secret",)),
    "openai-compatible": (("url",), ("secret",)),
}


class Catalogue(msgspec.Struct, frozen=True, rename="kebab"):
    default: str
    default_openai: str
    models: dict[str, Model]


@functools.cache
def catalogue() -> Catalogue:
    return msgspec.convert(tomllib.loads((DATA / "specs/models.toml").read_text("utf-8")), Catalogue)


def _provider_node(request: Request) -> Node:
    node = request.node.get("provider") or request.entry.holding({})
    if not node.value and (engine := request.node.get("engine")) and engine.value == "codex":
        node = engine.holding("openai")
    return node.holding({"kind": node}) if isinstance(node.value, str) else node


def provider_of(request: Request) -> Provider:
    node = _provider_node(request)
    given = {key: value for key, value in node.data.items() if key != "prices"}
    kind = given.setdefault("kind", "anthropic")
    request.check_allowed("allow-providers", "provider", node.get("kind"), kind)
    needed, optional = _KEYS[kind]
    federated = kind == "anthropic" and given.keys() & {"federation-rule", "organization", "service-account"}
    for key in ("federation-rule", "organization") if federated else needed:
        if key not in given:
            request.log.missing(node.place, f"this `{kind}` provider needs `{key}`", f"add `{key}`")
    for key in [key for key in given if key not in ("kind", *needed, *optional)]:
        fix = (
            f"remove it, or set `kind: {'openai-' * (kind == 'openai')}compatible`"
            if key == "url"
            else "remove it, or change `kind`"
        )
        request.log.missing(node.value[key].key, f"a provider of kind `{kind}` takes no `{key}`", fix)
    if federated and "secret" in given:
        request.error(node.get("secret"), "a key would be used in place of federation", "keep one of the two")
    if kind == "openai" and "secret" not in given:  # a list of secrets written before it does not have it
        request.check_allowed(
            "allow-secrets", "secret", node.get("kind"), given.setdefault("secret", OPENAI_KEY)
        )
    given.setdefault("secret", MODEL_KEY if kind == "anthropic" and not federated else None)
    return msgspec.convert(given, Provider)


def model_of(request: Request) -> str:
    """A built-in strategy names one of Anthropic's, which OpenAI does not serve."""
    is_openai = _provider_node(request).of("kind", "").startswith("openai")
    if is_openai and not request.is_typed(request.node.get("model")):
        return catalogue().default_openai
    return str(request.node.of("model", catalogue().default))


def effort_of(request: Request, held: Effort) -> Effort | None:
    """`held` is the request under its ceiling. With neither, the provider or the engine chooses."""
    return held if request.node.get("effort") or request.rules["effort"].value != "max" else None


def models_of(request: Request) -> dict[str, Model]:
    """Every model that a run could call."""
    node, known = request.node, catalogue().models
    tables = [*filter(None, (layer.node.get("defaults") for layer in request.layers)), node]
    providers = [
        found for table in tables if (found := table.get("provider")) and isinstance(found.value, dict)
    ]
    prices = [found for provider in providers if (found := provider.get("prices"))]
    others = [*node.each("fallback"), *filter(None, (stage.get("model") for stage in node.each("stages")))]
    others += filter(None, [node.get("escalate")])
    models = {}
    for name, item in [(model_of(request), node.get("model")), *((item.value, item) for item in others)]:
        request.check_allowed("models", "model", item, name)
        if name.startswith("claude-") and _provider_node(request).of("kind") == "openai":
            request.error(
                item,
                f"OpenAI does not serve {quoted(name)}",
                f"name one such as `{catalogue().default_openai}`",
            )
        stated = [found for table in prices if (found := table.get(name))]
        # A cloud wraps the id, as in us.anthropic.ID-v1:0. It may charge more, so its price must be stated.
        model = (
            next((known[other] for other in known if other in name.lower()), None)
            if stated
            else known.get(name)
        )
        for price in stated:
            model = _raised(request, name, price, model) if model else _priced(price)
        if model:
            models[name] = model
            continue
        close = closest(name, [*known, *(other for table in prices for other in table.value)])
        fix = f"give its price under `provider`, as `prices: {{{name}: {{input: 3, output: 15}}}}`"
        cause = f"the model {quoted(name)} has no price, so no budget could hold"
        report = request.log.missing if providers else request.log.error
        report(request.place(item), cause, f"did you mean `{close}`? If not, {fix}" if close else fix)
    return dict(sorted(models.items()))


def _priced(node: Node) -> Model:
    """Where the cache's prices are not given, assume no discount and the usual surcharge."""
    base, context = node.of("input", 0.0), node.of("context-tokens", UNKNOWN_CONTEXT_TOKENS)
    price = Price(
        base, node.of("output", 0.0), node.of("cache-read", base), node.of("cache-write", base * 1.25)
    )
    return Model(price, context, node.of("output-tokens", max(1, min(32_000, context // 4))))


def _raised(request: Request, name: str, node: Node, model: Model) -> Model:
    """A lower price would stretch every budget, so a model that has one only gets dearer."""
    usual = msgspec.to_builtins(model.price)
    if any(node.of(key, price) < price for key, price in usual.items()):
        request.log.note(node.place, f"{name} already has a higher price, and is counted at that")
    base = node.of("input", 0.0)
    # The cache's prices keep their proportion to the input's.
    implied = {
        key: price * base / usual["input"] if usual["input"] else base * 1.25 for key, price in usual.items()
    }
    dearer = {key: max(price, node.of(key, round(implied[key], 6))) for key, price in usual.items()}
    return msgspec.structs.replace(
        model,
        price=msgspec.convert(dearer, Price),
        context_tokens=node.of("context-tokens", model.context_tokens),
        output_tokens=node.of("output-tokens", model.output_tokens),
    )
