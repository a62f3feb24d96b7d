"""How a run stops short, and the clock that can stop it."""

import time
from dataclasses import dataclass

from lockstep_runtime.record import Status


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

    @classmethod
    def after(cls, minutes: float) -> "Deadline":
        return cls(minutes, time.monotonic() + minutes * 60)

    def left(self) -> float:
        """The seconds that remain. With none, the run ends."""
        seconds = self.at - time.monotonic()
        if seconds <= 0:
            raise self.passed()
        return seconds

    def passed(self) -> Ended:
        return Ended("timed-out", f"the run reached its deadline of {self.minutes:g} minutes")
