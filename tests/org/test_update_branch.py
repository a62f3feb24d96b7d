"""The forge's "Update branch" button on a sync pull request, which is not a person's change."""

import pytest

from lockstep.org.clone import BRANCH
from lockstep_runtime.git.repository import Git
from support.orgs import Org, budget_in, states
from support.repos import commit, git, write_files


def with_open_sync(org):
    app = org.add("app")
    org.set_budget(2)
    org.sync()
    app.push({"README.md": "Newer."})
    return app


@pytest.mark.e2e
@pytest.mark.parametrize("style", ["merge", "rebase"])
def test_the_pull_request_is_still_updated_after_giteas_button(forgejo_site, style):
    org = Org(forgejo_site)
    app = with_open_sync(org)
    for text in ("Once.", "Twice."):
        app.push({"README.md": text})
        app.api("maintainer", "POST", f"/pulls/1/update?style={style}")
        assert app.read("README.md", BRANCH) == text.encode()
    app.push({"README.md": "Later still."})
    assert states(org.sync())["app"] == "waiting"
    org.set_budget(1)
    assert states(org.sync())["app"] == "updated" and budget_in(app) == 1


def merge(folder):
    git(folder, "merge", "--no-edit", "origin/trunk")


def amend(folder):
    write_files(folder, {"lockstep.lock": "Mine."})
    git(folder, "commit", "--all", "--amend", "--no-edit")


def edit_in_the_merge(folder):
    merge(folder)
    amend(folder)


def merge_own_branch(folder):
    git(folder, "switch", "--create", "mine", "origin/trunk")
    commit(folder, {"NOTES.md": "Mine."})
    git(folder, "switch", BRANCH)
    git(folder, "merge", "--no-edit", "mine")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("act", "state"),
    [(merge, "updated"), (amend, "left"), (edit_in_the_merge, "left"), (merge_own_branch, "left")],
)
def test_only_a_branch_with_nothing_of_a_persons_is_replaced(github_site, waits, tmp_path, act, state):
    org = Org(github_site)
    app = with_open_sync(org)
    folder = app.clone(tmp_path / "clone")
    git(folder, "switch", BRANCH)
    act(folder)
    Git(folder).push(github_site.remote(app.name, "maintainer"), f"+HEAD:refs/heads/{BRANCH}")
    org.set_budget(1)
    assert states(org.sync())["app"] == state
