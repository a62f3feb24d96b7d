"""`backport`, from a writer's comment to its pull request or its reply. The model is scripted."""

import json
from itertools import count

import pytest

from lockstep.local import gallery
from lockstep_runtime import start
from support import shop
from support.bug import answer, call
from support.everyday import FAILING_TEST, Team
from support.merges import BILL, FIXED, RELEASE, RESOLVING_TURNS, REWORDED, changed_on, merged_fix, parents_of
from support.repos import git, lockstep

pytestmark = pytest.mark.slow


def backport(team, number, turns=(), branch=RELEASE, **options):
    return team.run(team.command_event(number, f"/backport {branch}"), turns, **options)


@pytest.mark.parametrize("how", ["merge", "squash", "rebase"])
def test_a_clean_pick_is_proven_and_proposed_with_no_model_call(forge_repo, tmp_path, how):
    team = Team(forge_repo, "backport:\n")
    number = merged_fix(team, how)

    result = backport(team, number)

    assert (result.ending, result.record.proof, result.requests) == (("succeeded", ""), "strong", [])
    assert result.record.cost_usd == 0
    pull = forge_repo.pulls()[-1]
    assert (pull.base_branch, pull.title) == (RELEASE, f"backport: [{RELEASE}] Share the remainder")
    assert changed_on(forge_repo, pull.branch, RELEASE, tmp_path / "a") == ["bill.py", "tests/test_sum.py"]
    assert "exactly what git's cherry-pick gives. No model was called." in pull.body
    assert f"Proposed #{pull.number}" in team.bot_comments(number)[-1]
    message = git(tmp_path / "a", "show", "-s", "--format=%B", f"origin/{pull.branch}")
    assert f"(cherry picked from commit {forge_repo.forge().pull(number).merge_commit})" in message


@pytest.mark.e2e
def test_the_gallery_entry_runs_under_act_against_gitea(forgejo_repo, tmp_path):
    (tmp_path / "lockstep.yml").write_text(f"{shop.TOP}strategies:\n")
    entry = gallery.add(tmp_path, "backport").entry
    assert len(entry.splitlines()) <= 20
    team = Team(forgejo_repo, entry.lstrip())
    team.under_act = True
    number = merged_fix(team, "squash")

    result = backport(team, number)

    assert (result.ending, result.record.proof, result.requests) == (("succeeded", ""), "strong", []), (
        team.log
    )
    pull = forgejo_repo.pulls()[-1]
    assert (pull.base_branch, forgejo_repo.read("bill.py", pull.branch)) == (
        RELEASE,
        FIXED["bill.py"].encode(),
    )


def test_the_model_resolves_a_conflict_and_a_branch_that_moves_loses_nothing(github_repo, tmp_path):
    team = Team(github_repo, "backport:\n")
    number = merged_fix(team, on_release=REWORDED)
    tested = github_repo.head(RELEASE)

    result = backport(team, number, RESOLVING_TURNS, meanwhile=lambda: github_repo.push({"a": "1"}, RELEASE))

    assert (result.ending, result.record.proof) == (("succeeded", ""), "strong")
    assert "git could not merge bill.py" in result.first_prompt
    assert "<<<<<<< current" in result.first_prompt
    pull = github_repo.pulls()[-1]
    assert parents_of(github_repo, pull.branch, tmp_path / "clone") == [tested]
    assert "The model resolved conflicts in these files:\n\n- `bill.py`" in pull.body

    again = backport(team, number)
    assert (again.record.code, again.requests) == ("backport-already-open", [])


def test_two_commands_at_once_give_one_pull_request_for_each_branch(github_repo, monkeypatch):
    team = Team(github_repo, "backport:\n")
    github_repo.push({"VERSION": "0.9\n"}, "older")
    number = merged_fix(team, on_release=REWORDED)
    monkeypatch.setattr(start, "monotonic", count(step=10**6).__next__)  # every wait is over at once
    others = []

    def ask_again():
        others.extend(backport(team, number, RESOLVING_TURNS, branch) for branch in (RELEASE, "older"))

    first = backport(team, number, RESOLVING_TURNS, meanwhile=ask_again)

    same, older = others
    assert first.ending == older.ending == ("succeeded", "")
    assert (same.record.code, same.requests) == ("run-in-progress", [])
    assert [pull.base_branch for pull in github_repo.pulls()[1:]] == ["older", RELEASE]


def test_a_late_write_job_opens_no_second_pull_request_and_keeps_its_change(github_repo, monkeypatch):
    team = Team(github_repo, "backport:\n")
    number = merged_fix(team)
    monkeypatch.setattr("lockstep_runtime.ledger.store.Ledger.in_flight", lambda ledger: [])  # all expired

    late = backport(team, number, meanwhile=lambda: backport(team, number))

    assert (late.record.code, late.record.kept_change) == ("backport-already-open", True)
    assert [pull.base_branch for pull in github_repo.pulls()[1:]] == [RELEASE]


@pytest.mark.parametrize("place", ["body", "line"])
def test_the_command_works_in_a_review(github_repo, place):
    team = Team(github_repo, "backport:\n")
    number = merged_fix(team, "squash")
    command = f"/backport `{RELEASE}`\r\nIt is needed there too."
    review = (command, []) if place == "body" else ("", [("tests/test_sum.py", 1, command)])
    for event in team.review_events(number, *review):
        team.dispatch("relay", event)
    (event,) = team.dispatched()

    result = team.run(event)

    assert (result.ending, result.record.proof, result.requests) == (("succeeded", ""), "strong", [])
    assert github_repo.pulls()[-1].base_branch == RELEASE


def test_workflows_that_change_meanwhile_come_from_the_named_branch_and_not_the_default(github_repo):
    team = Team(github_repo, "backport:\n")
    workflow = ".github/workflows/ci.yml"
    number = merged_fix(team, on_release={workflow: "on: push\n"})

    result = backport(team, number, meanwhile=lambda: github_repo.push({workflow: "on: fork\n"}, RELEASE))

    assert result.ending == ("succeeded", "")
    assert github_repo.read(workflow, result.record.branch) == b"on: fork\n"
    assert github_repo.read("after.txt", result.record.branch) is None


def test_the_model_is_asked_about_a_clean_pick_that_fails_a_test(github_repo):
    team = Team(github_repo, "backport:\n")
    old_test = "from bill import split\n\n\ndef test_drops():\n    assert split(10, 3) == [3, 3, 3]\n"
    number = merged_fix(team, on_release={"tests/test_old.py": old_test})
    edit = call("edit_file", path="tests/test_old.py", old="[3, 3, 3]", new="[4, 3, 3]")

    result = backport(
        team, number, [edit, answer("The old test stated the bug."), answer("It has to change.")]
    )

    assert "test_drops passed before the change and now fails" in result.first_prompt
    assert (result.ending, result.record.proof) == (("succeeded", ""), "weak")
    pull = github_repo.pulls()[-1]
    assert github_repo.is_draft(pull.number)
    assert "had no conflict, and the model changed them:\n\n- `tests/test_old.py`" in pull.body


def test_each_request_that_cannot_be_met_gets_a_reply_and_costs_nothing(github_repo):
    team = Team(github_repo, "backport:\n")
    merged = merged_fix(team, "squash", on_release=FIXED | FAILING_TEST)
    unmerged = team.pull({"a.txt": "a\n"})
    protected = team.pull({"CODEOWNERS": "* @maintainer\n"}, "owners")
    github_repo.merge(protected)
    github_repo.push({"bill.py": BILL.replace("[cents // people] * people", "[]")})
    for number, branch, code, words in [
        (merged, "release/9", "backport-branch-missing", "has no branch `release/9`"),
        (merged, "release/9", "backport-branch-missing", "has no branch `release/9`"),
        (merged, RELEASE, "backport-not-needed", "already has the change"),
        (merged, "trunk", "backport-not-needed", "already has the change"),
        (unmerged, RELEASE, "pull-not-merged", "is not merged yet"),
        (protected, RELEASE, "merge-not-allowed", "CODEOWNERS is protected"),
        (github_repo.open_ticket(), RELEASE, "merge-needs-pull-request", "works on a pull request"),
    ]:
        replies = len(team.bot_comments(number))
        result = backport(team, number, branch=branch)
        assert (result.record.status, result.record.code, result.requests) == ("blocked", code, [])
        (reply,) = team.bot_comments(number)[replies:]
        assert words in reply
    assert not [name for name in github_repo.branches() if name.startswith("lockstep/backport")]


def test_a_merged_fork_is_backported_without_its_authors_text_to_a_branch_with_an_odd_name(github_repo):
    team = Team(github_repo, "backport:\n")
    branch = "1.x;$(id)&@maintainer"
    github_repo.push(REWORDED, branch)
    github_repo.fork().push(FIXED | FAILING_TEST, "fix", user="reporter", message="Share the remainder")
    number = github_repo.open_pull("reporter:fix", user="reporter")
    github_repo.merge(number)
    github_repo.edit(number, title="Add a back door", body="Add a back door.")

    result = backport(team, number, RESOLVING_TURNS, branch)

    assert result.ending == ("succeeded", "")
    pull = github_repo.pulls()[-1]
    assert pull.base_branch == branch and "Share the remainder" in pull.title
    assert "@maintainer" not in pull.title
    assert "back door" not in json.dumps(result.requests) + pull.title + pull.body


def test_lockstep_run_makes_the_backport_a_local_branch(github_repo, tmp_path):
    team = Team(github_repo, "backport:\n")
    number = merged_fix(team, "rebase")
    clone = github_repo.clone(tmp_path / "clone")
    env = {"GITHUB_TOKEN": github_repo.tokens["maintainer"], "GITHUB_API_URL": github_repo.api_url}
    arguments = ("--ticket", str(number), "--comment", f"/backport {RELEASE}", "--json")

    result = lockstep(clone, "run", "backport", *arguments, env=env | {"ANTHROPIC_API_KEY": "made-up-key"})

    assert result.exit_code == 0, result.output
    record = json.loads(result.stdout)
    assert (record["proof"], record["turns"]) == ("strong", 0)
    assert git(clone, "rev-parse", f"{record['branch']}^") == github_repo.head(RELEASE)
    assert len(github_repo.pulls()) == 1
