"""How a run stops short, and the clock that can stop it."""

import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import TypeVar

from lockstep_runtime.record import Status

T = TypeVar("T")
POLL_SECONDS = 0.2


class Ended(Exception):
    """The run is over. Raised wherever that becomes known, and caught once, in the work job."""

    def __init__(self, status: Status, reason: str) -> None:
        super().__init__(reason)
        self.status: Status = status
        self.reason = reason


@dataclass(frozen=True)
class Deadline:
    minutes: float
    at: float
    held_back: Callable[[], float] = lambda: 0.0
    # Signals reach the main thread alone, so it tells the others through this.
    cut: threading.Event = field(default_factory=threading.Event)

    @classmethod
    def after(cls, minutes: float) -> "Deadline":
        return cls(minutes, time.monotonic() + minutes * 60)

    @property
    def seconds(self) -> float:
        return self.minutes * 60

    def leaving(self, wanted: Callable[[], float]) -> "Deadline":
        """An earlier one, which leaves that many seconds over: a third of the time at most."""
        return Deadline(self.minutes, self.at, lambda: min(wanted(), self.seconds / 3), self.cut)

    def left(self) -> float:
        """The seconds that remain. With none, the run ends."""
        seconds = self.at - self.held_back() - time.monotonic()
        if seconds <= 0 or self.cut.is_set():
            raise self.passed()
        return seconds

    def wait_for(self, call: Callable[[], T]) -> T:
        """A socket's time-out restarts with every byte, so only a second thread can keep the deadline."""
        outcome: Future[T] = Future()

        def attempt() -> None:
            try:
                outcome.set_result(call())
            except Exception as error:
                outcome.set_exception(error)

        seconds = self.left()
        thread = threading.Thread(target=attempt, daemon=True)
        thread.start()
        while thread.is_alive() and seconds > 0 and not self.cut.is_set():
            thread.join(min(seconds, POLL_SECONDS))
            seconds -= POLL_SECONDS
        if not outcome.done():
            raise self.passed()
        return outcome.result()

    def passed(self) -> Ended:
        if self.cut.is_set():
            return Ended("halted", "the run was stopped")
        return Ended("timed-out", f"the run reached its deadline of {self.minutes:g} minutes")
