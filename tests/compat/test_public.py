"""What other people's code and scripts call is still there. Additions are free."""

import functools
import importlib
import inspect
import json
from pathlib import Path

import click
import pytest

from lockstep.cli import main

STORED = json.loads((Path(__file__).parent / "a31d7ac/public.json").read_text())


def parameters(function):
    """Each as `name`, `kind` and, if it has one, `default`."""
    return [
        {"name": each.name, "kind": each.kind.name}
        | ({} if each.default is each.empty else {"default": plain(each.default)})
        for each in inspect.signature(function).parameters.values()
    ]


def plain(default):
    """As JSON, so that a default which is a struct may gain fields."""
    if fields := getattr(default, "__struct_fields__", None):
        return {name: plain(getattr(default, name)) for name in fields}
    return "a function" if callable(default) else repr(default)


def flags(command):
    """Each spelling of an option, and each argument by its position."""
    arguments = [each for each in command.params if isinstance(each, click.Argument)]
    found = {}
    for each in command.params:
        info = each.to_info_dict()
        shape = {key: info.get(key) for key in ("required", "nargs", "multiple", "is_flag")}
        shape["choices"] = list(info["type"].get("choices", ()))
        names = (
            [f"argument {arguments.index(each)}"] if each in arguments else each.opts + each.secondary_opts
        )
        found |= dict.fromkeys(names, shape)
    return found


def kept(old, new):
    if isinstance(old, dict) and isinstance(new, dict):
        return {key: kept(old[key], new[key]) for key in old if key in new}
    return new


@pytest.mark.parametrize("module", STORED["modules"])
def test_a_module_keeps_its_names_and_parameters(module):
    for name, old in STORED["modules"][module].items():
        found = functools.reduce(getattr, name.split("."), importlib.import_module(module))
        if old is None:
            continue
        new = {each["name"]: each for each in parameters(found)}
        assert [kept(each, new.get(each["name"])) for each in old] == old, name
        names = [each["name"] for each in old]
        assert [each for each in new if each in names] == names, name
        positional = [each["name"] for each in old if "POSITIONAL" in each["kind"]]
        assert list(new)[: len(positional)] == positional, name
        added = [each for each in new.values() if each["name"] not in names]
        assert all("default" in each or each["kind"].startswith("VAR_") for each in added), name


@pytest.mark.parametrize("words", STORED["commands"])
def test_a_command_keeps_its_flags(words):
    command = main
    for word in words.split()[1:]:
        command = command.get_command(click.Context(command), word)
        assert command, f"`{word}` is gone"
    old, new = STORED["commands"][words], flags(command)
    assert set(old) <= set(new)
    for name, now in new.items():
        was = old.get(name, now | {"required": False})
        assert was["required"] or not now["required"], name
        assert set(was["choices"]) <= set(now["choices"]) or not now["choices"], name
        assert all(was[key] == now[key] for key in ("nargs", "multiple", "is_flag")), name
