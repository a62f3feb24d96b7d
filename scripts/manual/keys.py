"""Every key of the grammar, joined with its default and example from the files in `keys/`.

A key's own sentence stays in `grammar.py`, which also gives it to editors through the JSON Schema. The rest
is kept here, so that a compile does not have to read it.
"""

import functools
import tomllib
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from lockstep.spec import grammar
from lockstep.spec.shapes import Either, Many, Named, Shape, Table

FOLDER = Path(__file__).with_name("keys")

TOP, ENTRY, STRATEGY = "the top of a spec", "an entry", "a strategy's file"
POLICY, DEFAULTS = "a policy", "a policy's `defaults`"


@dataclass(frozen=True)
class Notes:
    """What the files in `keys/` say about one key."""

    default: str = ""  # a value in backticks, which a test holds to the compiler, or else a sentence
    example: str = ""  # YAML that starts at the outermost key; an inner key may appear in another's example
    details: str = ""  # Markdown, with links that start at docs/reference/


@dataclass(frozen=True)
class Section:
    title: str
    introduction: str
    notes: dict[str, Notes]


@dataclass
class Key:
    path: str  # such as `mcp.tools`; names that the user chooses and positions in lists are left out
    shape: Shape
    is_required: bool
    sentences: list[str] = field(default_factory=list)
    places: list[str] = field(default_factory=list)  # empty for an inner key
    borrowed: list["Key"] = field(default_factory=list)  # its inner keys that are described elsewhere

    @property
    def name(self) -> str:
        return self.path.rpartition(".")[2]

    @property
    def outermost(self) -> str:
        return self.path.partition(".")[0]

    @property
    def notes(self) -> Notes:
        return all_notes().get(self.path, Notes())


@functools.cache
def sections() -> list[Section]:
    found = []
    for path in sorted(FOLDER.glob("*.toml")):
        content = tomllib.loads(path.read_text(encoding="utf-8"))
        notes = {key: Notes(**table) for key, table in content["keys"].items()}
        found.append(Section(content["title"], content.get("introduction", ""), notes))
    return found


@functools.cache
def all_notes() -> dict[str, Notes]:
    return {path: notes for section in sections() for path, notes in section.notes.items()}


def tables_in(shape: Shape) -> Iterator[Table]:
    """Yield the tables that a value of this shape can be or hold, without looking inside them."""
    if isinstance(shape, Table):
        yield shape
    elif isinstance(shape, Many | Named):
        yield from tables_in(shape.item)
    elif isinstance(shape, Either):
        yield from tables_in(shape.first)
        yield from tables_in(shape.second)


def _places() -> dict[str, Table]:
    policy = grammar.DOCUMENTS["policy"]
    (defaults,) = tables_in(policy.keys["defaults"][0])
    return {
        TOP: grammar.DOCUMENTS["spec"],
        ENTRY: grammar.ENTRY,
        STRATEGY: grammar.DOCUMENTS["strategy"],
        POLICY: policy,
        DEFAULTS: defaults,
    }


@functools.cache
def all_keys() -> dict[str, Key]:
    """Return each key by its path. A definition that several tables share gets its shortest path."""
    places = _places()
    keys: dict[str, Key] = {}
    by_definition: dict[tuple[Shape, str], Key] = {}
    waiting: deque[tuple[Table, Key | None]] = deque((table, None) for table in places.values())
    while waiting:
        table, parent = waiting.popleft()
        for name, definition in table.keys.items():
            if definition in by_definition:
                if parent and not by_definition[definition].path.startswith(f"{parent.path}."):
                    parent.borrowed.append(by_definition[definition])
                continue
            shape, sentence = definition
            path = f"{parent.path}.{name}" if parent else name
            key = by_definition[definition] = keys.setdefault(path, Key(path, shape, name in table.required))
            key.sentences.append(sentence)
            waiting += ((inner, key) for inner in tables_in(shape) if inner not in places.values())
    for place, table in places.items():
        for name in table.keys:
            keys[name].places.append(place)
    return keys


def family_of(key: Key) -> list[Key]:
    """Return the outermost key that holds `key`, and every key inside that one."""
    return [each for each in all_keys().values() if each.outermost == key.outermost]


def problems() -> list[str]:
    """Say which keys lack their notes, and which notes have no key."""
    keys, where = all_keys(), "scripts/manual/keys/"
    found = [f"{where} describes `{path}`, which is not a key." for path in all_notes() if path not in keys]
    for key in keys.values():
        if key.places and not key.notes.example:
            found.append(f"Give `{key.path}` an `example` in {where}.")
        # The default of a limit comes from its field in plan.py.
        if not (key.notes.default or key.is_required or key.path.startswith("limits.")):
            found.append(f"Give `{key.path}` a `default` in {where}.")
    return found
