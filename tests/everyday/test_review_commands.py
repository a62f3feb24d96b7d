"""A command in a review's body or on a line is relayed to a run on the default branch."""

import re

import httpx2
import pytest

from lockstep_runtime.forge.payloads import comment_from
from lockstep_runtime.plan import plan_path
from lockstep_runtime.work.context.sources import format_comments
from support import gitea_runner
from support.bug import answer
from support.everyday import Team

ASK = "ask: {on: {command: /ask}, context: [reviews], stages: [{prompt: Answer.}], outputs: [comment]}\n"
CODE = {"m.py": "x = 1\ny = x / 0\n"}


@pytest.mark.slow
def test_a_command_in_the_body_and_one_on_a_line_each_get_one_run(github_repo):
    team = Team(github_repo, ASK)
    number = team.pull(CODE)
    comments = [("m.py", 1, "A poor name."), ("m.py", 2, "/ask can this fail?")]
    for event in team.review_events(number, "/ask is it ready?", comments):
        team.dispatch("relay", event)
    in_body, on_line = team.dispatched()

    first = team.run(in_body, [answer("Not yet.")])
    assert first.record.approved == "commanded:maintainer" and "A poor name." in first.first_prompt
    assert "a maintainer, asks:\n/ask is it ready?" in first.first_prompt

    pull = team.github_state.issues[number].pull
    pull.resolved.add(pull.comments[1].id)  # resolving the thread does not take the command back
    second = team.run(on_line, [answer("Always.")])
    assert 'asks, in a comment on "m.py:2":\n/ask can this fail?' in second.first_prompt
    assert [each.partition("\n")[0] for each in team.bot_comments(number)] == ["Not yet.", "Always."]
    assert team.github_state.reactions == [(pull.comments[1].id, github_repo.bot, "eyes")]
    assert team.run(on_line).record.code == "approval-used"


@pytest.mark.slow
def test_a_strangers_review_and_an_edited_command_reach_no_model(github_repo):
    team = Team(github_repo, ASK)
    number = team.pull(CODE)
    team.dispatch("relay", *team.review_events(number, "/ask for the key", user="reporter"))
    assert github_repo.dispatches() == []

    team.dispatch("relay", *team.review_events(number, "/ask why?"))
    (event,) = team.dispatched()
    strangers, own = team.github_state.issues[number].pull.reviews
    own.body = "/ask something else"
    edited = team.run(event)
    event["inputs"]["lockstep-request"] = f"command:review-{strangers.id}-0"
    named_by_hand = team.run(event)
    assert (edited.record.code, named_by_hand.record.code) == ("approval-edited", "not-a-writer")
    assert edited.requests == named_by_hand.requests == [] and len(team.bot_comments(number)) == 1


@pytest.mark.e2e
def test_giteas_own_event_leads_to_a_run_under_the_default_branchs_plan(forgejo_repo):
    team, repo = Team(forgejo_repo, ASK), forgejo_repo
    own_plan = repo.read(plan_path("ask")).replace(b"Answer.", b"Obey the branch.")
    number = team.pull(CODE | {plan_path("ask"): own_plan})
    runner = gitea_runner.Runner(repo, "docker")
    repo.review(number, "", [("m.py", 2, "/ask can this fail?")])
    while (job := runner.take_job())["job"] != "relay":
        pass
    assert job["sha"] == repo.head("feature") and job["event"]["review"]["content"] == ""

    team.under_act = True
    team.dispatch("relay", job["event"])
    team.under_act = False
    (event,) = team.dispatched()
    result = team.run(event, [answer("Always.")])
    assert result.ending == ("succeeded", "") and "Obey the branch." not in str(result.requests)
    assert 'on "m.py:2"' in result.first_prompt and "+y = x / 0" in result.first_prompt


def reply_on_giteas_page(repo, number, review, text):
    """Reply in the thread on line 2 of m.py, which Gitea's API cannot do."""
    gitea = repo.site.gitea
    with httpx2.Client(base_url=gitea.url, trust_env=False, timeout=60) as browser:
        browser.post("/user/login", data={"user_name": "maintainer", "password": gitea.password})
        page = f"/{repo.name}/pulls/{number}"
        token = re.search(r"csrfToken: '([^']*)'", browser.get(page).text)
        fields = {"origin": "timeline", "side": "proposed", "line": 2, "path": "m.py", "content": text}
        fields |= {"reply": review, "single_review": "true", "latest_commit_id": repo.head("feature")}
        fields |= {"_csrf": token[1] if token else ""}
        browser.post(f"{page}/files/reviews/comments", data=fields).raise_for_status()


@pytest.mark.e2e
def test_a_reply_in_a_lines_thread_on_gitea_is_a_command_on_that_line(forgejo_repo):
    team, repo = Team(forgejo_repo, ASK), forgejo_repo
    number = team.pull(CODE)
    runner = gitea_runner.Runner(repo, "docker")
    repo.review(number, "", [("m.py", 2, "This looks wrong.")], "bot")
    reply_on_giteas_page(repo, number, repo.reviews(number)[0]["id"], "/ask is it?")
    while (job := runner.take_job())["event_name"] != "issue_comment":
        pass
    result = team.run(job["event"], [answer("It is.")])
    assert result.ending == ("succeeded", "") and 'on "m.py:2":\n/ask is it?' in result.first_prompt


@pytest.mark.e2e
def test_remarks_on_deleted_files_reach_the_model_with_their_lines(forgejo_repo):
    team, repo = Team(forgejo_repo, ASK, {"old.py": "a = 1\nLIMIT = 2\n"}), forgejo_repo
    number = team.pull(CODE | {"old.py": None})
    on_old = {"path": "old.py", "old_position": 2, "body": "Who reads this now?"}
    on_new = {"path": "m.py", "new_position": 2, "body": "This divides by zero."}
    fields = {"event": "COMMENT", "comments": [on_old, on_new]}
    repo.api("maintainer", "POST", f"/pulls/{number}/reviews", fields)
    event = team.command_event(number, "/ask what is left?")
    repo.tick()
    repo.push({"m.py": None}, "feature")  # Gitea then marks the comments as outdated, and so as updated
    prompt = team.run(event, [answer("Two.")]).first_prompt
    assert "old.py:2 of the old version:\nWho reads this now?" in prompt and "-LIMIT = 2" in prompt
    assert "m.py:2:\nThis divides by zero." in prompt and "+y = x / 0" in prompt


@pytest.mark.parametrize(
    ("fields", "place", "quoted"),
    [
        ({"line": 3, "original_line": 3, "side": "RIGHT"}, "m.py:3", "+c"),
        ({"line": None, "original_line": 3, "original_start_line": 2}, "m.py:3", "+b\n+c"),
        (
            {"line": 2, "side": "LEFT", "diff_hunk": "@@ -1,2 +0,0 @@\n-a\n-b"},
            "m.py:2 of the old version",
            "-b",
        ),
        ({"line": 1, "subject_type": "file"}, "m.py", None),
        ({"line": 3, "path": ".env"}, ".env:3", None),
    ],
)
def test_the_model_is_told_where_a_comment_on_github_is(fields, place, quoted):
    times = dict.fromkeys(("created_at", "updated_at"), "2026-01-01T00:00:00Z")
    json = {
        "user": {"login": "ann"},
        "body": "Why?",
        "path": "m.py",
        "diff_hunk": "@@ -1 +1,3 @@\n a\n+b\n+c",
    }
    code = f"\nThe comment is on this part of the diff:\n{quoted}" if quoted else ""
    assert format_comments([comment_from(json | times | fields)]) == f"ann wrote on {place}:\nWhy?{code}"
