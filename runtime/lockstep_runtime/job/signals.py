"""A run that is told to stop still ends in a hand-off and a record."""

import contextlib
import signal
from collections.abc import Iterator
from dataclasses import dataclass


@dataclass
class _Held:
    signals: tuple[signal.Signals, ...]
    reason: str | None = None  # set by the first signal
    is_open: bool = False


_held: list[_Held] = []


@contextlib.contextmanager
def holding(reasons: dict[signal.Signals, str]) -> Iterator[None]:
    """Meanwhile these signals stop only what is `interruptible`, so that no ending is cut short.

    They are blocked too, which the git commands of that time inherit: Ctrl-C goes to all of them.
    """
    # `nohup` asks for a closed terminal to be ignored.
    held = _Held(tuple(each for each in reasons if signal.getsignal(each) != signal.SIG_IGN))

    def stop(number: int, frame: object) -> None:
        held.reason = held.reason or reasons[signal.Signals(number)]
        if held.is_open:
            held.is_open = False
            signal.pthread_sigmask(signal.SIG_BLOCK, held.signals)
            raise KeyboardInterrupt(held.reason)

    before = {each: signal.signal(each, stop) for each in held.signals}
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, held.signals)
    _held.append(held)
    try:
        yield
    finally:
        _held.pop()
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        for each, handler in before.items():
            signal.signal(each, handler)


@contextlib.contextmanager
def interruptible() -> Iterator[None]:
    """A held signal, even an earlier one, raises KeyboardInterrupt here. It does so once."""
    held = _held[-1] if _held else _Held(())
    try:
        held.is_open = True
        if held.reason:
            raise KeyboardInterrupt(held.reason)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, held.signals)
        yield
    finally:
        held.is_open = False
        signal.pthread_sigmask(signal.SIG_BLOCK, held.signals)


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
