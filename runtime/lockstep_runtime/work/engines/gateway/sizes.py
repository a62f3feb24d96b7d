"""An upper bound on a request's tokens. No token is shorter than a byte, and what was billed is known."""

from collections import Counter, deque
from collections.abc import Iterator
from typing import Any

import msgspec

from lockstep_runtime.formats import digest
from lockstep_runtime.record import Tokens
from lockstep_runtime.work.model.conversation import IMAGE_TOKENS, UNSENT_TOKENS, Json

REMEMBERED_CALLS = 8
_MARK = b',"cache_control":{"type":"ephemeral"}'  # it moves from one request to the next

# By each piece's digest and size.
Pieces = Counter[tuple[str, int]]


def pieces_of(request: Json) -> Pieces:
    encoded = (msgspec.json.encode(piece).replace(_MARK, b"") for piece in _pieces(request))
    return Counter((digest(each), len(each)) for each in encoded)


def _pieces(request: Json) -> Iterator[Any]:
    for name, value in request.items():
        yield from ((name, each) for each in value) if isinstance(value, list) else [(name, value)]


class Sizes:
    def __init__(self) -> None:
        self._billed: deque[tuple[str, Pieces, int]] = deque(maxlen=REMEMBERED_CALLS)

    def most_tokens(self, model: str, pieces: Pieces, images: int) -> int:
        earlier = [
            (Pieces(), 0),
            *((held, tokens) for name, held, tokens in list(self._billed) if name == model),
        ]
        bounds = (
            tokens + sum(size * n for (_, size), n in (pieces - held).items()) for held, tokens in earlier
        )
        return min(bounds) + images * IMAGE_TOKENS + UNSENT_TOKENS

    def note(self, model: str, pieces: Pieces, billed: Tokens) -> None:
        """The reply counts too: thinking comes back in fewer bytes than it is billed for."""
        self._billed.append(
            (model, pieces, billed.input + billed.cache_read + billed.cache_write + billed.output)
        )
