"""`if-answer`: which answers start an `after` job, and how policies, `diff`, `ls` and `inspect` treat it."""

import json

import jsonschema
import msgspec
import pytest

from lockstep.changes.compare import between
from lockstep_runtime import formats
from lockstep_runtime.plan import AfterJob
from support.repos import lockstep
from support.specs import errors_of, plan_of

ANSWER = "{severity: [low, high, critical], outage: boolean, sure: [yes, no], reason: text, hours: number}"


def entry(condition, more=""):
    return f"""\
strategies:
  classify:
    on: {{label: classify}}
    stages: [{{prompt: Say how urgent this is.}}]
    outputs: []
    answer: {ANSWER}
    after:
      page: {{run: a, if-answer: {condition}{more}}}
"""


def spec(condition, more=""):
    return f"forge: github\n{entry(condition, more)}"


def codes(*arguments):
    return [each.code for each in errors_of(*arguments)]


@pytest.mark.parametrize(
    ("written", "resolved"),
    [
        ("{}", {}),
        ("{severity: high}", {"severity": ("high",)}),
        (
            "{severity: [high, critical, high], outage: No}",
            {"severity": ("critical", "high"), "outage": (False,)},
        ),
        ("{outage: 'true', sure: yes}", {"outage": (True,), "sure": ("yes",)}),
    ],
)
def test_a_condition_takes_the_types_of_its_fields(written, resolved):
    (job,) = plan_of(spec(written)).after
    assert job.if_answer == resolved
    assert msgspec.json.decode(formats.encode(job), type=AfterJob) == job


@pytest.mark.parametrize(
    ("condition", "more", "code"),
    [
        ("{severty: high}", "", "unknown-key"),
        ("{severity: High}", "", "unknown-choice"),
        ("{severity: []}", "", "missing-value"),
        ("{outage: }", "", "missing-value"),
        ("{outage: maybe}", "", "wrong-type"),
        ("{reason: down}", "", "wrong-type"),
        ("{hours: 3}", "", "wrong-type"),
        ("severity == high", "", "wrong-type"),
        ("{outage: true}", ", when: [succeeded, failed]", "conflicting-keys"),
    ],
)
def test_a_condition_that_cannot_work_is_refused(condition, more, code):
    assert codes(spec(condition, more)) == [code]


def test_a_condition_needs_an_answer_and_a_bad_answer_is_reported_once():
    assert codes(spec("{outage: true}").replace(ANSWER, "{}")) == ["unknown-key"]
    assert codes(spec("{outage: true}").replace("boolean", "bool")) == ["unknown-choice"]


REFINED = "forge: github\npolicy: policy.yml\nstrategies:\n  classify:\n"


@pytest.mark.parametrize(
    ("rule", "code"),
    [
        ("deny-keys: [before]", "key-denied"),
        ("deny-keys: [after]", "key-denied"),
        ("network: none", "after-needs-policy"),
    ],
)
@pytest.mark.parametrize("condition", ["{}", "{severity: [low, high]}", "{severity: high, outage: true}"])
def test_a_repository_cannot_widen_or_narrow_the_job_of_a_policy_that_guards_it(rule, code, condition):
    files = {"policy.yml": f"name: acme\n{rule}\n{entry('{severity: high}')}"}
    assert plan_of(REFINED, files).after[0].if_answer == {"severity": ("high",)}
    assert set(codes(f"{REFINED}    after: {{page: {{if-answer: {condition}}}}}\n", files)) == {code}


def test_a_repository_cannot_silence_a_policys_job_by_taking_its_choice_away():
    files = {"policy.yml": f"name: acme\ndeny-keys: [after]\n{entry('{severity: high}')}"}
    assert codes(f"{REFINED}    answer: {{severity: [low]}}\n", files) == ["unknown-choice"]


def test_an_entry_replaces_the_whole_condition():
    files = {"policy.yml": f"name: acme\n{entry('{severity: high}')}"}
    plan = plan_of(f"{REFINED}    after: {{page: {{if-answer: {{outage: true}}}}}}\n", files)
    assert plan.after[0].if_answer == {"outage": (True,)}


@pytest.mark.parametrize(
    ("one", "other", "there", "back"),
    [
        ("{severity: high}", "{}", ["looser"], ["tighter"]),
        ("{severity: high}", "{severity: [low, high]}", ["looser"], ["tighter"]),
        ("{severity: high, outage: true}", "{severity: high}", ["looser"], ["tighter"]),
        ("{outage: true}", "{outage: false}", ["looser"], ["looser"]),
        ("{outage: true}", "{severity: high}", ["looser"], ["looser"]),
        ("{severity: [low, high]}", "{severity: [high, low]}", [], []),
    ],
)
def test_diff_calls_any_further_answer_looser(one, other, there, back):
    old, new = plan_of(spec(one)), plan_of(spec(other))
    assert [each.direction for each in between(old, new)] == there
    assert [each.direction for each in between(new, old)] == back


def test_ls_and_inspect_show_the_condition(tmp_path):
    (tmp_path / "lockstep.yml").write_text(spec("{severity: [high, critical], outage: true}"))
    assert 'outage is true and severity is "critical" or "high"' in lockstep(tmp_path, "ls").stdout
    (tmp_path / "own.yml").write_text(
        "on: [issue]\nstages: [{prompt: Rate it.}]\noutputs: []\nanswer: {urgent: boolean}\n"
        "after: {chat: {run: a, if-answer: {urgent: true}}}\n"
    )
    assert "and in its answer: urgent is true" in lockstep(tmp_path, "inspect", "./own.yml").stdout


def test_the_schema_accepts_a_boolean_and_a_list(tmp_path):
    job = {"run": "a", "if-answer": {"outage": True, "severity": ["high"]}}
    schema = json.loads(lockstep(tmp_path, "schema").stdout)
    jsonschema.validate({"forge": "github", "strategies": {"fix": {"after": {"page": job}}}}, schema)
