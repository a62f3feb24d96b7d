"""A run that is told to stop still ends in a hand-off and a record."""

import contextlib
import signal
from collections.abc import Iterator


@contextlib.contextmanager
def interrupting(reason: str, *signals: signal.Signals) -> Iterator[None]:
    """The first of `signals` raises KeyboardInterrupt. Later ones must not cut the last save short."""

    def stop(number: int, frame: object) -> None:
        for each in before:
            signal.signal(each, lambda number, frame: None)
        raise KeyboardInterrupt(reason)

    before = {each: signal.signal(each, stop) for each in signals}
    try:
        yield
    finally:
        for each, handler in before.items():
            signal.signal(each, handler)
