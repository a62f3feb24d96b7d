"""One call to the model: inside the budget and the deadline, retried, and on a fallback only if listed."""

import time
from functools import partial
from itertools import count

from lockstep_runtime.record import Finding, Tokens
from lockstep_runtime.work.ending import Ended
from lockstep_runtime.work.model.budget import Reservation
from lockstep_runtime.work.model.conversation import Conversation
from lockstep_runtime.work.model.meter import Meter
from lockstep_runtime.work.model.wire import Failure, Reply, Wire
from lockstep_runtime.work.state import Announce

TRIES_BEFORE_FALLBACK = 3
# A provider that this run has never reached is more likely misspelt than down.
TRIES_WHEN_NEVER_REACHED = 8
LONGEST_PAUSE_SECONDS = 30
SILENCE_SECONDS = 120  # twice as long after each stall, for a server that is merely slow
FULL_CONTEXT = 0.85


class StartOver(Exception):
    """This conversation cannot go on, but the stage can, in a new one."""


class Caller:
    def __init__(
        self, wire: Wire, meter: Meter, fallback: tuple[str, ...], announce: Announce = lambda _: None
    ) -> None:
        self.wire, self.meter, self.fallback, self._announce = wire, meter, fallback, announce
        self.state, self.deadline = meter.state, meter.deadline
        self._given_up: set[str] = set()
        self.was_reached = False
        self.silence = min(SILENCE_SECONDS, self.deadline.seconds / 4)

    def use(self, model: str) -> None:
        """Later calls go to `model`, or to its fallback if this run has given up on it."""
        self.state.model = self._first_available(model, *self.fallback) or model

    def silence_for(self, is_streamed: bool) -> float:
        """A reply that is not streamed says nothing until it is whole."""
        return self.silence if is_streamed else self.deadline.seconds

    def ask(self, conversation: Conversation) -> Reply:
        model = self.state.model
        if (
            conversation.likely_tokens > FULL_CONTEXT * self.state.models[model].context_tokens
            and not conversation.is_new
        ):
            raise self.context_full(conversation)
        for tries in count(1):
            held = self.meter.reserve(model, conversation.most_tokens)
            call = partial(self.wire.stream, model, conversation, held.max_tokens, self.silence)
            try:
                reply = self.deadline.wait_for(call)
                break
            except Failure as failure:
                self.meter.release(held, failure.prompt or Tokens(), assumed_usd(held, failure))
                if failure.is_too_long:
                    raise self.context_full(conversation, failure.said) from failure
                self.wait_after(failure, tries)
        self.was_reached = True
        self.meter.settle(held, reply.tokens)
        return reply

    def context_full(self, conversation: Conversation, said: str = "") -> Exception:
        if conversation.is_new:
            reason = f"the ticket and the task alone fill the context of {self.state.model}"
            return Ended("errored", f"{reason}: {said}" if said else reason)
        self.state.note(Finding("model.context_full", "info", where=self.state.stage or ""))
        return StartOver()

    def fall_back(self, cause: str) -> None:
        """Returns only if there is no other model to try."""
        failing = self.state.model
        if successor := self._first_available(*(name for name in self.fallback if name != failing)):
            self._given_up.add(failing)
            self.state.model = successor
            self.state.note(Finding("model.fallback", text=f"{failing} gave way to {successor}: {cause}"))
            raise StartOver  # thinking blocks are tied to the model that wrote them

    def wait_after(self, failure: Failure, tries: int) -> None:
        """Return once it is time to try again, or raise."""
        said = failure.said
        self.was_reached |= failure.is_sent
        self.silence *= 1 + failure.is_stalled
        if failure.status == 404:  # a model that is retired, or that this key may not use
            self.fall_back(said)
        if ending := failure.ending():
            raise ending
        pause = failure.retry_after or min(0.25 * 2 ** min(tries, 10), LONGEST_PAUSE_SECONDS)
        too_late = pause >= self.deadline.left()
        if tries >= TRIES_BEFORE_FALLBACK or too_late:
            self.fall_back(said)
        if not self.was_reached and tries >= TRIES_WHEN_NEVER_REACHED:
            raise Ended("errored", f"the provider was not reached in {tries} tries: {said}")
        if too_late:
            raise Ended("timed-out", f"the next try, in {pause:g} s, would fall after the deadline: {said}")
        self._announce(f"waiting {pause:g} s for the provider: {said}")
        wake = time.monotonic() + pause
        while (remaining := wake - time.monotonic()) > LONGEST_PAUSE_SECONDS:
            time.sleep(LONGEST_PAUSE_SECONDS)
            self.meter.check_switch()
        time.sleep(max(remaining, 0))

    def _first_available(self, *models: str) -> str | None:
        return next((name for name in models if name not in self._given_up), None)


def assumed_usd(held: Reservation, failure: Failure) -> float:
    """The most that the part of a failed call which has no bill can have cost."""
    if not failure.may_have_written:
        return 0.0
    return held.output_usd + (0.0 if failure.prompt else held.prompt_usd)
