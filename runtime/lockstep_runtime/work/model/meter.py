"""The meter. Every model call, from any engine, is let through here before, and settled here after."""

from collections.abc import Callable
from dataclasses import dataclass

from lockstep_runtime.errors import Refused
from lockstep_runtime.plan import Limits
from lockstep_runtime.record import Tokens
from lockstep_runtime.work.ending import Deadline, Ended
from lockstep_runtime.work.state import State


@dataclass(frozen=True)
class Meter:
    state: State
    limits: Limits
    deadline: Deadline
    why_stop: Callable[[], str | None]  # a halt, or an approval that was withdrawn
    checkpoint: Callable[[], None]  # saves the hand-off

    @property
    def turns_left(self) -> int:
        self.state.catch_up()
        return min(self.limits.turns - self.state.turns, self.limits.idle_turns - self.state.idle_turns)

    def reserve(self, model: str, most_prompt_tokens: int) -> int:
        """Allow one call, or end the run. Returns the most output tokens that the call may ask for."""
        self.check_switch()
        self._check_turns()
        if model not in self.state.models:
            raise Refused(f"the plan has no model {model}")
        max_tokens = self.state.budget.reserve(self.state.models[model], most_prompt_tokens)
        self.checkpoint()  # while the worst case is held, so that a job killed in the call counts it
        return max_tokens

    def settle(self, model: str, billed: Tokens) -> None:
        """The call was answered, and is a turn."""
        self.state.budget.settle(self.state.models[model], billed)
        self.state.turns += 1
        self.state.idle_turns += 1

    def release(self, model: str) -> None:
        """The call is known to have cost nothing."""
        self.state.budget.settle(self.state.models[model], Tokens())

    def check_switch(self) -> None:
        """It waits under the deadline, so it checks that too."""
        if reason := self.deadline.wait_for(self.why_stop):
            raise Ended("halted", reason)

    def _check_turns(self) -> None:
        self.state.catch_up()
        if self.state.turns >= self.limits.turns:
            raise Ended("exhausted", f"all {self.limits.turns} turns are used")
        if self.state.idle_turns >= self.limits.idle_turns:
            raise Ended("exhausted", f"{self.state.idle_turns} idle turns in a row changed nothing")
