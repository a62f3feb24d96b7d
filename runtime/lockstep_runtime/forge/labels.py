"""The labels that lockstep uses to start, count and park runs."""

import re
from collections.abc import Iterable

PARKED = "ai-parked"
_ATTEMPT = re.compile(r"ai-attempt-([0-9]{1,50})")


def normalize_label(name: str) -> str:
    """Return a label's name in the form for comparing. Forges and workflow expressions ignore case."""
    return name.strip().casefold()


def has_label(names: Iterable[str], label: str) -> bool:
    return normalize_label(label) in map(normalize_label, names)


def attempt_label(attempt: int) -> str:
    return f"ai-attempt-{attempt}"


def attempt_of(names: Iterable[str]) -> int:
    """Return the highest attempt number among the labels, or 0 if there is none."""
    found = (_ATTEMPT.fullmatch(normalize_label(name)) for name in names)
    return min(max((int(match[1]) for match in found if match), default=0), 10**6)


def is_control_label(name: str, triggers: Iterable[str]) -> bool:
    """Return whether this label starts, counts or parks runs. A model may never apply such a label."""
    name = normalize_label(name)
    return name == PARKED or bool(_ATTEMPT.fullmatch(name)) or name in map(normalize_label, triggers)
