"""The `org` commands on a folder of checkouts (`--dirs`)."""

import json

import pytest

from lockstep.workflow import archive
from support.orgs import policy, run_org, spec, states
from support.repos import commit, git, lockstep, make_repo, write_files
from support.shop import DOCS

BESIDE = "../standards/policy.yml"
STATUS = ("status", "--dirs", ".", "--policy", "standards/policy.yml", "--exempt", "stand*")
SYNC = ("sync", "--dirs", ".", "--exempt", "stand*")


@pytest.fixture
def home(tmp_path):
    make_repo(tmp_path / "standards", {"policy.yml": policy(3)})
    return tmp_path


def checkout(home, name, source=BESIDE, files=None):
    write_files(home / name, {"lockstep.yml": spec(source), **(files or {})})
    assert lockstep(home / name, "compile").exit_code == 0
    return home / name


def budget(folder):
    return json.loads((folder / ".lockstep/plans/fix.json").read_text())["limits"]["budget-usd"]


def test_sync_picks_up_a_changed_file_and_moves_pins(home):
    apps = [checkout(home, "beside"), checkout(home, "pinned", f"file://{home}/standards//policy.yml@trunk")]
    run_org(home, *STATUS, "--check")
    commit(home / "standards", {"policy.yml": policy(2)})
    assert run_org(home, *STATUS, "--check", exit_code=1)["counts"] == {"stale": 2, "exempt": 1}

    printed = lockstep(home, "org", *SYNC, "--dry-run").stdout
    assert "limits.budget-usd 3 → 2" in printed and list(map(budget, apps)) == [3, 3]
    assert run_org(home, *SYNC)["counts"] == {"updated": 2, "exempt": 1}
    assert run_org(home, *SYNC)["counts"] == {"unchanged": 2, "exempt": 1}
    assert [(budget(app), lockstep(app, "compile", "--check").exit_code) for app in apps] == [(2, 0)] * 2
    run_org(home, *STATUS, "--check")


def test_status_gives_each_kind_of_checkout_the_right_state(home):
    checkout(home, "current")
    checkout(home, "extends", "team.yml", {"team.yml": f"name: team\nextends: {BESIDE}\n"})
    checkout(home, "same-name", "own.yml", {"own.yml": policy(50)})
    write_files(
        checkout(home, "forged-copy"), {".lockstep/sources/outside-1/standards/policy.yml": policy(50)}
    )
    (checkout(home, "no-workflow") / ".github/workflows/lockstep-fix.yml").unlink()
    write_files(checkout(home, "own-workflow"), {".github/workflows/lockstep-fix.yml": "on: push\n"})
    write_files(home / "uncompiled", {"lockstep.yml": spec(BESIDE)})
    write_files(checkout(home, "old"), {archive.PATH: archive.content() + b"\0"})
    checkout(home, "dropped", None)
    (checkout(home, "no-spec") / "lockstep.yml").unlink()
    make_repo(home / "no-spec", {})
    make_repo(home / "bare", {})
    write_files(home / "broken", {"lockstep.yml": b"\xff\xfe["})
    assert states(run_org(home, *STATUS)) == {
        **dict.fromkeys(["current", "extends"], "current"),
        **dict.fromkeys(["same-name", "old"], "stale"),
        **dict.fromkeys(["forged-copy", "no-workflow", "own-workflow", "uncompiled"], "drifted"),
        **dict.fromkeys(["dropped", "no-spec"], "ungoverned"),
        "bare": "absent",
        "broken": "unreadable",
        "standards": "exempt",
    }
    synced = states(run_org(home, *SYNC, "--policy", "standards/policy.yml", exit_code=1))
    assert [name for name in synced if synced[name] == "failed"] == ["broken", "own-workflow"]
    assert "drifted" not in [
        s for name, s in states(run_org(home, *STATUS)).items() if name != "own-workflow"
    ]


def test_a_repository_that_the_new_policy_forbids_is_stale_and_is_left_as_it_was(home):
    app = checkout(home, "app")
    write_files(home, {"standards/policy.yml": policy(2, "allow-outputs: []\n")})
    row = run_org(home, *STATUS)["repositories"][0]
    assert row["state"] == "stale" and "does not allow the output" in row["detail"]
    assert states(run_org(home, *SYNC, exit_code=1))["app"] == "failed" and budget(app) == 3


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff---\r\n# Ours ✓\r\nforge: github\r\ntest: pytest\r\nstrategies:\r\n  fix:\r\n",
        "# Ours ✓\n{forge: github, test: pytest, policy: [team.yml], strategies: {fix: {on: {label: go}}}}\n",
    ],
)
def test_init_adds_the_policy_to_a_spec_in_any_formatting(home, text):
    write_files(home / "app", {"lockstep.yml": text, "team.yml": "name: team\n"})
    make_repo(home / "new", {"go.mod": "module a\n", "a.go": ""})
    run_org(home, *SYNC, "--init", "--policy", "standards/policy.yml")
    run_org(home, *STATUS, "--check")
    written = (home / "app/lockstep.yml").read_text()
    assert "# Ours ✓" in written and ("team.yml" in written) == ("team.yml" in text)


def test_halt_and_report_cover_every_checkout(home):
    app = make_repo(home / "app", {})
    assert run_org(home, "halt", "--dirs", ".")["counts"] == {"halted": 2}
    assert "Halted" in lockstep(app, "halt", "--status").stdout
    run_org(home, "halt", "--dirs", ".", "--clear")
    assert "Not halted" in lockstep(app, "halt", "--status").stdout
    assert run_org(home, "report", "--dirs", ".")["live"]["total"]["runs"] == 0


@pytest.mark.parametrize(
    ("args", "expected"),
    [
        ("status --dirs .", "--policy"),
        ("sync", "either --org"),
        ("sync --dirs . --org acme", "either --org"),
        ("sync --org acme --forge forgejo", "--url"),
        ("sync --org acme", "no token"),
        ("sync --dirs . --only nothing", "--only matches"),
        ("sync --dirs . --policy nowhere.yml", "no policy at nowhere.yml"),
        ("sync --dirs . --max-prs 1", "does not apply"),
    ],
)
def test_bad_usage_exits_with_2_and_names_the_problem(home, args, expected):
    result = lockstep(home, "org", *args.split())
    assert result.exit_code == 2 and expected in result.stderr


@pytest.mark.parametrize(("path", "name"), [("policy.yml", "team"), ("team/policy.yml", "acme")])
def test_a_teams_own_policy_is_not_mistaken_for_the_organisations(home, path, name):
    write_files(home, {path: f"name: {name}\nlimits: {{budget-usd: 1}}\n"})
    app = checkout(home, "app", f"[../{path}, {BESIDE}]")
    assert states(run_org(home, *SYNC, "--policy", "standards/policy.yml"))["app"] == "unchanged"
    assert budget(app) == 1


def test_a_file_on_this_machine_never_replaces_a_pin(home):
    app = checkout(home, "app", f"file://{home}/standards//policy.yml@trunk")
    before = [(app / name).read_text() for name in ("lockstep.yml", "lockstep.lock")]
    write_files(home, {"standards/policy.yml": policy(2)})
    row = run_org(home, *SYNC, "--policy", "standards/policy.yml", exit_code=1)["repositories"][0]
    assert "give --policy as URL//path@ref" in row["detail"]
    assert [(app / name).read_text() for name in ("lockstep.yml", "lockstep.lock")] == before


def test_an_older_tag_is_replaced_in_place_and_the_edit_is_reported(home):
    git(home / "standards", "tag", "v1")
    old, new = (f"file://{home}/standards//policy.yml@{ref}" for ref in ("v1", "trunk"))
    text = f"# Ours\n---\n{spec(None)}policy:\n  - team.yml # team\n  - {old} # org\n".replace("\n", "\r\n")
    app = checkout(home, "app", files={"lockstep.yml": text, "team.yml": "name: team\n"})
    commit(home / "standards", {"policy.yml": policy(2)})
    row = run_org(home, *SYNC, "--policy", new)["repositories"][0]
    assert (app / "lockstep.yml").read_bytes() == text.replace(old, new).encode()
    assert [(each["key"], each["new"]) for each in row["changes"]] == [
        ("limits.budget-usd", 2),
        ("policy", new),
    ]


@pytest.mark.parametrize("flags", [(), ("--policy", "./standards//policy.yml@trunk")])
def test_a_policy_pinned_by_a_relative_path_is_updated(home, flags):
    app = checkout(home, "app", "../standards//policy.yml@trunk")
    commit(home / "standards", {"policy.yml": policy(2)})
    assert states(run_org(home, *SYNC, *flags))["app"] == "updated"
    assert (budget(app), (app / "lockstep.yml").read_text()) == (2, spec("../standards//policy.yml@trunk"))


def test_init_drafts_the_strategies_that_the_policy_requires(home):
    commit(
        home / "standards",
        {"policy.yml": policy(3, "require: [./docs, review]\n"), "docs/strategy.yml": DOCS},
    )
    app = make_repo(home / "app", {"go.mod": "module a\n", "a.go": ""})
    run_org(home, *SYNC, "--init", "--policy", f"file://{home}/standards//policy.yml@trunk")
    assert sorted(plan.stem for plan in app.glob(".lockstep/plans/*")) == ["docs", "fix", "review"]


@pytest.mark.parametrize(
    "more",
    [
        "require: [fix, triage]\n",
        "strategies: {fix: , triage: }\n",
        "require: [fix]\nstrategies: {triage: }\n",
    ],
)
def test_a_repository_with_only_docs_gets_the_strategies_that_need_no_tests(home, more):
    write_files(home, {"standards/policy.yml": policy(3, more)})
    docs = make_repo(home / "docs", {"README.md": "Prose."})
    assert states(run_org(home, *SYNC, "--init", "--policy", "standards/policy.yml"))["docs"] == "updated"
    assert [plan.stem for plan in docs.glob(".lockstep/plans/*")] == ["triage"]
    (note,) = run_org(home, *STATUS, "--check")["repositories"][0]["notes"]
    assert "goes without `fix`" in note

    # A repository of code cannot drop `fix` by passing for one of docs.
    write_files(docs, {"go.mod": "module a\n"})
    assert lockstep(docs, "compile").exit_code == 2
    (docs / "go.mod").unlink()

    # A spec that describes code cannot drop `fix` by leaving out its test command.
    write_files(docs, {"lockstep.yml": (docs / "lockstep.yml").read_text() + "setup: make\n"})
    assert lockstep(docs, "compile").exit_code == 2
