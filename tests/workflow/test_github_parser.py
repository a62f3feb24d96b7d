"""The generated workflows, read by GitHub's own parser and evaluated on GitHub's own example events."""

import copy
import functools
import json
import subprocess
import textwrap
from pathlib import Path

import pytest

from lockstep.local import gallery
from lockstep.workflow import render
from lockstep_runtime.plan import Triggers
from support import parts
from support.everyday import example
from support.plans import make_plan
from support.specs import TOP, plan_of
from support.workflows import SHAPES, shaped, text_of

pytestmark = pytest.mark.e2e

SCRIPT = Path(__file__).parents[1] / "support/github_parser.mjs"
ALL_RUN = {"start": "success", "work": "success", "write": "success"}


def ask_github(*requests):
    command = [parts.require("node"), SCRIPT, parts.require("github-parser")]
    done = subprocess.run(command, input=json.dumps(requests), capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


@functools.cache
def examples():
    path = parts.require("github-parser") / "@octokit/webhooks-examples/api.github.com/index.json"
    return {event["name"]: event["examples"] for event in json.loads(path.read_bytes())}


def event(name, action=None, changes=None, run_id="1"):
    """The `github` context for GitHub's example of an event, with `changes` made at dotted paths."""
    if name == "schedule":  # it is no webhook, so GitHub publishes no example
        payload = {"schedule": "17 3 * * 1", "repository": {"full_name": "acme/app"}}
    else:
        found = [each for each in examples()[name] if each.get("action") == action]
        payload = copy.deepcopy(found[-1])
    for path, value in (changes or {}).items():
        *parents, key = path.split(".")
        functools.reduce(dict.get, parents, payload)[key] = value
    ref = payload.get("ref", "refs/heads/master")
    return {
        "event_name": name,
        "event": payload,
        "workflow": "lockstep",
        "repository": payload["repository"]["full_name"],
        "ref": ref,
        "ref_name": ref.split("/", 2)[-1],
        "run_id": run_id,
        "secret_source": "Actions",
    }


def from_gallery(name):
    return plan_of(f"{TOP}strategies:\n{textwrap.indent(example(name), '  ')}")


def every_plan():
    plans = {shape: shaped("github", shape) for shape in SHAPES}
    return plans | {file.name: from_gallery(file.stem) for file in gallery.FOLDER.glob("*.yml")}


def evaluated(plan, *events):
    return ask_github(*({"text": text_of(plan), "github": each} for each in events))


def starts(plan, *events):
    results = [started(answer) for answer in evaluated(plan, *events)]
    assert all(each in (ALL_RUN, {}) for each in results), results
    return [each == ALL_RUN for each in results]


def wanted_events(plan):
    """One event for each of the plan's triggers, by the trigger's key."""
    on, by = plan.on, {"sender.login": next(iter(plan.on.authors), "someone")}
    failed = {"workflow_run.conclusion": "failure", "workflow_run.actor": {"login": by["sender.login"]}}
    events = {
        "label": event("issues", "labeled", {"label.name": on.label}),
        "issue": event("issues", "opened", by),
        "pull_request": event("pull_request", "opened"),
        "command": event("issue_comment", "created", {"comment.body": f"{on.command} please", **by}),
        "ci_failed": event("workflow_run", "completed", failed),
        "push": event("push", changes={"ref": "refs/heads/master"}),
        "tag": event("push", changes={"ref": "refs/tags/v1"}),
        "manual": event("workflow_dispatch"),
        "schedule": event("schedule"),
    }
    if on.each:  # a schedule, or a dispatch with no ticket, then starts only the sweep
        del events["schedule"]
        events["manual"] = events["each"] = event("workflow_dispatch", changes={"inputs": {"ticket": "1"}})
    return {key: each for key, each in events.items() if getattr(on, key)}


def started(answer):
    """The results of the jobs that were not skipped."""
    return {job: result for job, result in answer["results"].items() if result != "skipped"}


def test_the_parser_accepts_every_workflow_and_not_a_broken_one():
    texts = {name: text_of(plan) for name, plan in every_plan().items()}
    texts["check"] = text_of(make_plan(), render.CHECK_WORKFLOW)
    texts["broken"] = texts["fix"].replace("github.event.label.name ==", "nothing.label ==")
    answers = ask_github(*({"text": text} for text in texts.values()))
    assert [name for name, answer in zip(texts, answers, strict=True) if answer["errors"]] == ["broken"]


def test_every_workflow_runs_all_its_jobs_on_each_of_its_triggers():
    requests = {
        (name, key): {"text": text_of(plan), "github": github}
        for name, plan in every_plan().items()
        for key, github in wanted_events(plan).items()
    }
    assert {name for name, _ in requests} == set(every_plan())
    for case, answer in zip(requests, ask_github(*requests.values()), strict=True):
        assert {job: answer["results"][job] for job in ALL_RUN} == ALL_RUN, case
        assert answer["group"].startswith("lockstep"), case


def test_an_after_job_runs_only_when_the_write_job_says_so():
    plan = shaped("github", "after")
    request = {"text": text_of(plan), "github": wanted_events(plan)["label"]}
    due = {"outputs": {"write": {"after-page": "due"}}}
    variants = ({}, due, due | {"endings": {"write": "failure"}}, due | {"cancelled": True})
    results = [answer["results"] for answer in ask_github(*(request | each for each in variants))]
    assert [each["after-page"] for each in results] == ["skipped", "success", "success", "skipped"]
    assert {each["after-track"] for each in results} == {"skipped"}


def test_a_schedule_or_a_dispatch_with_no_ticket_starts_only_the_sweep():
    by_hand = event("workflow_dispatch", changes={"inputs": {"ticket": ""}})
    answers = evaluated(from_gallery("stale"), event("schedule"), by_hand)
    assert list(map(started, answers)) == [{"sweep": "success"}] * 2


def test_a_command_in_a_review_starts_only_the_relay_and_never_for_a_fork():
    def reviews(text, changes=None):
        return [
            event("pull_request_review", "submitted", {"review.body": text, **(changes or {})}, "1"),
            event("pull_request_review_comment", "created", {"comment.body": text, **(changes or {})}, "2"),
        ]

    fork = {"pull_request.head.repo.full_name": "stranger/app"}
    events = [*reviews("/lockstep why?"), *reviews("Fine."), *reviews(None), *reviews("/lockstep", fork)]
    answers = evaluated(shaped("github", "respond"), *events)
    assert list(map(started, answers)) == [{"relay": "success"}] * 2 + [{}] * 6
    assert len({answer["group"] for answer in answers}) == 2


def test_other_labels_and_forks_start_nothing():
    ours, fork = {"label.name": "ai-generated"}, {"pull_request.head.repo.full_name": "stranger/app"}
    events = [
        event("issues", "labeled"),
        event("pull_request", "labeled", ours),
        event("pull_request", "labeled", ours | fork),
    ]
    assert starts(shaped("github", "fix"), *events) == [False, True, False]
    dependabot = event("pull_request", "opened") | {"secret_source": "Dependabot"}
    assert (
        starts(shaped("github", "review"), event("pull_request", "opened", fork), dependabot) == [False] * 2
    )


def test_a_sync_pull_request_is_not_reviewed_unless_someone_asks():
    sync = {"pull_request.head.ref": "lockstep/org-sync"}
    events = [
        event("pull_request", "opened"),
        event("pull_request", "opened", sync),
        event("pull_request", "synchronize", sync),
        event("pull_request", "labeled", sync | {"label.name": "look"}),
    ]
    plan = plan_of(f"{TOP}strategies:\n  review:\n    on: {{pull-request: true, label: look}}\n")
    assert starts(plan, *events) == [True, False, False, True]


def test_other_comments_results_and_branches_start_nothing():
    assert starts(shaped("github", "respond"), event("issue_comment", "created")) == [False]
    forks = {"workflow_run.conclusion": "failure", "workflow_run.head_repository.full_name": "stranger/app"}
    ci_runs = event("workflow_run", "completed"), event("workflow_run", "completed", forks)
    assert starts(shaped("github", "mend"), *ci_runs) == [False, False]
    assert starts(from_gallery("docs"), event("push", changes={"ref": "refs/heads/topic"})) == [False]


@pytest.mark.parametrize("label", ["it's: 🤖 #1", "x' || 'a' == 'a", "${{ true }}", 'a}}"b\\'])
def test_a_label_is_compared_as_text(label):
    events = (event("issues", "labeled", {"label.name": name}) for name in (label, "x"))
    assert starts(make_plan(on=Triggers(label=label)), *events) == [True, False]


def test_a_run_gets_its_write_job_however_the_other_jobs_end():
    request = {"text": text_of(make_plan()), "github": wanted_events(make_plan())["label"]}
    answers = ask_github(
        request | {"endings": {"start": "failure", "work": "failure"}},
        request | {"endings": {"start": "cancelled"}, "cancelled": True},
    )
    assert [list(answer["results"].values()) for answer in answers] == [
        ["failure", "failure", "success"],
        ["cancelled", "skipped", "success"],
    ]


def groups(plan, *events):
    """Return each event's concurrency group. GitHub cancels a waiting run when another joins its group."""
    return [answer["group"] for answer in evaluated(plan, *events)]


def test_no_command_can_cancel_another():
    commands = [
        event("issue_comment", "created", {"comment.body": "/lockstep do it", "comment.id": number})
        for number in (1, 2, 3)
    ]
    assert len(set(groups(shaped("github", "respond"), *commands))) == 3


def test_no_run_that_was_started_by_hand_can_cancel_another():
    dispatches = [event("workflow_dispatch", run_id=str(number)) for number in (1, 2, 3)]
    assert len(set(groups(from_gallery("migration"), *dispatches))) == 3


def test_only_the_same_label_on_the_same_ticket_queues():
    ours = {"label.name": "ai-generated"}
    first, again, other_label, other_ticket = groups(
        make_plan(),
        event("issues", "labeled", ours, run_id="1"),
        event("issues", "labeled", ours, run_id="2"),
        event("issues", "labeled"),
        event("issues", "labeled", ours | {"issue.number": 99}),
    )
    assert first == again
    assert len({first, other_label, other_ticket}) == 3
