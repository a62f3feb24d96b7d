"""One call to the model: inside the budget and the deadline, retried, and on a fallback only if listed."""

import time
from dataclasses import dataclass
from functools import partial
from itertools import count

import anthropic
import httpx2

from lockstep_runtime.record import Finding, Tokens
from lockstep_runtime.work.ending import Ended
from lockstep_runtime.work.model.conversation import Conversation, Json
from lockstep_runtime.work.model.meter import Meter
from lockstep_runtime.work.model.providers import Client

TRIES_BEFORE_FALLBACK = 3
TRIES_WHEN_BROKEN = 5  # a busy provider is waited for until the deadline; a broken one is not
LONGEST_PAUSE_SECONDS = 30
FULL_CONTEXT = 0.85
_BUSY_MID_STREAM = ("overloaded_error", "rate_limit_error", "throttlingException")
# Only these go back to the API; the SDK adds fields of its own that the API would reject.
_SENT_BACK = {
    "text": ("text",),
    "thinking": ("thinking", "signature"),
    "redacted_thinking": ("data",),
    "tool_use": ("id", "name", "input"),
}


class StartOver(Exception):
    """This conversation cannot go on, but the stage can, in a new one."""


class _Spoilt(Exception):
    """The reply cannot be used, and asking again may help."""


@dataclass(frozen=True)
class Reply:
    content: list[Json]
    stop_reason: str
    tokens: Tokens

    @property
    def text(self) -> str:
        return "\n".join(block["text"] for block in self.content if block["type"] == "text")

    @property
    def calls(self) -> list[Json]:
        return [block for block in self.content if block["type"] == "tool_use"]


class Caller:
    def __init__(self, client: Client, meter: Meter, fallback: tuple[str, ...]) -> None:
        self.client, self.meter, self.fallback = client, meter, fallback
        self.state, self.deadline = meter.state, meter.deadline
        self._given_up: set[str] = set()

    def use(self, model: str) -> None:
        """Later calls go to `model`, or to its fallback if this run has given up on it."""
        self.state.model = self._first_available(model, *self.fallback) or model

    def ask(self, conversation: Conversation) -> Reply:
        model = self.state.model
        if (
            conversation.likely_tokens > FULL_CONTEXT * self.state.models[model].context_tokens
            and not conversation.is_new
        ):
            raise self.context_full(conversation)
        for tries in count(1):
            max_tokens = self.meter.reserve(model, conversation.most_tokens)
            try:
                reply = self.deadline.wait_for(partial(self._stream, conversation, max_tokens))
                break
            except (anthropic.AnthropicError, httpx2.TransportError, _Spoilt) as error:
                if _was_not_billed(error):
                    self.meter.release(model)
                self._recover(error, tries, conversation)
        self.meter.settle(model, reply.tokens)
        return reply

    def context_full(self, conversation: Conversation) -> Exception:
        if conversation.is_new:
            return Ended("errored", f"the ticket and the task alone fill the context of {self.state.model}")
        self.state.note(Finding("model.context_full", "info", where=self.state.stage or ""))
        return StartOver()

    def _stream(self, conversation: Conversation, max_tokens: int) -> Reply:
        with self.client.messages.stream(
            model=self.state.model, max_tokens=max_tokens, **conversation.request()
        ) as stream:
            try:
                events = [event.type for event in stream]
            except ValueError as error:
                raise _Spoilt("the reply held a tool call that is not valid JSON") from error
            if not events and "json" in stream.response.headers.get("content-type", ""):
                raise Ended("errored", "the provider answered without streaming, which lockstep needs")
            if "message_stop" not in events:
                raise _Spoilt("the reply was cut off")
            message = stream.get_final_message()
        usage = message.usage
        if None in (usage.input_tokens, usage.output_tokens):
            raise Ended("errored", "the provider did not say how many tokens it used, so no budget can hold")
        return Reply(
            content=[
                {"type": block.type} | {name: getattr(block, name) for name in _SENT_BACK[block.type]}
                for block in message.content
                if block.type in _SENT_BACK and (block.type != "text" or block.text.strip())
            ],
            stop_reason=message.stop_reason or "end_turn",
            tokens=Tokens(
                usage.input_tokens,
                usage.output_tokens,
                usage.cache_read_input_tokens or 0,
                usage.cache_creation_input_tokens or 0,
            ),
        )

    def _recover(self, error: Exception, tries: int, conversation: Conversation) -> None:
        """Return once it is time to try again, or raise."""
        said = getattr(error, "api_message", None) or str(error) or type(error).__name__
        status = error.status_code if isinstance(error, anthropic.APIStatusError) else None
        if status == 402 or getattr(error, "error_code", None) == "enforced_spend_limit_reached":
            raise Ended("over-budget", f"the provider's own spend limit is reached: {said}")
        if status == 413 or (status == 400 and ("too long" in said or "context" in said)):
            raise self.context_full(conversation)
        if status is not None and 400 <= status < 500 and status not in (408, 409, 429):
            raise Ended("errored", f"the provider refused the call ({status}): {said}")

        pause = _retry_after(error) or min(0.25 * 2 ** min(tries, 10), LONGEST_PAUSE_SECONDS)
        too_late = pause >= self.deadline.left()
        if tries >= TRIES_BEFORE_FALLBACK or too_late:
            self._fall_back(said)
        is_busy = status in (429, 529) or getattr(error, "type", None) in _BUSY_MID_STREAM
        if not is_busy and tries >= TRIES_WHEN_BROKEN:
            raise Ended("errored", f"the provider failed {tries} times in a row: {said}")
        if too_late:
            raise Ended("timed-out", f"the next try, in {pause:g} s, would fall after the deadline: {said}")
        wake = time.monotonic() + pause
        while (remaining := wake - time.monotonic()) > LONGEST_PAUSE_SECONDS:
            time.sleep(LONGEST_PAUSE_SECONDS)
            self.meter.check_switch()
        time.sleep(max(remaining, 0))

    def _fall_back(self, cause: str) -> None:
        failing = self.state.model
        if successor := self._first_available(*(name for name in self.fallback if name != failing)):
            self._given_up.add(failing)
            self.state.model = successor
            self.state.note(Finding("model.fallback", text=f"{failing} gave way to {successor}: {cause}"))
            raise StartOver  # thinking blocks are tied to the model that wrote them

    def _first_available(self, *models: str) -> str | None:
        return next((name for name in models if name not in self._given_up), None)


def _was_not_billed(error: Exception) -> bool:
    """True only when we know: the provider refused outright, or was never reached."""
    if isinstance(error, anthropic.APIStatusError):
        return error.status_code >= 400
    never_sent = (httpx2.ConnectError, httpx2.ConnectTimeout)
    return isinstance(error, anthropic.CredentialsError) or isinstance(error.__cause__, never_sent)


def _retry_after(error: Exception) -> float | None:
    header = (
        error.response.headers.get("retry-after", "") if isinstance(error, anthropic.APIStatusError) else ""
    )
    return float(header) if header.replace(".", "", 1).isdecimal() else None
