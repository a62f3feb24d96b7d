"""What the native loop needs of a provider's SDK: one streamed reply, or one account of its failure."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Protocol

import httpx2

from lockstep_runtime.record import Tokens
from lockstep_runtime.work.ending import Ended
from lockstep_runtime.work.model.conversation import Conversation, Json

CONNECT_SECONDS = 10
# For an error that comes as an event, after the status 200 was sent.
STATUS_OF = {
    "invalid_request_error": 400,
    "authentication_error": 401,
    "billing_error": 402,
    "permission_error": 403,
    "not_found_error": 404,
}
_SPENT = re.compile(
    r"\w*spend_limit_\w+|linked_billing_required|insufficient_quota|billing_hard_limit_reached"
)
_NO_CREDIT = re.compile(r"credit balance is too low|specified (workspace )?API usage limits")
_TOO_LONG = re.compile(
    r"(?i)(prompt|input) is too long|maximum context length|context_length_exceeded"
    r"|exceeds? (\w+ ){0,4}context (window|limit|size|length)"
)


@dataclass(frozen=True)
class Reply:
    """Its blocks and stop reasons are those of the Messages API, whoever served it."""

    content: list[Json]
    stop_reason: str
    tokens: Tokens

    @property
    def text(self) -> str:
        return "\n".join(block["text"] for block in self.content if block["type"] == "text")

    @property
    def calls(self) -> list[Json]:
        return [block for block in self.content if block["type"] == "tool_use"]


@dataclass
class Failure(Exception):
    said: str  # the provider's own words, where it had any
    status: int | None = None
    code: str | None = None
    retry_after: float | None = None
    is_sent: bool = True  # False: the provider was never reached
    is_stalled: bool = False
    may_have_written: bool = False  # a reply may have been made, and billed
    prompt: Tokens | None = None  # its bill, if that came

    @property
    def is_final(self) -> bool:
        """Whether the same call would fail again, however long we waited."""
        return self.status is not None and 400 <= self.status < 500 and self.status not in (408, 409, 429)

    @property
    def is_too_long(self) -> bool:
        return self.status == 413 or (
            self.status == 400 and bool(_TOO_LONG.search(f"{self.code} {self.said}"))
        )

    def ending(self) -> Ended | None:
        """How the run ends, if no retry can help."""
        if self.status == 402 or _SPENT.fullmatch(self.code or "") or _NO_CREDIT.search(self.said):
            return Ended("over-budget", f"the provider's own spend limit is reached: {self.said}")
        if self.is_final and not self.is_too_long:
            return Ended("errored", f"the provider refused the call ({self.status}): {self.said}")
        return None


class Wire(Protocol):
    def stream(self, model: str, conversation: Conversation, max_tokens: int, silence: float) -> Reply:
        """Raises Failure, also after `silence` seconds without a byte."""

    def forward(self, path: str, request: Json, headers: Mapping[str, str], silence: float) -> Iterator[str]:
        """Another engine's request, signed. Gives each event's data, or the one reply; raises Failure."""

    def try_key(self, model: str) -> bool:
        """With a call that costs nothing. False if the provider has none; raises Failure."""


def timeout(silence: float) -> httpx2.Timeout:
    return httpx2.Timeout(silence, connect=CONNECT_SECONDS)


def broken(said: str, cause: BaseException | None, prompt: Tokens | None = None) -> Failure:
    """A call that got no status, or lost its connection after one."""
    if isinstance(cause, httpx2.ConnectError | httpx2.ConnectTimeout):
        return Failure(f"{said} ({cause})", is_sent=False)
    is_stalled = isinstance(cause, httpx2.TimeoutException)
    said = "the reply stalled" if is_stalled else said
    return Failure(said, is_stalled=is_stalled, may_have_written=True, prompt=prompt)


def retry_after(header: str | None) -> float | None:
    return float(header) if header and header.replace(".", "", 1).isdecimal() else None


def not_streamed() -> Ended:
    return Ended("errored", "the provider answered without streaming, which lockstep needs")


def not_counted() -> Ended:
    return Ended("errored", "the provider did not say how many tokens it used, so no budget can hold")
