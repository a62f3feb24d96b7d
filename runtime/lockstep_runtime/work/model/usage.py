"""A provider's token counts, in any of the three APIs, as ours."""

from lockstep_runtime.plan import Provider
from lockstep_runtime.record import Tokens
from lockstep_runtime.work.model.conversation import Json


def of_messages(usage: Json) -> Tokens | None:
    if usage.get("input_tokens") is None:
        return None
    rest = ("output_tokens", "cache_read_input_tokens", "cache_creation_input_tokens")
    return Tokens(usage["input_tokens"], *(usage.get(name) or 0 for name in rest))


def of_openai(usage: Json) -> Tokens | None:
    """There, what the cache read or wrote is a part of the prompt's count, and reasoning of the reply's."""
    prompt, reply = ("prompt", "completion") if "prompt_tokens" in usage else ("input", "output")
    whole, output = usage.get(f"{prompt}_tokens"), usage.get(f"{reply}_tokens")
    if whole is None or output is None:
        return None
    details = usage.get(f"{prompt}_tokens_details") or {}
    read, written = details.get("cached_tokens") or 0, details.get("cache_write_tokens") or 0
    return Tokens(max(whole - read - written, 0), output, read, written)


def chat_limit(provider: Provider) -> str:
    """OpenAI's newer models refuse the old name, and many other servers ignore the new one."""
    return "max_completion_tokens" if provider.kind == "openai" else "max_tokens"
