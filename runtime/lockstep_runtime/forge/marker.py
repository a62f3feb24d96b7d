"""The hidden first line by which a keyed write is found again."""

import re

from lockstep_runtime.formats import digest

_MARKER = re.compile(r"\A<!-- lockstep:[0-9a-f]{32} -->\r?\n?\r?\n?")


def _marker(key: str) -> str:
    return f"<!-- lockstep:{digest(key.encode())[:32]} -->"


def marked(body: str, key: str) -> str:
    return f"{_marker(key)}\n\n{body}"


def is_marked(body: str | None, key: str) -> bool:
    """Only the first line counts, so text that we or another bot merely quote cannot stand for a key."""
    return (body or "").startswith(_marker(key))


def unmarked(body: str | None) -> str:
    """The body as it was given to us. The scanner would take the marker for hidden HTML."""
    return _MARKER.sub("", body or "")


LENGTH = len(marked("", ""))
