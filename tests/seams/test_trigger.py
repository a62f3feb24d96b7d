"""A trigger that is one module, a line in the registry and a field of the plan works from spec to forge."""

import json

import msgspec
import pytest

from lockstep_runtime.plan import Triggers
from lockstep_runtime.triggers import TRIGGERS, listeners, open_to_strangers
from support import act
from support.bug import answer, call
from support.extended_runtime import ExtendedRuntime
from support.plans import make_plan
from support.repos import make_repo
from support.workflows import parsed

REGISTRATION = [
    (
        "triggers/__init__.py",
        "    manual,\n    pull_request,\n",
        "    manual,\n    milestone,\n    pull_request,\n",
    ),
    ("triggers/__init__.py", "tag, push,", "tag, push, milestone,"),
    ("plan.py", "    manual: bool = False\n", "    manual: bool = False\n    milestone: bool = False\n"),
]
WORKFLOW = ".github/workflows/lockstep-recap.yml"
SPEC = """\
forge: github
strategies:
  recap:
    on: [milestone]
    stages: [{prompt: File a ticket that sums up the milestone.}]
    outputs: [ticket]
"""
VALUES = {"tickets": {}, "flag": True, "label": "go", "schedules": ["0 3 * * 1"], "command": "/go"}


@pytest.fixture(scope="module")
def runtime(tmp_path_factory):
    folder = tmp_path_factory.mktemp("runtime")
    return ExtendedRuntime(folder, "toy_trigger.py", "triggers/milestone.py", REGISTRATION)


def only(trigger):
    return msgspec.convert({trigger.key: VALUES.get(trigger.takes, ["x"])}, Triggers)


@pytest.mark.slow
def test_the_trigger_goes_from_the_spec_to_the_forge(runtime, github_repo, tmp_path):
    files = runtime.compiled(tmp_path / "app", SPEC)
    workflow = parsed(files[WORKFLOW].decode())
    assert workflow["on"] == {"milestone": {"types": ["closed"]}}
    assert "github.event.milestone.open_issues == 0" in workflow["jobs"]["start"]["if"]
    assert workflow["concurrency"]["group"].endswith("${{ github.event.milestone.number }}")
    assert b"closes a milestone" in files[".lockstep/schema.json"]

    github_repo.push(files)
    event = github_repo.event("maintainer", action="closed", milestone={"number": 1, "open_issues": 0})
    turns = [call("file_ticket", title="Recap", body="All done."), answer("Filed.")]
    runtime.run_workflow(github_repo, WORKFLOW, "milestone", event, turns)

    (record,), (ticket,) = act.records(github_repo), github_repo.tickets()
    assert (record.status, record.approved) == ("succeeded", "milestone:maintainer")
    assert (ticket.title, ticket.body) == ("Recap", "All done.")


@pytest.mark.slow
def test_an_older_policy_and_the_compilers_checks_apply_to_the_trigger(runtime, tmp_path):
    spec = SPEC.replace("[ticket]", "[comment]") + "allow-triggers: [label]\n"
    done = runtime.lockstep(make_repo(tmp_path, {"lockstep.yml": spec}), "compile", "--json")
    causes = [each["cause"] for each in json.loads(done.stdout)["diagnostics"]]
    assert done.returncode == 2 and len(causes) == 2
    assert any("does not allow the trigger `milestone`" in cause for cause in causes), causes
    assert any("a run that `milestone` starts has no ticket" in cause for cause in causes), causes


def test_every_trigger_has_a_field_in_the_plan():
    assert {*(each.key for each in TRIGGERS), *Triggers.REFINING} == set(msgspec.to_builtins(Triggers()))


def test_strangers_can_fire_only_the_triggers_that_are_not_gated():
    assert {each.key for each in TRIGGERS if open_to_strangers(only(each))} == {
        "issue",
        "pull-request",
        "each",
    }


@pytest.mark.parametrize("trigger", TRIGGERS, ids=lambda trigger: trigger.key)
def test_a_trigger_listens_to_the_event_that_it_names(trigger):
    assert trigger.event in [listener.event for listener in listeners(make_plan(on=only(trigger)))]
