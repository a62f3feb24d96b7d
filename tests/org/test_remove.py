"""`lockstep remove` and `org sync --remove`."""

import json

import pytest

from lockstep.org.clone import BRANCH
from lockstep.removal.deletions import SAVED_REF
from support.orgs import Org, policy, run_org, spec, states
from support.records import made_up_records
from support.repos import commit, git, lockstep, make_repo, write_files

FIX = ".github/workflows/lockstep-fix.yml"
OWN = {
    "README.md": "Ours.\n",
    "ci/policy.yml": policy(3),
    ".github/workflows/ci.yml": "on: push\njobs: {test: {steps: [{run: lockstep compile --check}]}}\n",
    ".github/workflows/lockstep-nightly.yml": "on: push\n",
    ".lockstep/notes.md": "Ours too.\n",
    ".lockstep/plans/roadmap.json": "{}\n",
}
PYTHON = {"pyproject.toml": "[project]\nname = 'a'\n", "a.py": ""}


def tree(folder):
    paths = (path for path in folder.rglob("*") if path.is_file() and ".git" not in path.parts)
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in paths}


def remove(folder, *flags, env=None):
    result = lockstep(folder, "remove", "--json", *flags, env=env)
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout)


def left(report):
    return {each["kind"]: each["names"] for each in report["left"]}


def installed(folder, source="ci/policy.yml", files=OWN):
    make_repo(folder, {"lockstep.yml": spec(source), **files})
    assert lockstep(folder, "compile").exit_code == 0
    commit(folder)
    return folder


def test_only_locksteps_files_are_deleted_and_the_rest_is_listed(tmp_path):
    app = installed(tmp_path)
    for branch in ("lockstep/ledger", "lockstep/fix/1-7", "feature"):
        git(app, "branch", branch)
    before = tree(app)
    rehearsal = remove(app, "--dry-run")
    assert tree(app) == before

    report = remove(app / "ci")
    assert report == rehearsal | {"dry_run": False} and report["saved"] == []
    assert tree(app) == {path: text.encode() for path, text in OWN.items()}
    assert left(report) == {
        "ledger": ["lockstep/ledger"],
        "branches": ["lockstep/fix/1-7"],
        "secrets": ["ANTHROPIC_API_KEY"],
        "workflows": [".github/workflows/ci.yml"],
        "files": [
            ".lockstep/notes.md",
            ".lockstep/plans/roadmap.json",
            "ci/policy.yml",
            ".github/workflows/lockstep-nightly.yml",
        ],
    }
    assert git(app, "diff", "--cached") == ""
    commit(app)
    again = remove(app)
    assert again["files"] == [] and again["left"] == report["left"]


def test_git_gives_back_what_was_not_committed(tmp_path):
    app = installed(tmp_path, None, {})
    edited = {"lockstep.yml": b"\xff\xfestrategies: [", FIX: (app / FIX).read_bytes() + b"# Mine.\n"}
    write_files(app, edited)
    printed = lockstep(app, "remove").stdout
    assert [path.name for path in app.iterdir()] == [".git"] and "ANTHROPIC_API_KEY" in printed

    git(app, *printed.partition("To get a file back: git ")[2].partition("\n")[0].split())
    git(app, "restore", f"--source={SAVED_REF}", FIX)
    assert tree(app) == edited


def test_a_spec_below_the_root_of_a_repository_with_no_commit_is_saved(tmp_path):
    git(tmp_path, "init", "-q")
    write_files(tmp_path, {"app/lockstep.yml": "# Mine."})
    assert remove(tmp_path / "app")["saved"] == ["app/lockstep.yml"]
    assert git(tmp_path, "show", f"{SAVED_REF}:app/lockstep.yml") == "# Mine."


def test_outside_git_the_spec_stays(tmp_path):
    write_files(tmp_path, {"lockstep.yml": spec(None)})
    lockstep(tmp_path, "compile")
    assert left(remove(tmp_path))["files"] == list(tree(tmp_path)) == ["lockstep.yml"]


def test_an_unreachable_policy_and_a_damaged_lock_file_do_not_matter(tmp_path):
    standards = make_repo(tmp_path / "standards", {"policy.yml": policy(3)})
    app = installed(tmp_path / "app", f"file://{standards}//policy.yml@trunk", {})
    standards.rename(tmp_path / "gone")
    commit(app, {"lockstep.lock": "<<<<<<<"})
    git(app, "remote", "add", "origin", tmp_path / "nowhere")
    assert list(left(remove(app))) == ["secrets", "unchecked"] and tree(app) == {}


def test_no_symlink_is_followed(tmp_path):
    other = installed(tmp_path / "other", None, {})
    before = tree(other)
    app = make_repo(tmp_path / "app", {})
    for name in ("lockstep.yml", ".lockstep", ".github"):
        (app / name).symlink_to(other / name)
    report = remove(app)
    assert report["files"] == [] and left(report) == {"files": ["lockstep.yml"]} and tree(other) == before


def test_sync_removes_lockstep_from_checkouts_and_init_does_not_put_it_back(tmp_path):
    app = installed(tmp_path / "app", None, PYTHON)
    make_repo(tmp_path / "never", PYTHON)
    sync = ("sync", "--dirs", ".")
    report = run_org(tmp_path, *sync, "--remove", "--policy", "gone.yml")
    assert states(report) == {"app": "removed", "never": "unchanged"} and tree(app).keys() == PYTHON.keys()
    commit(app)
    assert states(run_org(tmp_path, *sync, "--init")) == {"app": "removed", "never": "updated"}
    remove(tmp_path / "never")  # Its spec was never committed.
    assert run_org(tmp_path, *sync, "--init")["counts"] == {"removed": 2}
    assert run_org(tmp_path, *sync, "--init", "--reinstall")["counts"] == {"updated": 2}


def require_checks(org, repo):
    """Require lockstep's check and another one on the default branch. Return the name of lockstep's."""
    if org.forge == "github":
        rule = {"requiredStatusCheckContexts": ["check", "test"]}
        org.site.hub.repo_named(repo.name).settings["classic"] = {"trunk": rule}
        return "check"
    checks = ["lockstep check / *", "ci / test (pull_request)"]
    rule = {"rule_name": "trunk", "enable_status_check": True, "status_check_contexts": checks}
    repo.api("maintainer", "POST", "/branch_protections", rule)
    return checks[0]


@pytest.mark.slow
def test_what_is_left_on_the_forge_is_listed_and_not_touched(forge_site, waits, tmp_path):
    org = Org(forge_site)
    app = org.add("app")
    checkout = app.clone(tmp_path / "clone")
    org.spend(app, *made_up_records(1))
    for branch in ("lockstep/fix/1-7", "feature"):
        app.push({"a.py": branch}, branch)
        app.open_pull(branch)
    for label in ("ai-generated", "ai-attempt-1", "ours"):
        app.make_label(label)
    check = require_checks(org, app)

    found = left(remove(checkout, env=org.env))
    assert "ANTHROPIC_API_KEY" in found.pop("secrets")
    assert found == {
        "required-checks": [check],
        "pull-requests": ["#1"],
        "ledger": ["lockstep/ledger"],
        "branches": ["lockstep/fix/1-7"],
        "labels": ["ai-attempt-1", "ai-generated"],
    }
    assert org.writes() == []
    assert "unchecked" in left(remove(checkout, env=org.env | {"LOCKSTEP_TOKEN": "refused"}))
    org.run("sync", "--remove")
    assert f"**Required checks:** `{check}`" in app.pulls()[-1].body


@pytest.mark.parametrize(("own_job", "expected"), [("test", ["check"]), ("check", None)])
def test_a_rulesets_check_is_listed_unless_another_workflow_reports_it(
    github_site, tmp_path, own_job, expected
):
    org = Org(github_site)
    app = org.add("app", files={".github/workflows/ci.yml": f"on: pull_request\njobs: {{{own_job}: {{}}}}\n"})
    checks = {"required_status_checks": [{"context": "check"}], "strict_required_status_checks_policy": False}
    rule = {"type": "required_status_checks", "parameters": checks}
    github_site.hub.repo_named(app.name).settings["rules"] = {"trunk": [rule]}
    assert left(remove(app.clone(tmp_path / "clone"), env=org.env)).get("required-checks") == expected


@pytest.mark.slow
def test_a_removal_by_pull_request_survives_every_later_sync(forge_site, waits):
    org = Org(forge_site)
    app = org.add("app", files=PYTHON)
    org.set_budget(2)
    org.sync()
    assert states(org.sync("--remove"))["app"] == "updated"
    assert states(org.sync("--remove"))["app"] == "waiting"
    assert states(org.sync("--init"))["app"] == "left"
    assert [pull.title for pull in app.pulls()] == ["Remove lockstep"]
    assert app.read("lockstep.yml", BRANCH) is None and app.read("a.py", BRANCH) == b""

    app.merge(1)
    assert states(org.sync("--init"))["app"] == "removed"
    assert states(org.sync("--remove"))["app"] == "unchanged"
    assert states(org.sync("--init", "--reinstall"))["app"] == "opened"
    assert states(org.sync())["app"] == "removed"
    assert app.pulls()[1].is_open and app.pulls()[1].title.startswith("Set up lockstep")


@pytest.mark.slow
def test_an_update_is_closed_once_a_team_has_removed_lockstep(github_site, waits):
    org = Org(github_site)
    app = org.add("app")
    org.set_budget(2)
    org.sync()
    app.push(dict.fromkeys(org.compiled()))
    assert states(org.sync())["app"] == "closed" and not app.pulls()[0].is_open
