"""The work job: it holds the model key, and only reads the forge."""

from collections.abc import Mapping


def in_ci(env: Mapping[str, str]) -> bool:
    return "true" in (env.get("GITHUB_ACTIONS"), env.get("FORGEJO_ACTIONS"))
