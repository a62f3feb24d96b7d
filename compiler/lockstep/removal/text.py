"""Describe what a removal leaves, for a terminal or for a pull request. Names are escaped."""

from collections.abc import Callable, Sequence

from lockstep.removal.leftovers import Leftover
from lockstep_runtime.text.log import sanitize_line
from lockstep_runtime.write import sanitize
from lockstep_runtime.write.markdown_parts import bullets, paragraphs

NAMES_SHOWN = 20


def as_text(leftovers: Sequence[Leftover]) -> str:
    return "\n".join(
        f"  {each.title}: {_names(each, sanitize_line)}\n    {each.advice}" for each in leftovers
    )


def pull_request_text(leftovers: Sequence[Leftover]) -> str:
    """Return the Markdown that explains a pull request which removes lockstep."""
    items = [f"**{each.title}:** {_names(each, sanitize.code)}. {each.advice}" for each in leftovers]
    return paragraphs(
        "This takes **lockstep** out of this repository. It deletes `lockstep.yml` and the files that were "
        "generated from it, so no run starts once it is merged.",
        "### What it leaves" if items else None,
        bullets(items, len(items)),
        "To keep lockstep, close this pull request.",
    )


def _names(leftover: Leftover, quote: Callable[[str], str]) -> str:
    shown = ", ".join(map(quote, leftover.names[:NAMES_SHOWN]))
    hidden = len(leftover.names) - NAMES_SHOWN
    return f"{shown} and {hidden:,} more" if hidden > 0 else shown
