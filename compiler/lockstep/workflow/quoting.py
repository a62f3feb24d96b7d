"""Users' values as workflow text that means those values and nothing more."""

import json
import re
from collections.abc import Mapping, Sequence

from lockstep_runtime.triggers.expressions import literal

# The one kind of expression that stays live in a block. The compiler has checked each against policy.
LOOKUP = re.compile(r"\$\{\{ *(secrets|vars)\.([A-Za-z_]\w*) *\}\}", re.ASCII)

_PLAIN = re.compile(r"[A-Za-z_/][\w./@+=-]*([: ][\w./@+=-]+)*", re.ASCII)
_NOT_TEXT = {"y", "n", "yes", "no", "on", "off", "true", "false", "null"}
_SCRIPT = re.compile(r"[!-~][ -~]*(\n([ -~]*[!-~])?)*(?<!\n)\n?")


def value(item: object, lookups: bool = False) -> str:
    """A user's value, or list of them, as YAML on one line."""
    if isinstance(item, str):
        return _scalar(_as_text(item, lookups))
    if isinstance(item, Sequence):
        return f"[{', '.join(value(each, lookups) for each in item)}]"
    return json.dumps(item)


def block(data: Mapping[str, object] | Sequence[object], indent: int) -> str:
    """A user's mapping, or list of mappings, as indented YAML."""
    return "\n".join(" " * indent + line if line else "" for line in _lines(data))


def secret(name: str) -> str:
    lookup = f".{name}" if name.isascii() and name.isidentifier() else f"[{literal(name)}]"
    return f"${{{{ secrets{lookup} }}}}"


def comment(text: str) -> str:
    return "".join(c if c.isprintable() else " " for c in text)


def _scalar(text: str) -> str:
    if _PLAIN.fullmatch(text) and text.lower() not in _NOT_TEXT:
        return text
    escaped = (f"\\{c}" if c in '"\\' else c if c.isprintable() else _escape(c) for c in text)
    return f'"{"".join(escaped)}"'


def _escape(character: str) -> str:
    return {"\n": r"\n", "\t": r"\t"}.get(character, f"\\U{ord(character):08x}")


def _as_text(text: str, lookups: bool) -> str:
    def spelt(found: re.Match[str]) -> str:
        return found[0] if lookups and LOOKUP.match(text, found.start()) else "${{ '$' }}{{"

    return re.sub(r"\$\{\{", spelt, text)


def _lines(data: Mapping[str, object] | Sequence[object]) -> list[str]:
    lines = []
    if not isinstance(data, Mapping):
        for item in data:
            first, *rest = _lines(item) if isinstance(item, Mapping) and item else [value(item)]
            lines += [f"- {first}", *_nested(rest)]
        return lines
    for key, item in data.items():
        if isinstance(item, Mapping) and item:
            lines += [f"{value(key)}:", *_nested(_lines(item))]
        elif isinstance(item, str) and "\n" in item and _SCRIPT.fullmatch(item):
            script = _as_text(item, lookups=True).splitlines()
            lines += [f"{value(key)}: {'|' if item.endswith(chr(10)) else '|-'}", *_nested(script)]
        else:
            lines.append(f"{value(key)}: {value(item, lookups=True)}")
    return lines


def _nested(lines: list[str]) -> list[str]:
    return [f"  {line}" if line else "" for line in lines]
