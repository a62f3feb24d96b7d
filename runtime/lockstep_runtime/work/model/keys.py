"""The provider's key, from the job's or the laptop's environment."""

import re
from collections.abc import Mapping

from lockstep_runtime.errors import Refused
from lockstep_runtime.plan import Provider
from lockstep_runtime.rules.secrets import Secrets
from lockstep_runtime.work import in_ci


def key_for(provider: Provider, env: Mapping[str, str], secrets: Secrets) -> str:
    usual = provider.variable
    secret = provider.secret or usual
    if in_ci(env):
        names, fix = [usual], f"add the secret {secret} to the repository"  # the workflow passes it so
    else:
        # A laptop's usual variable holds the vendor's key, so another endpoint gets it only by asking for it.
        names, fix = [secret] if provider.kind.endswith("compatible") else [secret, usual], f"set {secret}"
    key = next(filter(None, (env.get(name, "").strip() for name in names)), None)
    if key is None:
        raise Refused(f"there is no model key: {fix}")
    secrets.add(secret, key)
    if not re.fullmatch(r"[!-~]+", key):
        raise Refused(f"{secret} holds a space or a character that no key has; copy it again")
    return key
