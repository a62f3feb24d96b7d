"""Writes Markdown that a forge and the site both show in the same way."""

import re
from collections.abc import Iterable, Sequence

_CODE_SPAN = re.compile(r"(`[^`]*`)")


def paragraph(text: str) -> str:
    """Return the text on one line. Angle brackets outside code are escaped, or they would be read as HTML."""
    parts = _CODE_SPAN.split(" ".join(text.split()))
    return "".join(part if _CODE_SPAN.fullmatch(part) else part.replace("<", "&lt;") for part in parts)


def table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    def line(cells: Sequence[str]) -> str:
        return "| " + " | ".join(paragraph(cell).replace("|", r"\|") for cell in cells) + " |"

    return "\n".join([line(headings), "|" + "---|" * len(headings), *map(line, rows)])


def series(items: Sequence[str], conjunction: str) -> str:
    """Join items as in "a, b or c"."""
    *others, last = items
    return f"{', '.join(others)} {conjunction} {last}" if others else last


def page(blocks: Iterable[str]) -> str:
    return "\n\n".join(block.strip() for block in blocks if block) + "\n"
