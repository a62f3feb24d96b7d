"""The `close` output closes the run's own ticket, unless someone has touched it meanwhile."""

import pytest

from lockstep_runtime.formats import encode
from lockstep_runtime.write.admit import admit
from support.bug import answer, call
from support.everyday import Team
from support.http_server import Reply
from support.runs import repo_with, run_fix
from support.specs import TOP, assert_refused
from support.write_jobs import answering_plan, local_job, make_handoff

CLOSING = [call("close_ticket", reason="Nobody answered @reporter."), answer("")]


def entry(outputs="comment, close", on="{label: tidy}"):
    return f"tidy: {{on: {on}, stages: [{{prompt: Close it.}}], outputs: [{outputs}]}}\n"


@pytest.mark.slow
@pytest.mark.parametrize("outputs", ["comment, close", "close"])
def test_the_ticket_is_closed_with_one_comment_that_gives_the_reason(github_repo, outputs):
    team, number = Team(github_repo, entry(outputs)), github_repo.open_ticket()
    result = team.run(github_repo.label(number, "tidy"), CLOSING)
    assert result.ending == ("succeeded", "") and not github_repo.ticket(number).is_open
    (comment,) = team.bot_comments(number)
    assert comment.startswith("**Closed:** Nobody answered") and " @reporter" not in comment
    (sent,) = [each.json for each in github_repo.calls if each.method == "PATCH"]
    assert sent == {"state": "closed", "state_reason": "not_planned"}


@pytest.mark.slow
def test_a_ticket_that_someone_answers_during_the_run_stays_open(github_repo):
    team, number = Team(github_repo, entry(on="{manual: true}")), github_repo.open_ticket()
    copied_marker = f"<!-- lockstep:{'0' * 32} -->\n\nIt still breaks."
    event = github_repo.event("maintainer", inputs={"ticket": str(number)})
    result = team.run(event, CLOSING, meanwhile=lambda: github_repo.comment(number, copied_marker))
    assert result.ending == ("succeeded", "") and github_repo.ticket(number).is_open
    assert "close.ticket_changed" in [finding.id for finding in result.record.findings]
    assert "has left this open" in team.bot_comments(number)[0]


@pytest.mark.slow
@pytest.mark.parametrize("change", ["comment", "edit"])
def test_a_ticket_that_changes_while_the_run_waits_for_a_runner_stays_open(github_repo, change):
    team, number = Team(github_repo, entry()), github_repo.open_ticket()
    event = github_repo.label(number, "tidy")
    github_repo.tick()
    if change == "comment":
        github_repo.comment(number, "Here is the log.")
    else:
        github_repo.edit(number, body="Here is the log.")
    result = team.run(event, CLOSING)
    assert "Here is the log." not in result.first_prompt and github_repo.ticket(number).is_open


@pytest.mark.slow
def test_a_write_job_that_closed_the_ticket_and_then_failed_posts_the_reason_when_run_again(
    github_repo, monkeypatch
):
    team, number = Team(github_repo, entry(on="issue")), github_repo.open_ticket()
    run_job = team._job

    def with_a_failed_try(job, *arguments):
        if job == "write":
            github_repo.fail(Reply(401, {"message": "Bad credentials"}), "POST .*/comments$")
            run_job(job, *arguments)
            assert not github_repo.ticket(number).is_open and team.bot_comments(number) == []
        run_job(job, *arguments)

    monkeypatch.setattr(team, "_job", with_a_failed_try)
    result = team.run(github_repo.event("reporter", number, action="opened"), CLOSING)
    assert result.ending == ("succeeded", "") and team.bot_comments(number)[0].startswith("**Closed:**")


@pytest.mark.slow
def test_a_run_on_a_ticket_from_a_file_says_what_the_model_chose_to_do_to_it(tmp_path):
    spec = """\
forge: github
deny-tools: [run, run_tests]
strategies:
  fix: {stages: [{prompt: Close it.}], labels: [stale], outputs: [comment, labels, close]}
"""
    run = run_fix(repo_with(tmp_path, spec), [call("add_labels", labels=["stale"]), *CLOSING])
    assert run.findings["write.no_ticket"]["text"] == (
        "The model chose the labels stale. The model chose to close the ticket: Nobody answered @reporter."
    )


@pytest.mark.parametrize(
    ("items", "words"),
    [
        ([{"reason": " "}], "without a reason"),
        ([{"reason": "Stale."}] * 2, "the limit is 1"),
        ([{"reason": "Stale.", "ticket": 9}], "is invalid"),
    ],
)
def test_the_write_job_checks_the_request_again(tmp_path, items, words):
    job = local_job(tmp_path, answering_plan("tidy", ("close",)))
    verdict = admit(job, encode(make_handoff(job, (), staged={"close": items})), None)
    assert verdict.admitted is None and words in verdict.reason


def test_a_policy_that_lists_the_outputs_of_an_earlier_release_refuses_close():
    listed = "pull-request, ticket, comment, labels, review, push, release-notes, memory"
    policy = {"acme.yml": f"name: acme\nallow-outputs: [{listed}]\n"}
    spec = f"{TOP}policy: acme.yml\nstrategies:\n  {entry('‸close')}"
    assert_refused(spec, "does not allow the output `close`", policy)
