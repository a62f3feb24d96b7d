"""The edits that a sync makes to a spec. Its comments and its line ends stay."""

import io
import re
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from ruamel.yaml import YAML

from lockstep.local.detect import entry_name
from lockstep.spec.sources import SourceAddress, locate

_PREAMBLE = re.compile(r"(?: *(?:#.*)?\n)*--- *(?:#.*)?\n")


def naming(spec: bytes, reference: str, instead_of: Sequence[SourceAddress]) -> bytes:
    """The spec with `reference` among its policies. Their order decides whose defaults win, so it stays."""

    def edit(data: Any) -> None:
        if "policy" not in data:
            data.insert(1 if next(iter(data)) == "forge" else 0, "policy", [])
        named = [data["policy"]] if isinstance(data["policy"], str) else data["policy"]
        replaced = [at for at, each in enumerate(named) if locate(each) in instead_of]
        for at in replaced:
            named[at] = reference
        if not replaced:
            named.insert(0, reference)
        data["policy"] = named if len(named) > 1 else reference

    return _edited(spec, edit)


def using(spec: bytes, uses: Iterable[str], taken: Iterable[str]) -> bytes:
    """The spec with an entry for each of `uses`, under a name that is not taken."""

    def edit(data: Any) -> None:
        entries = data["strategies"] = data["strategies"] or {}
        for use in uses:
            name = entry_name(use)
            while name in (*taken, *entries):
                name += "-required"
            entries[name] = None if name == use else {"use": use}

    return _edited(spec, edit)


def _edited(spec: bytes, edit: Callable[[Any], None]) -> bytes:
    yaml, edited, text = YAML(), io.StringIO(), spec.decode("utf-8-sig").replace("\r\n", "\n")
    yaml.preserve_quotes, yaml.width = True, 4096
    yaml.indent(mapping=2, sequence=4, offset=2)
    start = found.end() if (found := _PREAMBLE.match(text)) else 0  # the library would drop it
    edit(data := yaml.load(text[start:]))
    yaml.dump(data, edited)
    return (text[:start] + edited.getvalue()).replace("\n", "\r\n" if b"\r\n" in spec else "\n").encode()
