"""How long to wait between tries at a service that is failing."""

from collections.abc import Iterator
from itertools import chain, repeat

BRIEF_SECONDS = 8.5  # while a person waits at a terminal


def pauses(seconds: float) -> Iterator[float]:
    """Ever longer ones, which add up to `seconds` at most."""
    for pause in chain((0.5, 2.0, 6.0, 15.0), repeat(30.0)):
        seconds -= pause
        if seconds < 0:
            return
        yield pause
