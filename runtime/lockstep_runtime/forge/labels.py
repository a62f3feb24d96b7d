"""The labels that mean something to lockstep."""

import re
from collections.abc import Iterable

PARKED = "ai-parked"
_ATTEMPT = re.compile(r"ai-attempt-([0-9]{1,50})")


def folded(name: str) -> str:
    """Forges and workflow expressions compare labels without regard to case."""
    return name.strip().casefold()


def attempt_label(attempt: int) -> str:
    return f"ai-attempt-{attempt}"


def attempt_of(names: Iterable[str]) -> int:
    found = (_ATTEMPT.fullmatch(folded(name)) for name in names)
    return min(max((int(match[1]) for match in found if match), default=0), 10**6)


def steers_runs(name: str, triggers: Iterable[str]) -> bool:
    """Whether this label starts, counts or parks runs. No model may apply one that does."""
    name = folded(name)
    return name == PARKED or bool(_ATTEMPT.fullmatch(name)) or name in map(folded, triggers)
