"""Finds a key in the examples. An inner key, such as `sandbox.hosts`, may appear in its parent's example."""

import functools
import io
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from ruamel.yaml import YAML

from lockstep.spec.shapes import Either, Many, Named, Shape, Table
from manual import keys
from manual.keys import Key

Mapping = dict[str, Any]


@dataclass(frozen=True)
class Found:
    owner: Key  # the key whose example this is
    example: Mapping
    tables: list[Mapping]  # the mappings inside the example that set the key


def parsed(text: str) -> Any:
    return YAML(typ="safe").load(text)


def on_one_line(name: str, value: object) -> str:
    """Return `name: value` as one line of YAML."""
    writer, written = YAML(typ="safe", pure=True), io.StringIO()
    writer.default_flow_style = True
    writer.width = 10_000
    writer.representer.sort_base_mapping_type_on_output = False
    writer.dump({name: value}, written)
    return written.getvalue().strip()[1:-1]


def find(key: Key) -> Found | None:
    """Return the first example that sets the key."""
    for owner in keys.family_of(key):
        example = _example_of(owner.path)
        if tables := tables_holding(key.path, example):
            return Found(owner, example, tables)
    return None


@functools.cache
def _example_of(path: str) -> Mapping:
    return parsed(keys.all_keys()[path].notes.example) or {}


def tables_holding(path: str, example: Mapping) -> list[Mapping]:
    """Return the mappings in a parsed example that set the key at `path`."""
    parent_path, _, name = path.rpartition(".")
    if not parent_path:
        return [example] if name in example else []
    parent = keys.all_keys()[parent_path]
    values = [table[parent.name] for table in tables_holding(parent_path, example)]
    return [table for value in values for table in _tables_in(parent.shape, value) if name in table]


def _tables_in(shape: Shape, value: object) -> Iterator[Mapping]:
    match shape, value:
        case Either(), _:
            yield from _tables_in(shape.first if shape.is_first(value) else shape.second, value)
        case Many(), list():
            for item in value:
                yield from _tables_in(shape.item, item)
        case Named(), dict():
            for item in value.values():
                yield from _tables_in(shape.item, item)
        case Table(), dict():
            yield value
