"""An auto-merge that was turned on for a proven commit takes no unproven change of a later run with it."""

import json
import subprocess
import sys

import pytest

from lockstep.local import gallery
from support.bug import answer, call
from support.everyday import FAILING_TEST, FIX_EDIT, Team
from support.http_server import Reply, Server

RELAXING_TURNS = [
    call("edit_file", path="tests/test_sum.py", old="sum(split(10, 3)) == 10", new="True"),
    call("edit_file", path="bill.py", old="(n < cents % people)", new="0"),
    answer("Drop the remainder"),
]


def run_script(folder, api_url, repo_name, token, number, commit):
    """Run the gallery's script for a strongly proven commit."""
    result = folder / "result.json"
    result.write_text(json.dumps({"record": {"proof": "strong", "commit": commit, "pull_request": number}}))
    env = {"GITHUB_API_URL": api_url, "GITHUB_REPOSITORY": repo_name, "MERGE_TOKEN": token}
    command = [sys.executable, "-I", gallery.FOLDER / "auto-merge/ci/auto_merge.py"]
    return subprocess.run(command, env=env | {"LOCKSTEP_RESULT": result}, capture_output=True, text=True)


def set_auto_merge(team, number, is_on):
    repo = team.repo
    if team.is_github:
        team.github_state.issues[number].pull.auto_merge = ("SQUASH", repo.head("bump")) if is_on else None
    elif is_on:
        rule = {"rule_name": "trunk", "enable_status_check": True, "status_check_contexts": ["required"]}
        repo.api("maintainer", "POST", "/branch_protections", rule)
        done = run_script(
            repo.site.folder, repo.api_url, repo.name, repo.tokens["bot"], number, repo.head("bump")
        )
        assert "Auto-merge is on" in done.stdout, done.stderr
    else:
        repo.api("bot", "DELETE", f"/pulls/{number}/merge")


@pytest.mark.slow
def test_an_unproven_change_is_not_pushed_under_an_auto_merge(forge_repo):
    team = Team(forge_repo, "respond:")
    number = team.pull(FAILING_TEST, "bump")
    fixing = [FIX_EDIT, answer("Share the remainder")]
    proven = team.run(team.command_event(number, "/lockstep fix it"), fixing).record
    assert (proven.proof, proven.commit) == ("strong", forge_repo.head("bump"))

    set_auto_merge(team, number, True)
    offered = team.run(team.command_event(number, "/lockstep simplify it"), RELAXING_TURNS).record
    assert (offered.status, offered.proof, forge_repo.head("bump")) == ("succeeded", "weak", proven.commit)
    assert forge_repo.is_draft(offered.pull_request)
    assert "Auto-merge is on, so this change was not pushed" in team.bot_comments(number)[-1]

    set_auto_merge(team, number, False)
    pushed = team.run(team.command_event(number, "/lockstep simplify it"), RELAXING_TURNS).record
    assert (pushed.proof, pushed.commit) == ("weak", forge_repo.head("bump"))


@pytest.mark.slow
def test_an_auto_merge_that_rests_on_no_proof_holds_nothing_back(github_repo):
    team = Team(github_repo, "respond:")
    number = team.pull(FAILING_TEST, "bump")
    set_auto_merge(team, number, True)
    record = team.run(
        team.command_event(number, "/lockstep relax it"), [RELAXING_TURNS[0], answer("Relax the test")]
    ).record
    assert (record.proof, record.commit) == ("weak", github_repo.head("bump"))


@pytest.mark.slow
def test_the_script_waits_while_gitea_looks_for_conflicts_after_the_push(tmp_path):
    replies = [
        Reply(200, {"state": "open", "head": {"sha": "proven"}}),
        Reply(405, {"message": "Please try again later"}),
        Reply(201, {}),
    ]
    with Server(lambda call: replies.pop(0)) as gitea:
        done = run_script(tmp_path, f"{gitea.url}/api/v1", "acme/app", "made-up", 1, "proven")
    assert (done.returncode, replies) == (0, []) and "Auto-merge is on" in done.stdout


@pytest.mark.slow
def test_a_weak_revision_of_a_proven_proposal_is_offered_under_an_auto_merge(github_repo):
    stage = "{prompt: Fix it., write: any, until: tests-pass}"
    entry = f"go: {{on: {{label: go}}, stages: [{stage}], outputs: [pull-request, comment]}}"
    team = Team(github_repo, entry)
    adding = call("write_file", path="tests/test_sum.py", content=FAILING_TEST["tests/test_sum.py"])
    event = github_repo.label(github_repo.open_ticket(), "go")
    proven = team.run(event, [adding, FIX_EDIT, answer("Share the remainder")]).record
    assert proven.proof == "strong"

    number = proven.pull_request
    team.github_state.issues[number].pull.auto_merge = ("SQUASH", proven.commit)
    github_repo.review(number, "Simplify it.", [])
    github_repo.tick()
    revised = team.run(github_repo.label(number, "go"), RELAXING_TURNS).record
    assert (revised.status, revised.proof) == ("succeeded", "weak")
    assert github_repo.head(proven.branch) == proven.commit
    assert github_repo.is_draft(revised.pull_request)
    assert f"#{revised.pull_request}" in team.bot_comments(number)[-1]
