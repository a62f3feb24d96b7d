"""Turn the model's closing messages into plain text. The model replies in JSON, which people never see."""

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
_MAX_PARSE_ATTEMPTS = 50


def is_structured(closing: str) -> bool:
    """Return whether the message is only a JSON object with a summary, with or without a code fence."""
    found = _find_json_object(closing.strip())
    return found is not None and isinstance(found[1].get("summary"), str) and not (found[0] or found[2])


def fields_of(closing: str) -> dict[str, Any]:
    """Return the message's JSON object, which is empty if the message holds none."""
    found = _find_json_object(closing.strip())
    return found[1] if found else {}


def to_plain_text(closing: str) -> str:
    """Return the message as plain text: the JSON summary, even if malformed, and any text around it."""
    closing = closing.strip()
    if found := _find_json_object(closing):
        before, fields, after = found
        summary = _words(fields.get("summary", fields))
    elif broken := _BROKEN.search(closing):
        before = closing[: broken.start()]
        after = ""
        summary = broken[1].rstrip("` \n").removesuffix("}").rstrip().removesuffix('"')
        summary = summary.replace("\\n", "\n").replace('\\"', '"')
    else:
        return closing
    parts = (summary, _LEAD_IN.sub("", before.strip()), after)
    return "\n\n".join(dict.fromkeys(part.strip() for part in parts if part.strip()))


def update_summary(account: str, closing: str) -> str:
    """Return a stage's summary, updated with a further closing message.

    The new message may describe only the last correction, so it replaces `account` only if it is structured
    and at least as long.
    """
    latest = to_plain_text(closing)
    if not account or (is_structured(closing) and len(latest) >= len(account)):
        return latest
    return account if latest in account else f"{account}\n\nAfter the runtime's check: {latest}"


def _find_json_object(text: str) -> tuple[str, dict[str, Any], str] | None:
    """Find the first JSON object that has a summary or is the whole message.

    Return the text before it, the object and the text after it, or None if there is no such object.
    """
    for opening in islice(_OPENING.finditer(text), _MAX_PARSE_ATTEMPTS):
        with contextlib.suppress(ValueError, RecursionError):
            fields, end = json.JSONDecoder(strict=False).raw_decode(text, opening.start(1))
            fence = _FENCE_END.match(text, end)
            before = text[: opening.start()]
            after = text[fence.end() if fence else end :]
            if "summary" in fields or not (before or after):
                _words(fields).encode()  # rejects a lone surrogate, which is valid JSON but not valid text
                return before, fields, after
    return None


def _words(value: Any) -> str:
    """Return a JSON value as plain text, with one line for each item."""
    match value:
        case dict():
            return "\n".join(f"{key}: {_words(item)}" for key, item in value.items())
        case list():
            return "\n".join(map(_words, value))
        case _:
            return "" if value is None else str(value)
