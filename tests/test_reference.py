"""The generated reference is up to date, and what it says of each key is what the compiler does."""

import copy
import json
import re

import click
import msgspec
import pytest

from lockstep import build
from lockstep.files import Memory
from lockstep.spec import grammar
from manual import commands, examples, keys, markup, pages
from manual.examples import parsed, tables_holding

KEYS = keys.all_keys()
WITH_EXAMPLES = [path for path, key in KEYS.items() if key.notes.example]
WITH_LITERAL_DEFAULTS = [path for path, key in KEYS.items() if re.fullmatch("`[^`]+`", key.notes.default)]

# The files that the examples name.
FILES = {
    "ci/policy.yml": "name: ci\n",
    "company.yml": "name: company\n",
    "payments.yml": "name: payments\n",
    "skills/house-style/SKILL.md": "---\nname: house-style\ndescription: How we name things.\n---\n",
}


def test_the_generated_pages_are_up_to_date():
    stale = [path.name for path, text in pages.generated().items() if path.read_text("utf-8") != text]
    assert stale == [], "run `make reference`"


def test_every_key_has_its_default_and_an_example():
    assert keys.problems() == []


def test_every_command_and_flag_has_help():
    texts = {}
    for name, command in commands.all_commands():
        texts[name] = command.help
        options = (each for each in command.params if isinstance(each, click.Option) and not each.hidden)
        texts |= {f"{name} {option.opts[0]}": option.help for option in options}
    assert [name for name, text in texts.items() if not text or "." not in text] == []


def test_editors_get_the_same_sentences_as_the_page():
    in_schemas = set()
    for kind in grammar.DOCUMENTS:
        # One key is itself called `description`, and its value is a schema.
        found = re.findall(r'"description": (".*?(?<!\\)")', json.dumps(grammar.schema(kind)))
        in_schemas |= set(map(json.loads, found))
    page = (pages.REFERENCE / "keys.md").read_text("utf-8")
    assert len(in_schemas) > 100
    assert [sentence for sentence in in_schemas if markup.paragraph(sentence) not in page] == []


def compiled(key, example):
    """Compile a spec that holds the example in a place where its key is allowed."""
    places = KEYS[key.outermost].places
    entry = {"on": {"label": "go"}, "outputs": ["pull-request", "comment"]}
    entry["stages"] = [{"prompt": "Do it.", "write": "code", "until": "tests-pass"}]
    if tables_holding("on.issue", example) or tables_holding("on.pull-request", example):
        entry |= {"outputs": ["comment"], "stages": [{"prompt": "Read it."}]}
    spec = {"forge": "github", "test": "pytest", "policy": "policy.yml", "strategies": {"fix": entry}}
    policy = {"name": "acme"}
    if key.path == "require":
        spec["strategies"] = {"fix": {}}
    # At the top of a spec, these would be ceilings, and a wrong default could go unnoticed.
    if keys.TOP in places and key.outermost not in ("limits", "scan", "mode"):
        spec |= example
    elif keys.ENTRY in places:
        entry |= example
    else:
        policy |= example
    # JSON is YAML too.
    files = FILES | {"lockstep.yml": json.dumps(spec), "policy.yml": json.dumps(policy, default=str)}
    return build.resolve(Memory({path: text.encode() for path, text in files.items()}), name="acme/shop")


def test_every_key_appears_in_an_example():
    assert [path for path, key in KEYS.items() if examples.find(key) is None] == []


def test_an_example_on_one_line_keeps_its_value():
    for value in ({"a": {"b": 1}}, ["x, y"], "fix: {title} #1", "true", True):
        assert parsed(examples.on_one_line("key", value)) == {"key": value}


@pytest.mark.parametrize("path", WITH_EXAMPLES)
def test_the_example_compiles(path):
    key = KEYS[path]
    resolution = compiled(key, parsed(key.notes.example))
    assert [each.cause for each in resolution.diagnostics if each.severity != "note"] == []


@pytest.mark.parametrize("path", WITH_LITERAL_DEFAULTS)
def test_writing_the_stated_default_is_the_same_as_leaving_the_key_out(path):
    key = KEYS[path]
    stated = copy.deepcopy(examples.find(key).example)
    omitted = copy.deepcopy(stated)
    tables_holding(path, stated)[0][key.name] = parsed(key.notes.default.strip("`"))
    del tables_holding(path, omitted)[0][key.name]

    def plan(example):
        return msgspec.structs.replace(compiled(key, example).plans["fix"], origins={})

    assert plan(stated) == plan(omitted)
