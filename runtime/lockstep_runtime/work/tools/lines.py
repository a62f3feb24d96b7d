"""The model sees a file as plain lines. What it writes goes back in the file's own bytes."""

import codecs
import difflib
from collections.abc import Iterator

from lockstep_runtime.work.tools.tool import ToolError

_WIDE_MARKS = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE, codecs.BOM_UTF32_BE)
_INSTEAD = "Change it with a command, or delete it first to replace it whole."


def shown(content: bytes) -> str:
    """With no byte-order mark, one kind of line end, and U+FFFD for each byte that is not UTF-8."""
    return content.decode("utf-8-sig", errors="replace").replace("\r\n", "\n").replace("\r", "\n")


def rewritten(path: str, old: bytes, text: str) -> bytes:
    """The file `old`, made to show as `text`. A line that still shows the same keeps its bytes."""
    if old.startswith(_WIDE_MARKS):
        raise ToolError(f"{path} is in UTF-16 or UTF-32, which this tool cannot write. {_INSTEAD}")
    if b"\0" in old or shown(old).encode() == old:
        return text.encode()
    body = old.removeprefix(codecs.BOM_UTF8)
    is_utf8 = body.decode(errors="replace").encode() == body
    raw, new = body.splitlines(keepends=True), shown(text.encode()).encode().splitlines(keepends=True)
    seen = [shown(line).encode() for line in raw]
    ends = [line[len(line.rstrip(b"\r\n")) :] for line in raw]
    by_text = {line.rstrip(b"\n"): own.rstrip(b"\r\n") for line, own in zip(seen, raw, strict=True)}

    def written(line: bytes, near: int) -> bytes:
        words = line.rstrip(b"\n")
        if not (is_utf8 or words.isascii() or words in by_text):
            raise ToolError(f"{path} is not in UTF-8, so this tool can write only ASCII lines. {_INSTEAD}")
        end = next(filter(None, reversed(ends[max(near - 1, 0) : near + 1])), b"\n")
        return by_text.get(words, words) + (end if words != line else b"")

    lines = [old[: len(old) - len(body)]]
    for kind, start, stop, first, last in _steps(seen, new):
        if kind == "equal":
            lines += raw[start:stop]
        else:
            lines += (
                written(new[at], max(min(start + at - first, stop - 1), 0)) for at in range(first, last)
            )
    return b"".join(lines)


def _steps(old: list[bytes], new: list[bytes]) -> Iterator[tuple[str, int, int, int, int]]:
    """difflib's steps, after the lines at either end that are the same: most of a long file."""
    most = min(len(old), len(new))
    head = next((at for at in range(most) if old[at] != new[at]), most)
    tail = next((at for at in range(most - head) if old[-1 - at] != new[-1 - at]), most - head)
    old_end, new_end = len(old) - tail, len(new) - tail
    yield "equal", 0, head, 0, head
    for kind, a, b, c, d in difflib.SequenceMatcher(None, old[head:old_end], new[head:new_end]).get_opcodes():
        yield kind, head + a, head + b, head + c, head + d
    yield "equal", old_end, len(old), new_end, len(new)
