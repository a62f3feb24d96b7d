"""The work job asks for a strategy's `answer`, and sends a wrong one back."""

import json

import pytest

from lockstep_runtime import answers
from support import bug
from support.engines import run_engine
from support.repos import lockstep
from support.runs import EDIT_SPEC, NO_COMMANDS, repo_with, run_fix

ANSWER = "    answer: {severity: [low, high], hours: number}\n"
SPEC = NO_COMMANDS.replace("    stages:\n", f"{ANSWER}    stages:\n").replace("write: any", "write: none")


def closing(summary="Done.", **fields):
    return {"text": json.dumps({"summary": summary, **fields})}


@pytest.mark.parametrize(
    ("kind", "right", "wrong"),
    [
        ("text", ["", "a\nb"], [1, None, ["a"], True]),
        ("number", [0, -2.5, 2**53], ["1", True, float("nan"), float("inf"), 10**400]),
        ("boolean", [True, False], [0, "true", None]),
        (("low", "1"), ["low", "1"], ["Low", "low ", 1, ["low"], {}]),
    ],
)
def test_a_field_takes_only_values_of_its_type(kind, right, wrong):
    def is_valid(value):
        return not list(answers.problems({"a": kind}, {"a": value}))

    assert [is_valid(value) for value in right + wrong] == [True] * len(right) + [False] * len(wrong)


@pytest.mark.slow
def test_a_wrong_answer_is_sent_back_and_the_record_has_the_right_one(tmp_path):
    turns = [
        closing("A long first account.", severity="urgent"),
        closing("Short.", severity="high", hours=1.5, extra="dropped"),
    ]
    repo = repo_with(tmp_path, SPEC)
    run = run_fix(repo, turns)
    assert '"severity": one of "low", "high"' in run.sent_to_model(0)
    assert '"hours" is missing' in run.sent_to_model() and '"severity" must be one of' in run.sent_to_model()
    assert (run.record["status"], run.record["summary"]) == ("succeeded", "Short.")
    assert run.record["answer"] == {"hours": 1.5, "severity": "high"}
    assert 'severity: "high"' in lockstep(repo, "history", "--explain", run.record["run"]).stdout


@pytest.mark.slow
def test_a_third_wrong_answer_fails_the_run(tmp_path):
    run = run_fix(repo_with(tmp_path, SPEC), [{"text": "It is urgent."}] * 3)
    assert (run.record["status"], run.record["code"], run.record["answer"]) == (
        "failed",
        "answer-invalid",
        {},
    )


@pytest.mark.slow
def test_only_the_last_stage_answers(tmp_path):
    turns = [*bug.FIXING_TURNS[:-1], closing("add() now adds.", severity="low", hours=1)]
    run = run_fix(repo_with(tmp_path, bug.SPEC + ANSWER), turns)
    assert (run.record["proof"], run.record["answer"]["severity"]) == ("strong", "low")
    assert "severity" not in run.sent_to_model(0)


@pytest.mark.slow
def test_a_run_that_runs_out_before_it_answers_does_not_succeed_and_keeps_its_change(tmp_path):
    run = run_fix(repo_with(tmp_path, bug.SPEC + ANSWER, entry="limits: {turns: 3}"), bug.FIXING_TURNS[:3])
    assert (run.record["status"], run.record["kept_change"]) == ("exhausted", True)


@pytest.mark.slow
def test_an_external_engine_answers_in_the_same_way(tmp_path):
    script = """
        assert '"hours": a number' in PROMPT
        pathlib.Path("notes.txt").write_text("a")
        hours = 2 if "cannot be used" in PROMPT else "two"
        print(json.dumps({"summary": "Done.", "severity": "low", "hours": hours}))
    """
    run = run_engine(tmp_path, script, spec=EDIT_SPEC + ANSWER)
    assert run.record["answer"] == {"hours": 2, "severity": "low"}, run.record["reason"]
    assert "the answer is not valid" in run.stderr
