"""The model's closing messages, as words for people. It is asked for JSON, and people never see that."""

import contextlib
import json
import re
from itertools import islice
from typing import Any

_OPENING = re.compile(r'(?:```\w*\s*)?(\{\s*")')
_FENCE_END = re.compile(r"\s*```")
# What is left of the JSON when a quote was not escaped, or the reply was cut off.
_BROKEN = re.compile(r'(?:```\w*\s*)?\{\s*"summary"\s*:\s*"(.*)', re.DOTALL)
_LEAD_IN = re.compile(r"^.*:\Z", re.MULTILINE)
_MOST_TRIES = 50


def is_structured(closing: str) -> bool:
    """Whether it is what was asked for and no more, with or without a code fence."""
    found = _object_in(closing.strip())
    return found is not None and isinstance(found[1].get("summary"), str) and not (found[0] or found[2])


def readable(closing: str) -> str:
    closing = closing.strip()
    if found := _object_in(closing):
        before, fields, after = found
        summary = _words(fields.get("summary", fields))
    elif broken := _BROKEN.search(closing):
        before, after = closing[: broken.start()], ""
        summary = broken[1].rstrip("` \n").removesuffix("}").rstrip().removesuffix('"')
        summary = summary.replace("\\n", "\n").replace('\\"', '"')
    else:
        return closing
    parts = (summary, _LEAD_IN.sub("", before.strip()), after)
    return "\n\n".join(dict.fromkeys(part.strip() for part in parts if part.strip()))


def amended(account: str, closing: str) -> str:
    """A stage's account after a further reply, which may speak of the last correction alone."""
    said = readable(closing)
    if not account or (is_structured(closing) and len(said) >= len(account)):
        return said
    return account if said in account else f"{account}\n\nAfter the runtime's check: {said}"


def _object_in(text: str) -> tuple[str, dict[str, Any], str] | None:
    """The first object that has a summary or is the whole message, and the text on either side."""
    for opening in islice(_OPENING.finditer(text), _MOST_TRIES):
        with contextlib.suppress(ValueError, RecursionError):
            fields, end = json.JSONDecoder(strict=False).raw_decode(text, opening.start(1))
            fence = _FENCE_END.match(text, end)
            before, after = text[: opening.start()], text[fence.end() if fence else end :]
            if "summary" in fields or not (before or after):
                _words(fields).encode()  # half a surrogate pair is valid JSON, and no text
                return before, fields, after
    return None


def _words(value: Any) -> str:
    match value:
        case dict():
            return "\n".join(f"{key}: {_words(item)}" for key, item in value.items())
        case list():
            return "\n".join(map(_words, value))
        case _:
            return "" if value is None else str(value)
