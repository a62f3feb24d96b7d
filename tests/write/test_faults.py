"""Whatever goes wrong in the write job, running it again creates each output exactly once."""

import multiprocessing
import os
import re
import signal
import sys
from concurrent.futures import ThreadPoolExecutor
from operator import attrgetter

import pytest

from lockstep_runtime.errors import LockstepError
from lockstep_runtime.formats import encode
from lockstep_runtime.handoff import File, NewTicket, ReviewComment
from lockstep_runtime.plan import Limits
from lockstep_runtime.triggers.gate import approve
from lockstep_runtime.write.job import write
from support.http_server import Reply
from support.plans import make_plan
from support.write_jobs import FAILED, PARKED, answering_plan, finish, make_handoff

ASKS_FOR_A_RERUN = 75


def proposal(ci):
    job = ci.labelled()
    return job, make_handoff(job), {"branches": 1, "pulls": 1, "comments": 1}


def escalation(ci):
    job = ci.labelled()
    return (
        job,
        make_handoff(job, tickets=(NewTicket("Another", "bug"),), **FAILED),
        {"tickets": 2, "comments": 1},
    )


def question(ci):
    job = ci.labelled()
    return job, make_handoff(job, **PARKED), {"comments": 1}


def revision(ci):
    job = ci.labelled(finish(ci.labelled()).pull_request)
    return job, make_handoff(job, (File("app.py", "100644", b"revised\n"),)), {"comments": 1}


def review(ci):
    ci.plan = answering_plan("review", ("review", "labels"), labels=("bug",))
    branch = f"topic-{len(ci.repo.branches())}"
    ci.repo.push({"app.py": "x = 1\n"}, branch)
    job = ci.opened(ci.repo.open_pull(branch), "pull-request")
    return (
        job,
        make_handoff(job, (), review=(ReviewComment("app.py", 1, "Why?"),), labels=("bug",)),
        {"reviews": 1},
    )


def count_outputs(ci, ticket):
    return {
        "branches": len(ci.proposals()),
        "pulls": len(ci.repo.pulls()),
        "tickets": len(ci.repo.tickets()),
        "comments": len(ci.bot_comments(ticket.number)),
        "reviews": len(ci.repo.reviews(ticket.number)) if ticket.is_pull else 0,
    }


class FaultInjector:
    """Injects a fault into each API call and each push, the first time that it is made."""

    def __init__(self, answer, how):
        self.answer, self.how, self.faulted = answer, how, []
        self.start(None)

    def start(self, child):
        self.child, self.previous, self.outage = child, None, False

    def __call__(self, call):
        if self.outage:
            return Reply(500, {"message": "Server Error"})
        if ".git/" in call.path and not call.path.endswith("/git-receive-pack"):
            return self.answer(call)
        # A push is identified by the commit that it replaces, and a read by the call before it.
        pushed = re.search(rb"([0-9a-f]{40}) [0-9a-f]{40} (refs/[^\0]+)", call.body)
        detail = pushed.groups() if pushed else call.body or self.previous
        if (str(call), detail) in self.faulted:
            self.previous = str(call)
            return self.answer(call)
        self.faulted.append((str(call), detail))
        if self.how == "500":
            self.outage = True
            return self(call)
        self.answer(call)
        if self.how == "kill":
            os.killpg(self.child.pid, signal.SIGKILL)
        raise ConnectionResetError


def try_to_write(job, artifact):
    os.setsid()  # Start a process group, so that killing it also kills git.
    try:
        write(job, artifact)
    except LockstepError:
        sys.exit(ASKS_FOR_A_RERUN)


def assert_each_output_written_once(ci, scenario, how):
    job, handoff, expected = scenario(ci)
    artifact, ticket, server = encode(handoff), job.event.ticket, ci.repo.site.server
    before, injector = count_outputs(ci, ticket), FaultInjector(server.answer, how)
    server.answer = injector
    for _ in range(100):
        child = multiprocessing.get_context("fork").Process(
            target=try_to_write, args=(ci.again(job), artifact)
        )
        injector.start(child)
        child.start()
        child.join()
        assert child.exitcode in (0, ASKS_FOR_A_RERUN, -signal.SIGKILL)
        if child.exitcode == 0:
            break
    server.answer = injector.answer

    (record,) = [found for found in ci.ledger().records() if found.run == job.run]
    added = {
        name: count - before[name]
        for name, count in count_outputs(ci, ticket).items()
        if count != before[name]
    }
    assert (record.status, record.findings, added) == (handoff.status, (), expected)
    assert (record.cost_usd, record.unmeasured_usd) == (0.25, 0)
    assert sum("git-receive-pack" in call for call, _ in injector.faulted) >= 2 + bool(record.branch)
    if record.status == "failed":
        assert approve(ci.dispatched(record.filed[-1])).attempt == 1
        assert {"ticket": str(record.filed[-1])} in [inputs for _, _, inputs in ci.repo.dispatches()]
    if record.status == "parked":
        assert ci.repo.ticket(ticket.number).labels == ("ai-parked",)
    if record.branch:
        job.git.ensure_commit(job.remote, head := ci.repo.head(record.branch))
        commit = job.git.text("cat-file", "commit", head)
        assert commit.startswith(f"tree {handoff.tree}\nparent {handoff.base}\n")


@pytest.fixture
def ci(ci):
    ci.repo.add_workflow("lockstep-fix.yml")
    return ci


@pytest.mark.e2e
@pytest.mark.parametrize("how", ["500", "drop", "kill"])
@pytest.mark.parametrize("scenario", [proposal, escalation, question, revision, review])
def test_reruns_after_a_fault_at_every_call_create_each_output_once(ci, scenario, how):
    assert_each_output_written_once(ci, scenario, how)


@pytest.mark.slow
def test_losing_every_reply_once_creates_each_output_once(hub):
    assert_each_output_written_once(hub, proposal, "drop")


@pytest.mark.slow
def test_an_unfinished_write_counts_its_spend_and_a_rerun_ignores_an_expired_approval(hub):
    job = hub.labelled()
    artifact = encode(make_handoff(job))
    hub.repo.fail("500", "POST .*/comments$", times=99)
    with pytest.raises(LockstepError):
        write(job, artifact)
    (unfinished,) = hub.ledger().records()
    assert (unfinished.status, unfinished.cost_usd) == ("errored", 0.25)

    hub.repo.site.server.faults.clear()
    hub.repo.push({"notes.txt": "a person's commit"}, hub.proposals()[0])
    hub.repo.merge(2)
    hub.plan = make_plan(limits=Limits(approval_hours=0))
    record = write(hub.again(job), artifact)

    assert (record.status, record.pull_request) == ("succeeded", 2)
    assert hub.ledger().records() == [record]


@pytest.mark.e2e
def test_sixteen_write_jobs_at_once_leave_sixteen_records(ci, monkeypatch):
    monkeypatch.setattr("lockstep_runtime.ledger.store.PAUSE_SECONDS", 0.2)
    jobs = [ci.labelled() for _ in range(16)]
    artifacts = [encode(make_handoff(job)) for job in jobs]

    with ThreadPoolExecutor(16) as pool:
        records = list(pool.map(write, jobs, artifacts))

    assert [record.status for record in records] == ["succeeded"] * 16
    by_run = attrgetter("run")
    assert sorted(ci.ledger().records(), key=by_run) == sorted(records, key=by_run)
    assert len(ci.repo.pulls()) == 16
