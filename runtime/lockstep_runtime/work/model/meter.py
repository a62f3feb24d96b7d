"""The meter. Every model call, from any engine, is let through here before, and settled here after."""

import threading
from collections.abc import Callable
from dataclasses import dataclass, field

from lockstep_runtime.errors import Refused
from lockstep_runtime.plan import Limits, Model
from lockstep_runtime.record import Tokens
from lockstep_runtime.work.ending import POLL_SECONDS, Deadline, Ended
from lockstep_runtime.work.model.budget import Reservation
from lockstep_runtime.work.state import State

NOTHING = Tokens()


@dataclass(frozen=True)
class Meter:
    state: State
    limits: Limits
    deadline: Deadline
    why_stop: Callable[[], str | None]  # a halt, or an approval that was withdrawn
    checkpoint: Callable[[], None]  # saves the hand-off
    # Held while the state is read or changed, since calls may come side by side.
    lock: threading.Condition = field(default_factory=threading.Condition)

    @property
    def turns_left(self) -> int:
        self.state.catch_up()
        return min(self.limits.turns - self.state.turns, self.limits.idle_turns - self.state.idle_turns)

    def reserve(self, model: str, most_prompt_tokens: int, max_tokens: int | None = None) -> Reservation:
        """Allow one call, or end the run. One that others in flight leave no room for waits for them."""
        with self.lock:
            self.checkpoint()  # the question about the halt may take long
        self.check_switch()
        if (prices := self.state.models.get(model)) is None:
            raise Refused(f"the plan has no model {model}")
        budget, wanted = self.state.budget, min(max_tokens or prices.output_tokens, prices.output_tokens)
        with self.lock:
            self._wait_for_room(prices, most_prompt_tokens, wanted)
            self._check_turns()
            held = budget.reserve(prices, most_prompt_tokens, wanted)
            try:
                self.checkpoint()  # while the worst case is held, so that a job killed in the call counts it
            except BaseException:
                self.release(held)
                raise
        return held

    def settle(self, held: Reservation, billed: Tokens, assumed_usd: float = 0.0) -> None:
        """The call was answered, and is a turn."""
        with self.lock:
            self.state.budget.turns += 1
            self.state.idle_turns += 1
            self.release(held, billed, assumed_usd)

    def release(self, held: Reservation, billed: Tokens = NOTHING, assumed_usd: float = 0.0) -> None:
        """The call failed, and is no turn."""
        with self.lock:
            self.state.budget.settle(held, billed, assumed_usd)
            self.lock.notify_all()

    def check_switch(self) -> None:
        """It waits under the deadline, so it checks that too."""
        if reason := self.deadline.wait_for(self.why_stop):
            raise Ended("halted", reason)

    def _wait_for_room(self, model: Model, most_prompt_tokens: int, max_tokens: int) -> None:
        budget = self.state.budget
        while budget.in_flight and not (
            len(budget.in_flight) < self.turns_left and budget.covers(model, most_prompt_tokens, max_tokens)
        ):
            self.lock.wait(min(self.deadline.left(), POLL_SECONDS))

    def _check_turns(self) -> None:
        self.state.catch_up()
        if self.state.turns >= self.limits.turns:
            raise Ended("exhausted", f"all {self.limits.turns} turns are used")
        if self.state.idle_turns >= self.limits.idle_turns:
            raise Ended("exhausted", f"{self.state.idle_turns} idle turns in a row changed nothing")
