"""One conversation. It only grows, so that each request starts with the last one and is read from cache."""

import base64
import copy
from collections.abc import Sequence
from typing import Any

import msgspec

from lockstep_runtime.record import Tokens

Json = dict[str, Any]

# The API adds a preamble about tools, and frames each message, in tokens that we do not send.
UNSENT_TOKENS = 1000
LIKELY_BYTES_PER_TOKEN = 3
IMAGE_TOKENS = 16_000  # more than one picture costs, however few its bytes
_CACHED = {"cache_control": {"type": "ephemeral"}}


def text_block(text: str) -> Json:
    return {"type": "text", "text": text}


def _image_block(kind: str, content: bytes) -> Json:
    source = {"type": "base64", "media_type": f"image/{kind}", "data": base64.b64encode(content).decode()}
    return {"type": "image", "source": source}


def tool_result(call: Json, text: str, is_error: bool) -> Json:
    result = {"type": "tool_result", "tool_use_id": call["id"], "content": text}
    return result | {"is_error": True} if is_error else result


class Conversation:
    def __init__(
        self,
        system: str,
        tools: list[Json],
        shared: str,
        task: str,
        images: Sequence[tuple[str, bytes]] = (),
        effort: str | None = None,
    ) -> None:
        """`shared` is the same in every stage, so it gets a cache breakpoint of its own."""
        self._system = system
        self._tools, self._effort = tools, effort
        self.model = ""  # that last spoke in it
        self._messages: list[Json] = []
        self._counted_tokens = 0
        self._uncounted_bytes = len(msgspec.json.encode([system, tools]))
        self.tell([text_block(shared) | _CACHED, text_block(task)])
        self._messages[0]["content"][:0] = (_image_block(*image) for image in images)
        self._uncounted_bytes += IMAGE_TOKENS * len(images)

    @property
    def is_new(self) -> bool:
        return len(self._messages) == 1

    @property
    def most_tokens(self) -> int:
        """An upper bound on the next prompt: no token is shorter than a byte."""
        return self._counted_tokens + self._uncounted_bytes + UNSENT_TOKENS

    @property
    def likely_tokens(self) -> int:
        return self._counted_tokens + self._uncounted_bytes // LIKELY_BYTES_PER_TOKEN

    def continued(self, model: str, tools: list[Json], effort: str | None) -> "Conversation | None":
        """A copy to go on with, unless something differs on which the cache depends."""
        if (model, tools, effort) != (self.model, self._tools, self._effort):
            return None
        twin = copy.copy(self)
        twin._messages = list(self._messages)
        return twin

    def tell(self, content: list[Json]) -> None:
        self._add("user", content)

    def hear(self, content: list[Json], billed: Tokens) -> None:
        # Thinking comes back summarised but is billed again in full, hence the output as well as its bytes.
        self._counted_tokens = billed.input + billed.cache_read + billed.cache_write + billed.output
        self._uncounted_bytes = 0
        if content:
            # The API refuses to be sent a call whose input is no object, though a model can write one.
            mended = (b | {"input": {}} if not isinstance(b.get("input", {}), dict) else b for b in content)
            self._add("assistant", list(mended))

    def _add(self, role: str, content: list[Json]) -> None:
        self._messages.append({"role": role, "content": content})
        self._uncounted_bytes += len(msgspec.json.encode(self._messages[-1]))

    def request(self) -> Json:
        messages = list(self._messages)
        # The cache looks back only 20 blocks from a breakpoint, so the last request's end keeps its own.
        for index in [n for n, message in enumerate(messages) if message["role"] == "user"][-2:]:
            *earlier, last = messages[index]["content"]
            messages[index] = {"role": "user", "content": [*earlier, last | _CACHED]}
        more = {"tools": self._tools, "output_config": self._effort and {"effort": self._effort}}
        return {"system": self._system, "messages": messages} | {key: v for key, v in more.items() if v}
