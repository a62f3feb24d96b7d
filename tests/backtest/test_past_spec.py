"""A backtest of commits from before the repository changed its tools."""

import json

import pytest

from lockstep.backtest.cases import Case
from lockstep.backtest.history import named
from lockstep.backtest.jobs import BacktestContext
from lockstep.backtest.past_plans import PastPlans
from lockstep.backtest.past_spec import Drafts, adapted, changed_keys
from lockstep.backtest.real_tests import SkipCommit
from lockstep.build import plan_for
from lockstep_runtime.errors import Refused
from lockstep_runtime.formats import encode
from lockstep_runtime.git.repository import Git
from support import parts
from support.fix_history import backtest
from support.repos import commit, lockstep, make_repo

TODAY = {"setup": "pip install ruff\n", "test": "pytest", "format": "ruff format", "checks": ["ruff check"]}
PAST = {"setup": "pip install flake8", "test": "make test", "checks": ["flake8"], "env": {"DB": "sqlite"}}
OWN_SETUP = {"setup": "make install"}


@pytest.mark.parametrize(
    ("edits", "expected"),
    [
        ({}, PAST),
        ({"setup": "pip install ruff", "format": ["ruff format"]}, PAST),
        ({"checks": ["mypy"]}, PAST | {"checks": ["mypy"]}),
        ({"checks": []}, PAST | {"checks": []}),
        ({"test": "pytest unit"}, {"setup": PAST["setup"], "test": "pytest unit", "checks": ["flake8"]}),
        ({"setup": "a\npip install ruff\nb\n"}, PAST | {"setup": "a\npip install flake8\nb"}),
        ({"setup": "pip install ruff mypy"}, TODAY | {"setup": "pip install ruff mypy"}),
        (OWN_SETUP, TODAY | OWN_SETUP),
        ({"dir": "api"}, TODAY | {"dir": "api"}),
    ],
)
def test_only_what_the_user_left_alone_gets_its_past_value(edits, expected):
    assert adapted(TODAY | edits, Drafts(TODAY, PAST)) == expected


def test_each_project_is_adapted_apart_from_the_others():
    drafts = Drafts({"projects": {"api": TODAY, "web": TODAY}}, {"projects": {"api": PAST, "web": PAST}})
    spec = {"projects": {"api": TODAY | OWN_SETUP, "web": dict(TODAY), "own": {"test": "true"}}}
    past = adapted(spec, drafts)
    assert past["projects"] == spec["projects"] | {"web": PAST}
    assert changed_keys(spec, past) == {
        f"projects.web.{key}": value for key, value in (PAST | {"format": None}).items()
    }


def test_the_projects_are_those_of_the_time_unless_the_user_edited_them():
    today = {"projects": {"api": TODAY, "web": TODAY}}
    edited = {"projects": {"api": TODAY, "web": TODAY | OWN_SETUP}}
    assert adapted(today | {"model": "own"}, Drafts(today, PAST)) == PAST | {"model": "own"}
    assert adapted(edited, Drafts(today, PAST)) == edited


@pytest.mark.parametrize(
    ("edits", "stay"), [({}, False), ({"test": "pytest db"}, True), ({"env": {"DB": "postgres"}}, True)]
)
def test_todays_services_stay_with_a_test_or_an_env_that_the_user_wrote(edits, stay):
    today = TODAY | {"services": {"db": {"use": "postgres"}}}
    assert ("services" in adapted(today | edits, Drafts(today, PAST))) == stay


def workflow(*commands):
    steps = [{"run": command} for command in commands]
    ci = {"on": "push", "jobs": {"test": {"runs-on": "ubuntu-latest", "steps": steps}}}
    return {".github/workflows/ci.yml": json.dumps(ci)}


@pytest.fixture
def moved_to_ruff(tmp_path):
    """Return a repository with `init`'s spec, and its fixes from before and after a change of linter."""
    start = {"pyproject.toml": "[project]\nname = 'calc'\n", "calc.py": "", "tests/test_calc.py": ""}
    make_repo(tmp_path, start | workflow("pip install -e .", "pip install pytest flake8", "flake8", "pytest"))
    old = commit(tmp_path, {"calc.py": "A = 1\n", "tests/test_calc.py": "A = 1\n"})
    commit(tmp_path, workflow("pip install pytest ruff", "ruff check", "pytest"))
    new = commit(tmp_path, {"calc.py": "A = 2\n", "tests/test_calc.py": "A = 2\n"})
    assert lockstep(tmp_path, "init").exit_code == 0
    return tmp_path, old, new


def try_commit(repo, revision, outcome=lambda plan: {}):
    """Return the result of a backtest whose attempts only note their checks, and those checks."""
    git, plan, tried = Git.around(repo), plan_for(repo, "fix"), []

    def attempt(setting, fix):
        tried.extend(setting.plan.project.checks)
        return Case(fix.commit, fix.subject, **{"status": "succeeded", **outcome(setting.plan)})

    plans = PastPlans(BacktestContext(git, plan, print), lambda plan: plan)
    return plans.attempt(attempt, print, *named(git, [revision], plan)), tried


def test_only_a_commit_from_before_the_change_gets_other_commands(moved_to_ruff):
    repo, old, new = moved_to_ruff
    spec = repo / "lockstep.yml"
    spec.write_bytes(b"\xef\xbb\xbf" + spec.read_bytes().replace(b"\n", b"\r\n"))
    (old_case, old_checks), (new_case, new_checks) = try_commit(repo, old), try_commit(repo, new)
    assert (old_checks, old_case.past_keys.keys()) == (["flake8"], {"setup", "checks"})
    assert (
        json.loads(encode(old_case))["past_keys"]["setup"] == "pip install -e .\npip install pytest flake8\n"
    )
    assert (new_checks, new_case.past_keys) == (["ruff check"], {})


def test_a_spec_whose_entry_has_commands_of_its_own_stays_as_it_is(moved_to_ruff):
    repo, old, _ = moved_to_ruff
    with (repo / "lockstep.yml").open("a") as spec:
        spec.write("    setup: make install\n")
    assert try_commit(repo, old)[1] == ["ruff check"]


def test_the_reason_is_shown_when_the_past_commands_do_not_work(moved_to_ruff, capsys):
    repo, old, _ = moved_to_ruff
    try_commit(repo, old, lambda plan: refuse(plan) if "flake8" in plan.project.checks else {})
    assert "those commands do not work here: setup failed" in capsys.readouterr().out


def past_plan(repo, revision):
    git, plan = Git.around(repo), plan_for(repo, "fix")
    return PastPlans(BacktestContext(git, plan, print), lambda plan: plan).at(f"{revision}^")


def test_the_users_values_reach_the_past_plan_as_they_were_typed(moved_to_ruff):
    repo, old, _ = moved_to_ruff
    with (repo / "lockstep.yml").open("a") as spec:
        spec.write("env: {VERSION: 3.10, MODE: 010, DEBUG: True, SIZE: 1_000, LIST: 'a, b'}\n")
        spec.write("test-files: [tests/, 'a, b/']\n")
    today, past = plan_for(repo, "fix").project, past_plan(repo, old).plan.project
    assert (past.checks, past.env, past.test_files) == (("flake8",), today.env, today.test_files)
    assert past.env["VERSION"] == "3.10"


def test_a_past_key_that_the_policy_denies_is_not_used(tmp_path):
    start = {"pyproject.toml": "[project]\nname = 'calc'\n", "calc.py": "", "tests/test_calc.py": ""}
    make_repo(tmp_path, start | workflow("sudo apt-get install -y jq", "pip install pytest", "pytest"))
    old = commit(tmp_path, {"calc.py": "A = 1\n", "tests/test_calc.py": "A = 1\n"})
    commit(tmp_path, workflow("pip install pytest", "pytest"))
    assert lockstep(tmp_path, "init").exit_code == 0
    assert "before" in past_plan(tmp_path, old).keys
    (tmp_path / "policy.yml").write_text("name: acme\ndeny-keys: [before.run]\n")
    with (tmp_path / "lockstep.yml").open("a") as spec:
        spec.write("policy: ./policy.yml\n")
    assert past_plan(tmp_path, old) is None


@pytest.mark.parametrize(
    "error", [SkipCommit("it passes", code="commit-not-a-fix"), Refused("no", code="build-fails-on-base")]
)
def test_a_skipped_or_blocked_commit_names_the_replaced_keys_too(moved_to_ruff, error):
    def end(plan):
        raise error

    repo, old, _ = moved_to_ruff
    case, _ = try_commit(repo, old, end)
    assert (case.code, case.past_keys["checks"]) == (error.code, ["flake8"])


def test_todays_failed_setup_does_not_hide_why_the_past_commands_failed(moved_to_ruff):
    def outcome(plan):
        return (
            {"status": "blocked", "code": "suite-cannot-run"}
            if "flake8" in plan.project.checks
            else refuse(plan)
        )

    repo, old, _ = moved_to_ruff
    case, tried = try_commit(repo, old, outcome)
    assert (case.code, bool(case.past_keys), tried) == ("suite-cannot-run", True, ["flake8", "ruff check"])


def refuse(plan):
    raise Refused("setup failed", code="setup-failed")


@pytest.mark.parametrize(
    ("with_past_commands", "checks"),
    [
        (refuse, ["flake8", "ruff check"]),
        (lambda plan: {"status": "blocked", "code": "suite-cannot-run"}, ["flake8", "ruff check"]),
        (lambda plan: {"status": "blocked", "code": "suite-cannot-run", "cost_usd": 0.1}, ["flake8"]),
        (lambda plan: {"status": "failed", "code": "check-command-fails"}, ["flake8"]),
    ],
)
def test_todays_commands_get_a_try_only_if_the_past_ones_judged_and_cost_nothing(
    moved_to_ruff, with_past_commands, checks
):
    repo, old, _ = moved_to_ruff
    case, tried = try_commit(
        repo, old, lambda plan: with_past_commands(plan) if "flake8" in plan.project.checks else {}
    )
    assert tried == checks
    assert bool(case.past_keys) == (checks == ["flake8"])


@pytest.mark.e2e
def test_a_fix_from_before_the_lock_file_is_proposed_and_the_report_says_how(tmp_path):
    def with_test(claim):
        imports = "const assert = require('assert'), add = require('../add.js');"
        return f"{imports}\nrequire('node:test')('adds', () => assert({claim}));\n"

    parts.require("node")
    package = {"name": "calc", "version": "1.0.0", "scripts": {"test": "node --test"}}
    start = {
        "package.json": json.dumps(package),
        ".npmrc": "audit=false\nfund=false\nupdate-notifier=false\n",
        "add.js": "module.exports = (a, b) => a - b;\n",
        "test/old.test.js": with_test("add(1, 0) === 1"),
    }
    make_repo(tmp_path, start | workflow("npm install", "npm test"))
    fixed = {"add.js": "module.exports = (a, b) => a + b;\n", "test/new.test.js": with_test("add(1, 2) > 1")}
    fix = commit(tmp_path, fixed, "Fix add")
    lock = {"name": "calc", "lockfileVersion": 3, "packages": {"": {"name": "calc", "version": "1.0.0"}}}
    commit(tmp_path, {"package-lock.json": json.dumps(lock)} | workflow("npm ci", "npm test"))
    assert lockstep(tmp_path, "init").exit_code == 0

    (as_it_is,) = backtest(tmp_path, "--commit", fix, "--todays-spec")[0]["cases"]
    result = lockstep(tmp_path, "backtest", "--commit", fix)

    assert (as_it_is["code"], as_it_is["past_keys"]) == ("setup-failed", {})
    assert 'setup: "npm install' in result.stderr
    assert "spec  setup: as `init` would have written then" in result.stdout
    assert "1 of 1 of your own fixes would have been proposed" in result.stdout
