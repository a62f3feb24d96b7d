"""A team's own strategy keeps its meaning when a later release adds a built-in of the same name."""

import pytest
from msgspec.structs import replace

from lockstep.spec import strategy
from lockstep.spec.standalone import as_use
from support.specs import TOP, errors_of, plan_of

LATER_BUILT_INS = sorted(set(strategy.built_ins()) - set(strategy.RESERVED_NAMES))
OWN = "on: {label: go}, stages: [{prompt: Say how.}], outputs: [comment]"


def in_the_spec(name):
    return plan_of(f"{TOP}strategies:\n  {name}: {{{OWN}}}\n")


def in_a_folder(name):
    spec = f"{TOP}strategies:\n  {name}: {{use: ./own}}\n"
    return plan_of(spec, {"own/strategy.yml": f"{{description: Ours., {OWN}}}\n"})


def in_a_policy_that_others_refine(name):
    files = {
        "a.yml": f"name: a\nstrategies:\n  {name}: {{{OWN}}}\n",
        "b.yml": f"name: b\nstrategies:\n  {name}: {{limits: {{turns: 7}}}}\n",
    }
    return plan_of(f"{TOP}policy: [./a.yml, ./b.yml]\nstrategies:\n  {name}:\n", files)


@pytest.mark.parametrize("name", LATER_BUILT_INS)
@pytest.mark.parametrize("compiled", [in_the_spec, in_a_folder, in_a_policy_that_others_refine])
def test_the_name_of_a_later_built_in_is_like_any_other_name(compiled, name):
    assert compiled(name) == replace(compiled("ours"), strategy=name)


def test_use_gives_a_later_built_in_other_stages():
    stages = "stages: [{prompt: Adapt it., write: any, until: tests-pass}]"
    plan = plan_of(f"{TOP}strategies:\n  backport: {{use: backport, {stages}}}\n")
    assert (plan.outputs, plan.stages[0].prompt) == (("backport", "comment"), "Adapt it.")


def test_a_policy_that_requires_the_built_in_is_not_met_by_its_name_alone():
    spec = f"{TOP}policy: ./a.yml\nstrategies:\n  backport: {{{OWN}}}\n"
    (error,) = errors_of(spec, {"a.yml": "name: a\nrequire: [backport]\n"})
    assert error.code == "required-strategy"


def test_on_the_command_line_a_folder_wins_only_if_it_holds_a_strategy(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for path in ("backport/strategy.yml", "resolve/resolve.go", "fix/strategy.yml"):
        (tmp_path / path).parent.mkdir()
        (tmp_path / path).touch()
    uses = [as_use(name, tmp_path) for name in ("backport", "resolve", "fix")]
    assert uses == ["./backport", "resolve", "fix"]
