"""An output that is one module and one line in the registry works from the spec to the forge."""

import pytest

from lockstep.workflow.access import permissions
from lockstep_runtime import outputs
from lockstep_runtime.errors import BadInput
from lockstep_runtime.formats import encode
from lockstep_runtime.write.admit import admit
from support import toy_output
from support.bug import answer, call
from support.everyday import Team
from support.plans import make_plan
from support.repos import commit, lockstep
from support.runs import repo_with
from support.specs import TOP, assert_refused, plan_of
from support.write_jobs import SECRET, answering_plan, local_job, make_handoff

NAME = toy_output.OUTPUT.name
TOOL = toy_output.OUTPUT.tool


@pytest.fixture(autouse=True)
def _registered(monkeypatch):
    monkeypatch.setitem(outputs.OUTPUTS, NAME, toy_output.OUTPUT)


def spec(listed=NAME, on="{label: tidy}", top=""):
    entry = f"{{on: {on}, stages: [{{prompt: List what is left to do.}}], outputs: [{listed}]}}"
    return f"{TOP}{top}strategies:\n  tidy: {entry}\n"


def verdict_on(tmp_path, staged, listed=(NAME,), **plan):
    """Admit a hand-off that claims to have staged these items."""
    job = local_job(tmp_path, answering_plan("tidy", listed, **plan))
    return admit(job, encode(make_handoff(job, (), staged=staged)), None)


@pytest.mark.slow
def test_the_output_goes_from_the_spec_to_the_forge(github_repo):
    team = Team(github_repo, spec(f"{NAME}, comment").partition("strategies:\n  ")[2])
    number = github_repo.open_ticket("Old question", "Is this still used?")
    turns = [*(call(TOOL, text=text) for text in ("Ask @maintainer.", "Test.", "More.")), answer("Listed.")]

    result = team.run(github_repo.label(number, "tidy"), turns)

    assert result.ending == ("succeeded", "")
    (offered,) = [tool for tool in result.requests[0]["tools"] if tool["name"] == TOOL]
    assert offered["description"] == "Add a task to the ticket's checklist."
    assert offered["input_schema"]["required"] == ["text"]
    assert "checklist is full" in str(result.requests[3]["messages"][-1])
    checklist, _ = team.bot_comments(number)
    assert checklist.startswith("- [ ] Ask ") and " @maintainer" not in checklist


def test_only_a_plan_that_lists_the_output_gets_its_tool_and_its_permission():
    having, lacking = plan_of(spec()), plan_of(spec(""))
    assert TOOL in having.stages[0].tools and TOOL not in lacking.stages[0].tools
    unable_to_park = spec(on="{label: tidy}", top="deny-tools: [ask_person]\n")
    assert permissions(plan_of(unable_to_park))["write"]["issues"] == "write"
    assert permissions(plan_of(unable_to_park.replace(f"[{NAME}]", "[]")))["write"]["issues"] == "read"


def test_a_policy_written_before_the_output_binds_it():
    policy = {"acme.yml": "name: acme\nallow-outputs: [comment, labels]\n"}
    assert_refused(spec(f"‸{NAME}", top="policy: acme.yml\n"), f"does not allow the output `{NAME}`", policy)


def test_a_new_policy_can_allow_the_output_and_deny_its_tool():
    plan = plan_of(spec(top=f"allow-outputs: [{NAME}]\ndeny-tools: [{TOOL}]\n"))
    assert plan.outputs == (NAME,) and TOOL not in plan.stages[0].tools


def test_strangers_cannot_start_a_strategy_that_has_a_new_output():
    assert_refused(spec(f"‸{NAME}", on="{issue: true}"), "anyone can open an issue")


def test_a_trigger_with_no_ticket_cannot_have_an_output_that_needs_one():
    assert_refused(spec(f"‸{NAME}", on='{schedule: "17 3 * * 1"}'), "would be lost")


@pytest.mark.slow
def test_the_schema_lists_the_output_and_diff_calls_it_looser(tmp_path):
    repo = repo_with(tmp_path, spec("comment"))
    assert f'"{NAME}"' in lockstep(repo, "schema").stdout
    assert lockstep(repo, "compile").exit_code == 0
    commit(repo)
    (repo / "lockstep.yml").write_text(spec(f"comment, {NAME}"))
    lines = lockstep(repo, "diff").stdout.splitlines()
    assert any("looser" in line and NAME in line for line in lines), lines


@pytest.mark.parametrize(
    ("staged", "plan", "words"),
    [
        ({NAME: [{"text": "Test."}]}, {"listed": ("comment",)}, "does not allow the output"),
        ({NAME: [{"text": "Test."}]}, {"deny_tools": (TOOL,)}, "does not allow the output"),
        ({NAME: [{"text": "Test."}] * 5}, {}, "the limit is 2"),
        ({NAME: [{"text": " "}]}, {}, "an empty task"),
        ({NAME: [{"text": 7}]}, {}, f"data for the output `{NAME}` is invalid"),
        ({NAME: [{"text": "Test.", "ticket": 9}]}, {}, f"data for the output `{NAME}` is invalid"),
        ({"unheard-of": ["x"]}, {}, "which no output reads"),
        ({"labels": ["bug"]}, {}, "which no output reads"),
    ],
)
def test_the_write_job_checks_the_data_again(tmp_path, staged, plan, words):
    verdict = verdict_on(tmp_path, staged, **plan)
    assert verdict.admitted is None and words in verdict.reason


def test_the_write_job_redacts_and_shortens_the_data(tmp_path):
    verdict = verdict_on(tmp_path, {NAME: [{"text": f"Key {SECRET}. " + "word " * 10_000}]})
    (task,) = toy_output.OUTPUT.items(verdict.admitted)
    assert task.text.startswith("Key ") and SECRET not in task.text
    assert len(task.text) <= 20_000


def test_a_plan_with_an_unknown_output_is_refused():
    with pytest.raises(BadInput) as raised:
        outputs.enabled(make_plan(outputs=("from-a-later-release",)))
    assert raised.value.code == "output-unknown"
