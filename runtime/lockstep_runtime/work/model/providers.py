"""The SDK's own client for the plan's provider."""

from collections.abc import Mapping

import anthropic

from lockstep_runtime.errors import Refused
from lockstep_runtime.plan import Provider
from lockstep_runtime.secrets import Secrets

Client = anthropic.Anthropic


def client_for(provider: Provider, env: Mapping[str, str], secrets: Secrets) -> Client:
    """Retries are off: ours must answer to the deadline and the budget."""
    key = env.get("ANTHROPIC_API_KEY", "").strip()
    if not key:
        raise Refused(f"there is no model key: set {provider.secret}")
    secrets.add("ANTHROPIC_API_KEY", key)
    return anthropic.Anthropic(api_key=key, base_url=provider.url, max_retries=0)
