"""A run that nobody requested pushes only a proven change, and tells the branch's author."""

import pytest

from support.bug import answer, call
from support.everyday import CI, FAILING_TEST, FIX_EDIT, Team
from support.http_server import Reply

FIXING_TURNS = [FIX_EDIT, answer("Share the remainder")]
WEAKENING_TURNS = [
    call("edit_file", path="tests/test_sum.py", old="sum(split(10, 3)) == 10", new="True"),
    answer("Relax the test"),
]
UNTESTED = """tidy:
  on: {ci-failed: CI}
  stages: [{prompt: Tidy., write: any}]
  outputs: [push]
"""


def team_with_ci(repo, entry="mend:"):
    return Team(repo, entry, None if repo.kind == "github" else {".gitea/workflows/ci.yml": CI})


def notices(team):
    """Return the comments of the ticket that is filed for a branch with no pull request."""
    (ticket,) = team.repo.tickets()
    assert "feature" in ticket.title and not ticket.is_open
    return team.bot_comments(ticket.number)


@pytest.mark.slow
def test_a_weak_change_is_offered_and_not_pushed(forge_repo):
    team = team_with_ci(forge_repo)
    before = forge_repo.push(FAILING_TEST, "feature")

    result = team.run(team.failed("feature"), WEAKENING_TURNS)

    (offer,) = forge_repo.pulls()
    assert (result.record.status, result.record.proof, forge_repo.head("feature")) == (
        "succeeded",
        "weak",
        before,
    )
    assert (offer.base_branch, offer.branch) == ("feature", result.record.branch)
    assert forge_repo.is_draft(offer.number)
    assert "@maintainer" in offer.body and forge_repo.tickets() == []


@pytest.mark.slow
def test_a_weak_change_is_offered_on_the_branchs_pull_request(github_repo):
    team = Team(github_repo, "mend:")
    number, before = team.pull(FAILING_TEST), github_repo.head("feature")

    result = team.run(team.failed("feature"), WEAKENING_TURNS)

    (comment,) = team.bot_comments(number)
    assert github_repo.head("feature") == before
    assert f"#{result.record.pull_request}" in comment and result.record.pull_request != number
    assert "not pushed" in comment


@pytest.mark.slow
@pytest.mark.parametrize(
    ("entry", "turns"),
    [(UNTESTED, FIXING_TURNS), ("mend:\n  limits: {max-open: 0}", WEAKENING_TURNS)],
    ids=["output", "limit"],
)
def test_where_no_pull_request_may_be_opened_the_offer_is_a_diff(github_repo, entry, turns):
    team = Team(github_repo, entry)
    number, before = team.pull(FAILING_TEST), github_repo.head("feature")

    result = team.run(team.failed("feature"), turns)

    (comment,) = team.bot_comments(number)
    assert (result.record.kept_change, github_repo.head("feature")) == (True, before)
    assert set(github_repo.branches()) == {"trunk", "feature", "lockstep/ledger"}
    assert "```diff" in comment and f"lockstep history --patch {result.record.run}" in comment


@pytest.mark.slow
def test_a_push_to_a_branch_without_a_pull_request_is_announced(forge_repo):
    team = team_with_ci(forge_repo)
    before = forge_repo.push(FAILING_TEST, "feature")

    result = team.run(team.failed("feature"), FIXING_TURNS)

    (comment,) = notices(team)
    assert (result.record.proof, result.record.branch) == ("strong", "feature")
    assert forge_repo.head("feature") != before
    assert "@maintainer" in comment and f"Pushed {forge_repo.head('feature')}" in comment


@pytest.mark.slow
def test_a_push_is_announced_without_the_comment_output(github_repo):
    team = Team(github_repo, "mend:\n  outputs: [push]")
    number = team.pull(FAILING_TEST)

    team.run(team.failed("feature"), FIXING_TURNS)

    (comment,) = team.bot_comments(number)
    assert f"Pushed {github_repo.head('feature')}" in comment and "Share the remainder" not in comment


@pytest.mark.slow
def test_a_push_that_cannot_be_announced_is_offered_instead(github_repo):
    team = Team(github_repo, "mend:")
    before = github_repo.push(FAILING_TEST, "feature")
    github_repo.fail(Reply(410, {"message": "Issues are disabled for this repo"}), "POST .*/issues$", times=9)

    result = team.run(team.failed("feature"), FIXING_TURNS)

    (offer,) = github_repo.pulls()
    assert (result.record.proof, github_repo.head("feature")) == ("strong", before)
    assert "@maintainer" in offer.body


@pytest.mark.slow
def test_a_moved_branch_and_a_conclusion_are_announced_in_one_ticket(github_repo):
    team = Team(github_repo, "mend:")
    github_repo.push(FAILING_TEST, "feature")

    moved = team.run(
        team.failed("feature"), FIXING_TURNS, lambda: github_repo.push({"later.txt": "x"}, "feature")
    )
    team.run(team.failed("feature"), [call("conclude", reason="The runner lost its network.")])

    first, second = notices(team)
    assert "changed while the run was working" in first and f"--patch {moved.record.run}" in first
    assert "@maintainer" in second and "The runner lost its network." in second


@pytest.mark.slow
def test_a_run_that_spent_nothing_opens_no_ticket(github_repo):
    team = Team(github_repo, "mend:\n  limits: {daily-usd: 0}")
    github_repo.push(FAILING_TEST, "feature")

    result = team.run(team.failed("feature"), FIXING_TURNS)

    assert (result.requests, github_repo.tickets()) == ([], [])


@pytest.mark.slow
def test_the_author_is_told_when_lockstep_gives_up_on_its_own_commit(github_repo):
    team = Team(github_repo, "mend:\n  limits: {attempts: 0}")
    github_repo.push(FAILING_TEST, "feature", message="Fix it\n\nLockstep-Run: 7")

    team.run(team.failed("feature"), FIXING_TURNS)

    assert "a person is needed" in notices(team)[0]


@pytest.mark.slow
def test_a_change_that_a_writer_asked_for_is_pushed_without_a_strong_proof(github_repo):
    team = Team(github_repo, "respond:")
    number = team.pull({"notes.txt": "teh end\n"})
    turns = [call("edit_file", path="notes.txt", old="teh", new="the"), answer("Correct a typo")]

    result = team.run(team.command_event(number, "/lockstep correct the typo"), turns)

    assert (result.record.proof, github_repo.read("notes.txt", "feature")) == ("kept", b"the end\n")


@pytest.mark.slow
def test_a_change_that_has_no_branch_to_go_to_is_announced(github_repo):
    team = Team(github_repo, UNTESTED.replace("write: any", "write: any, change: optional"))
    before = github_repo.push(FAILING_TEST)

    result = team.run(team.failed("trunk"), FIXING_TURNS)

    (ticket,) = github_repo.tickets()
    assert github_repo.head() == before
    assert f"lockstep history --patch {result.record.run}" in team.bot_comments(ticket.number)[0]


@pytest.mark.slow
def test_an_open_proposal_that_blocks_a_fix_of_the_default_branch_is_reported(github_repo):
    team = Team(github_repo, "mend:")
    team.pull(FAILING_TEST)
    team.run(team.failed("feature"), WEAKENING_TURNS)
    github_repo.push(FAILING_TEST)

    result = team.run(team.failed("trunk"), FIXING_TURNS)

    (ticket,) = github_repo.tickets()
    assert result.requests == [] and "merge or close one" in team.bot_comments(ticket.number)[0]


@pytest.mark.slow
def test_a_failure_that_has_its_proposal_already_is_not_reported_again(github_repo):
    team = Team(github_repo, "mend:")
    github_repo.push(FAILING_TEST)
    team.run(team.failed("trunk"), FIXING_TURNS)
    github_repo.push({"later.txt": "x"})

    result = team.run(team.failed("trunk"), FIXING_TURNS)

    assert (result.record.status, github_repo.tickets()) == ("blocked", [])


@pytest.mark.slow
def test_no_model_is_paid_to_review_or_mend_a_sync_pull_request(github_repo):
    team = Team(github_repo, "mend:")
    number = team.pull(FAILING_TEST, "lockstep/org-sync")
    mend = team.run(team.failed("lockstep/org-sync"))
    review = Team(github_repo, "review:").run(github_repo.event("maintainer", number, action="opened"))
    for result in (mend, review):
        assert result.requests == [] and "`lockstep org sync`" in result.record.reason
    assert team.bot_comments(number) == []
