"""A labelled bug that a person's open pull request closes already gets no paid duplicate."""

import pytest

from lockstep_runtime.forge.interface import Pull
from lockstep_runtime.work.existing_fix import closes
from support.bug import answer, call
from support.everyday import Team

NOTE = "note: {on: {label: go}, stages: [{prompt: Write., write: any}], outputs: [pull-request, comment]}\n"


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("Fixes #12", True),
        ("It also\r\nCLOSES: #12.", True),
        ("resolved acme/App#12", True),
        ("Fix https://example.com/acme/app/issues/12", True),
        ("Fixes #123", False),
        ("Refs #12, which prefixes #12", False),
        ("Fixes other/app#12", False),
        ("<!-- Say what it\nfixes #12 -->", False),
        ("Write `Fixes #12`, or\n```\nFixes #12\n```", False),
    ],
)
def test_which_descriptions_close_a_ticket(body, expected):
    assert closes(Pull(1, None, "fix", "", "main", "A change", body), "acme/app", 12) is expected


@pytest.mark.slow
def test_the_first_label_gets_a_free_reply_and_the_second_a_run(github_repo):
    team, number = Team(github_repo, NOTE), github_repo.open_ticket()
    github_repo.fork().push({"fix.txt": "Theirs."}, "mine", "reporter")
    theirs = github_repo.open_pull("reporter:mine", body=f"Fixes #{number}", user="reporter")

    first = team.run(github_repo.label(number, "go"))
    assert (first.record.code, first.record.most_usd, first.requests) == ("ticket-has-pull-request", 0, [])
    assert f"#{theirs}" in team.bot_comments(number)[0]

    github_repo.unlabel(number, "go")
    github_repo.tick()
    turns = [call("write_file", path="note.txt", content="Ours.\n"), answer("Add a note")]
    assert team.run(github_repo.label(number, "go"), turns).record.pull_request
