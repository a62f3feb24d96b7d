"""The write job checks an answer again, and decides which `after` jobs start."""

import dataclasses
import json

import pytest
from msgspec.structs import replace

from lockstep_runtime import answers, formats
from lockstep_runtime.job import smoke
from lockstep_runtime.ledger import halt
from lockstep_runtime.plan import AfterJob
from lockstep_runtime.write import after_jobs
from lockstep_runtime.write.job import write
from support.plans import make_plan
from support.write_jobs import FAILED, SECRET, finish, local_job

FIELDS = {"severity": ("low", "high"), "reason": "text"}
JOBS = (
    AfterJob("tell", "a"),
    AfterJob("merge", "b", proof=("strong",)),
    AfterJob("keep", "c", proof=("kept",)),
    AfterJob("mourn", "d", when=("failed", "blocked", "errored")),
)


@pytest.mark.parametrize(
    "answer",
    [
        {},
        {"severity": "urgent", "reason": ""},
        {"severity": "low", "reason": 3},
        {"severity": "low", "reason": "", "more": "x"},
    ],
)
def test_a_hand_off_with_a_wrong_answer_is_refused(tmp_path, answer):
    record = finish(local_job(tmp_path, make_plan(answer=FIELDS)), answer=answer)
    assert (record.status, record.code, record.answer) == ("blocked", "handoff-refused", {})


def test_an_answers_text_is_redacted_and_bounded(tmp_path):
    reason = f"a\u202e\n{SECRET[:5]}\u200b{SECRET[5:]} " + "x" * 10_000
    job = local_job(tmp_path, make_plan(answer=FIELDS))
    kept = finish(job, answer={"severity": "low", "reason": reason}).answer["reason"]
    assert kept.startswith("a\n[redacted:MADE_UP_KEY] xxx") and len(kept) <= answers.MAX_TEXT


def test_a_number_cannot_carry_a_secret(tmp_path):
    job = local_job(tmp_path, make_plan(answer={"count": "number"}))
    job.secrets.add("PIN", "4815162342")
    record = finish(job, answer={"count": 4815162342})
    assert record.status == "blocked" and b"4815162342" not in formats.encode(record)


def started(job, record, folder):
    return sorted(after_jobs.start(job, record, folder).keys() - {"result"})


@pytest.mark.slow
def test_the_result_has_the_record_and_the_addresses_of_what_was_published(hub, tmp_path):
    hub.plan = replace(hub.plan, after=JOBS)
    job = hub.labelled()
    outputs = after_jobs.start(job, finish(job), tmp_path / "result")
    content = (tmp_path / "result/result.json").read_bytes()
    assert outputs == {"after-tell": "due", "after-merge": "due", "result": formats.digest(content)}
    result, (pull,) = json.loads(content), hub.repo.pulls()
    assert (result["urls"]["pull_request"], result["urls"]["ticket"]) == (pull.url, hub.repo.ticket(1).url)
    assert (result["record"]["commit"], result["ticket_title"]) == (pull.head, "add() subtracts")


def test_a_job_follows_only_the_statuses_that_it_lists(tmp_path):
    job = local_job(tmp_path, make_plan(after=JOBS))
    assert started(job, finish(job, **FAILED), tmp_path / "result") == ["after-mourn"]


@pytest.mark.slow
def test_a_run_that_nobody_approved_starts_no_job(hub, tmp_path):
    hub.plan = replace(hub.plan, after=JOBS)
    job = hub.labelled(user="triager")
    record = write(job, None)
    assert record.status == "blocked" and started(job, record, tmp_path / "result") == []
    assert not (tmp_path / "result").exists()


def test_a_halt_or_shadow_mode_starts_no_job_even_for_a_run_that_has_its_record(tmp_path, monkeypatch):
    job = local_job(tmp_path, make_plan(after=JOBS))
    record, folder = finish(job), tmp_path / "result"
    assert started(job, record, folder) == ["after-merge", "after-tell"]
    assert started(job, replace(record, mode="shadow"), folder) == []
    assert started(dataclasses.replace(job, refusal="another plan"), record, folder) == []
    with monkeypatch.context() as patch:
        patch.setenv("LOCKSTEP_DISABLE", "1")
        assert started(job, record, folder) == []
    halt.set_halt(job.git, None)
    assert started(job, record, folder) == []


def test_a_smoke_run_needs_no_answer_and_starts_no_job():
    plan = smoke.plan_for(make_plan(answer=FIELDS, after=JOBS))
    assert (plan.answer, plan.after) == ({}, ())


@pytest.mark.parametrize(
    ("answer", "due"),
    [
        ({"severity": "high", "outage": True}, ["after-page"]),
        ({"severity": "critical", "outage": True}, ["after-page"]),
        ({"severity": "high", "outage": False}, ["after-queue"]),
        ({"severity": "low", "outage": True}, []),
        ({"severity": "high"}, []),  # The hand-off is refused, so the record has no answer.
    ],
)
def test_a_job_follows_only_the_answers_that_it_lists(tmp_path, answer, due):
    jobs = (
        AfterJob("page", "a", if_answer={"severity": ("critical", "high"), "outage": (True,)}),
        AfterJob("queue", "b", if_answer={"outage": (False,)}),
    )
    fields = {"severity": ("low", "high", "critical"), "outage": "boolean"}
    job = local_job(tmp_path, make_plan(answer=fields, after=jobs))
    assert started(job, finish(job, answer=answer), tmp_path / "result") == due
    assert (tmp_path / "result").exists() == bool(due)
