"""The scopes that the manual gives for a bot's token on Gitea are enough, and are needed."""

import pytest

from lockstep_runtime.forge.interface import ForgeError


@pytest.mark.e2e
def test_a_bots_token_opens_a_pull_request_with_write_repository_alone(forgejo_repo):
    repo = forgejo_repo
    repo.api("maintainer", "PATCH", "", {"private": True})
    repo.push({"app.py": "x\n"}, "topic")
    reader, writer = (
        repo.site.gitea.new_token("bot", [f"{access}:repository"]) for access in ("read", "write")
    )

    with pytest.raises(ForgeError):
        repo.forge(reader).open_pull("topic", "trunk", "Fix", "", True)
    pull = repo.forge(writer).open_pull("topic", "trunk", "Fix", "", True)

    assert [each.number for each in repo.pulls()] == [pull.number]
