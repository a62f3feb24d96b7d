"""A policy edit that changes nothing for a repository needs no pull request there."""

import pytest

from lockstep import build
from lockstep.changes import policy_copies
from lockstep.files import Memory
from lockstep.local import generated
from lockstep.org.clone import BRANCH
from support.orgs import Org, policy, run_org, spec, states
from support.repos import commit, git, lockstep, make_repo, write_files

BESIDE = "../standards/policy.yml"
OTHER_TEAM = "teams: [{name: payments, repositories: [pay-*], shared-monthly-usd: 5}]\n"


def exception(repository, until="2999-01-01"):
    return f"exceptions: [{{repositories: [{repository}], scan: warn, until: {until}, reason: Noisy.}}]\n"


@pytest.mark.parametrize(
    ("old", "new", "can_stay"),
    [
        ("", "# A comment.\n", True),
        ("", OTHER_TEAM, True),
        (OTHER_TEAM, OTHER_TEAM.replace("5", "9"), True),
        ("", exception("etl"), True),
        ("", "action-mirrors: {actions/setup-go: mirrors/setup-go}\n", True),
        ("", "shared-monthly-usd: 100\n", True),
        ("", "defaults: {test: make test}\n", True),
        ("allow-secrets: [ANTHROPIC_API_KEY]\n", "allow-secrets: [ANTHROPIC_API_KEY, NPM]\n", True),
        ("deny-keys: [runtime]\n", "", True),
        # Under each of these, the old copy would pass a spec that is now forbidden.
        ("", "deny-keys: [runtime]\n", False),
        ("", "require: [fix]\n", False),
        ("", "allow-triggers: [label]\n", False),
        ("allow-secrets: [ANTHROPIC_API_KEY, NPM]\n", "allow-secrets: [ANTHROPIC_API_KEY]\n", False),
        ("network: loopback\nallow-hosts: [a.example]\n", "network: loopback\n", False),
        ("", "protect: [migrations/]\n", False),
    ],
)
def test_a_copy_stays_only_while_it_allows_nothing_that_is_now_forbidden(old, new, can_stay):
    own = {"lockstep.yml": spec(BESIDE).encode(), ".lockstep/repository": b"acme/app\n"}
    before = build.resolve(Memory(own | {BESIDE: policy(3, old).encode()}))
    files = Memory(
        {"lockstep.yml": own["lockstep.yml"], BESIDE: policy(3, new).encode()} | build.files_of(before)
    )
    after = build.resolve(files, name="acme/app")
    edits = generated.edits(files, build.files_of(after))
    assert edits and policy_copies.can_stay(files, edits, after) == can_stay


def test_an_exception_that_ends_sooner_is_a_restriction_even_if_it_is_unused():
    def layers(until):
        text = policy(3, "scan: block\n" + exception("app", until))
        return build.resolve(
            Memory({"lockstep.yml": spec(BESIDE).encode(), BESIDE: text.encode()}), name="app"
        ).layers

    sooner, later = layers("2998-01-01"), layers("2999-01-01")
    assert [each.key for each in policy_copies.new_restrictions(later, sooner)] == ["policy acme: scan"]
    assert policy_copies.new_restrictions(sooner, later) == []


@pytest.mark.slow
@pytest.mark.parametrize("named", ["path", "branch", "older tag"])
def test_sync_status_and_the_repositorys_own_check_agree(tmp_path, named):
    home = tmp_path / "home"
    standards = make_repo(home / "standards", {"policy.yml": policy(3)})
    git(standards, "tag", "v1")
    source = f"file://{standards}//policy.yml@trunk"
    sources = {"path": BESIDE, "branch": source, "older tag": source.replace("@trunk", "@v1")}
    app = make_repo(home / "app", {"lockstep.yml": spec(sources[named])})
    lockstep(app, "compile")
    commit(app)
    flags = ("--dirs", ".", "--policy", source, "--only", "app")

    commit(standards, {"policy.yml": policy(3, OTHER_TEAM + exception("etl"))})
    assert states(run_org(home, "status", "--check", *flags)) == {"app": "current"}
    assert states(run_org(home, "sync", *flags)) == {"app": "unchanged"}
    assert lockstep(app, "compile", "--check").exit_code == 0 and git(app, "status", "--porcelain") == ""
    git(tmp_path, "clone", app, "as-in-ci")
    assert lockstep(tmp_path / "as-in-ci", "compile", "--check").exit_code == 0

    commit(standards, {"policy.yml": policy(3, "deny-keys: [runtime]\n")})
    assert states(run_org(home, "status", *flags)) == {"app": "stale"}
    assert lockstep(app, "compile", "--check").exit_code == (named == "path")
    (row,) = run_org(home, "sync", *flags)["repositories"]
    assert (row["changes"][0]["key"], row["changes"][0]["direction"]) == ("policy acme: deny-keys", "tighter")
    run_org(home, "status", "--check", *flags)


@pytest.mark.slow
def test_another_teams_edit_neither_opens_nor_rewrites_nor_reopens_a_pull_request(forge_site, waits):
    org = Org(forge_site)
    app = org.add("app")
    org.set_budget(3, OTHER_TEAM)
    assert states(org.sync())["app"] == "unchanged" and states(org.status())["app"] == "current"
    assert org.writes() == []

    org.set_budget(2, OTHER_TEAM)
    org.sync()
    pushed = app.head(BRANCH)
    org.set_budget(2, OTHER_TEAM + exception("etl"))
    assert states(org.sync())["app"] == "waiting" and app.head(BRANCH) == pushed
    app.close(1)
    org.set_budget(2)
    assert states(org.sync())["app"] == "left"


def test_status_names_the_layer_that_is_out_of_date(tmp_path):
    teams = "teams: [{repositories: [pay-*], policy: payments.yml}]\n"
    files = {"standards/policy.yml": policy(3, teams), "standards/payments.yml": "name: payments\n"}
    write_files(tmp_path, files | {f"{name}/lockstep.yml": spec(BESIDE) for name in ("pay-api", "web")})
    run_org(tmp_path, "sync", "--dirs", ".")

    def details():
        report = run_org(tmp_path, "status", "--dirs", ".", "--policy", "standards/policy.yml")
        return [row["detail"] for row in report["repositories"]]

    write_files(tmp_path, {"standards/payments.yml": "name: payments\nlimits: {turns: 9}\n"})
    write_files(tmp_path, {"standards/policy.yml": policy(3, teams + exception("etl"))})
    assert details() == ["its copy of payments is not the organisation's", ""]
    write_files(tmp_path, {"standards/policy.yml": policy(3, teams.replace("pay-*", "web"))})
    assert details() == ["the policy payments no longer applies to it", "it lacks the policy payments"]


def test_an_older_copy_of_the_organisations_own_settings_is_not_a_diversion(tmp_path):
    proxy = "defaults: {container: {image: python, env: {HTTPS_PROXY: 'http://proxy.example'}}}\n"
    write_files(tmp_path, {"standards/policy.yml": policy(3, proxy), "app/lockstep.yml": spec(BESIDE)})
    run_org(tmp_path, "sync", "--dirs", ".")
    write_files(tmp_path, {"standards/policy.yml": policy(3, proxy + OTHER_TEAM)})
    (row,) = run_org(tmp_path, "status", "--dirs", ".", "--policy", "standards/policy.yml")["repositories"]
    assert (row["state"], row["sets"]) == ("current", [])
