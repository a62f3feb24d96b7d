"""The README, the tutorial and the guides work as written, and are short. The model is scripted.

Each page has a test that sets up what the page assumes, follows the page, and checks what it promises.
"""

import json
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import click
import pytest

from lockstep.cli import main
from lockstep.org.clone import BRANCH as SYNC_BRANCH
from lockstep.scripted import ScriptedModel
from support import act, bug, parts, proxies, remote_mcp, services, shop
from support.everyday import Team
from support.gitea_runner import Runner
from support.http_server import Reply, Server
from support.manual_reader import ROOT, Reader, blocks_in, prose_in
from support.orgs import budget_in
from support.repos import commit, git, lockstep, make_repo

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/tutorial/*.md")), *sorted(ROOT.glob("docs/guides/*.md"))]
MOST_WORDS = 9000  # about 45 minutes of reading
LABEL = "ai-generated"
# On a laptop, the project sees the packages of the Python on PATH, so nothing has to be downloaded.
PYTHON_APP = {
    "bill.py": shop.FILES["bill.py"],
    "tests/test_bill.py": shop.FILES["tests/test_bill.py"],
    "requirements.txt": "",
}
PYTHON_CI = """\
name: CI
on: pull_request
jobs:
  test:
    runs-on: ubuntu-latest
    steps:
      - run: pip install -r requirements.txt
      - run: python -m pytest
"""

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def read(page):
    return page.read_text(encoding="utf-8")


def first_column(page):
    """Return the names, written as code, with which the rows of the page's tables start."""
    return re.findall(r"(?m)^\| `([a-z-]+)` \|", read(ROOT / page))


def test_the_pages_can_be_read_in_45_minutes():
    words = {page.name: len(read(page).split()) for page in PAGES}
    assert sum(words.values()) <= MOST_WORDS, f"Move some detail to the reference: {words}"


def test_every_page_is_followed_by_a_test():
    followed = re.findall(r'\.follow\(\s*"([^"]+)"', read(Path(__file__)))
    assert {ROOT / page for page in followed} == set(PAGES)


@each_page
def test_every_command_in_the_prose_exists_with_its_flags(page):
    for quoted in re.findall(r"`lockstep\s([^`]+)`", prose_in(read(page))):
        command, words = main, shlex.split(quoted)
        while isinstance(command, click.Group):
            command = command.get_command(click.Context(command), words.pop(0))
            assert command, quoted
        flags = {flag for option in command.params for flag in (*option.opts, *option.secondary_opts)}
        assert {word for word in words if word.startswith("--")} <= flags, quoted


@pytest.mark.parametrize(
    "markdown",
    [
        "```yaml\nforge: github\n```\n",
        "```yaml\n# lockstep.yml\nforge: nowhere\n```\n",
        "```console\nIt worked.\n```\n",
        "```console\n$ echo yes\nno\n```\n",
        "1. In a list:\n\n   ```sh\n   false | true\n   ```\n",
    ],
)
def test_an_example_that_is_wrong_or_that_nothing_runs_fails(markdown, tmp_path):
    (page := tmp_path / "page.md").write_text(markdown)
    assert blocks_in(markdown)
    with pytest.raises(AssertionError):
        Reader(tmp_path).follow(page)


@pytest.fixture
def clone_of(tmp_path):
    """Return a function that clones a repository for its administrator, who can then push to it."""

    def clone(repo):
        folder = repo.clone(tmp_path / repo.name)
        login = f"username=maintainer\\npassword={repo.tokens['maintainer']}\\n"
        git(folder, "config", "credential.helper", f"!printf '{login}'; true")
        return folder

    return clone


@pytest.fixture
def idle_model():
    """A provider that accepts any key. The test fails if anything is paid for."""
    with ScriptedModel([]) as model:
        yield model
    assert model.bills == []


def reader_of(repo, folder, env=None, replace=None, **options):
    env = {f"{repo.kind.upper()}_API_URL": repo.api_url, **(env or {})}
    values = {"YOUR_TOKEN": repo.tokens["maintainer"], **(replace or {})}
    if repo.kind == "github":
        values["lockstep init"] = "lockstep init --forge github"  # It cannot tell from the fake's address.
        values["--org acme"] = f"--org acme --forge github --url {repo.web_url}"
    return Reader(folder, env, values, **options)


def add_model_key(repo):
    repo.site.hub.repo_named(repo.name).settings["secrets"] = {"ANTHROPIC_API_KEY": ""}


def label_a_bug(repo):
    """Label the shop's bug, run the workflow's jobs, and return the record."""
    event = repo.label(repo.open_ticket("Splitting a bill loses a cent"), LABEL)
    return Team(repo, "fix").run(event, shop.turns_of("fix", "proven")).record


@pytest.mark.slow
def test_the_readme(github_site, clone_of):
    repo = github_site.repo("shop", PYTHON_APP | {".github/workflows/ci.yml": PYTHON_CI})
    add_model_key(repo)
    make = f"make -C {ROOT} --old-file=.venv/ready BIN={Path(sys.executable).parent}"
    # This test is itself a part of the suite, so make only prints the command that would start the suite.
    targets = {"make demo": f"{make} demo", "make test": f"{make} --dry-run test"}
    # tests/laptop/test_first_run.py follows the installation, on a machine that has no lockstep.
    reader = reader_of(repo, clone_of(repo), replace=targets).follow("README.md", skip=["python3 -m venv"])

    assert "proof     strong" in reader.output_of("make demo")
    assert "pytest" in reader.output_of("make test")
    assert repo.read(".github/workflows/lockstep-fix.yml") and repo.labels() == [LABEL]


@pytest.mark.slow
def test_the_tutorial(tmp_path):
    reader = Reader(tmp_path).follow("docs/tutorial/first-run.md")
    assert reader.failures == [("lockstep org", 1), ("lockstep compile", 2), ("lockstep run", 1)]


def unit_test(claim):
    imports = "from unittest import TestCase\n\nfrom calc import add, double\n"
    return f"{imports}\n\nclass Test(TestCase):\n    def test_it(self):\n        assert {claim}\n"


@pytest.mark.slow
def test_setting_up_on_github(github_site, clone_of):
    ci = PYTHON_CI.replace("-m pytest", "-m unittest")  # Unlike pytest, it needs no download on the runner.
    files = {
        "calc.py": bug.FILES["calc.py"],
        "requirements.txt": "",
        "test_old.py": unit_test("double(2) == 4"),
    }
    repo = github_site.repo("shop", files | {".github/workflows/ci.yml": ci})
    fix = {"calc.py": files["calc.py"].replace("a - b", "a + b"), "test_new.py": unit_test("add(2, 3) == 5")}
    repo.push(fix, message="Fix adding")
    smoke_runs = []

    def run_the_smoke_workflow():
        if not smoke_runs and repo.tickets() and LABEL in repo.ticket(1).labels:
            event = repo.event("maintainer", 1, action="labeled", label={"name": LABEL})
            smoke_runs.append(Team(repo, "fix").run(event))

    steps = {"doctor --fix": lambda: add_model_key(repo)}
    reader = reader_of(repo, clone_of(repo), before=steps, forge=run_the_smoke_workflow)
    reader.follow("docs/guides/github.md")

    assert reader.failures == []
    assert "1 of 1 of your own fixes" in reader.output_of("backtest")
    assert "went from its label to pull request #2" in reader.output_of("--smoke")
    assert smoke_runs[0].requests == []


@pytest.mark.e2e
def test_setting_up_on_gitea(forgejo_site, clone_of, waits):
    repo = forgejo_site.repo("shop", PYTHON_APP | {"requirements.txt": "pytest\n"})

    def change_the_settings():
        for name in ("ANTHROPIC_API_KEY", "LOCKSTEP_BOT_TOKEN"):
            repo.api("maintainer", "PUT", f"/actions/secrets/{name}", {"data": "made-up"})
        repo.api("maintainer", "POST", "/branch_protections", {"rule_name": "trunk", "required_approvals": 1})
        Runner(repo, "docker")._call("FetchTask")

    on_gitea = {"forge: forgejo": "forge: gitea", ".forgejo": ".gitea"}
    reader = reader_of(repo, clone_of(repo), replace=on_gitea, before={"doctor": change_the_settings})
    reader.follow("docs/guides/forgejo.md")

    record = label_a_bug(repo)
    assert (record.status, record.proof, record.pull_request) == ("succeeded", "strong", 2), record.reason


@pytest.mark.slow
def test_the_forgejo_guides_files_are_committed_from_the_folder_that_it_names(github_repo, clone_of):
    # No Forgejo server is at hand, and compiling and pushing need none.
    Reader(clone_of(github_repo)).follow("docs/guides/forgejo.md", skip=["lockstep doctor"])
    assert b"secrets.LOCKSTEP_BOT_TOKEN" in github_repo.read(".forgejo/workflows/lockstep-fix.yml")


@pytest.mark.e2e
def test_an_application_with_a_database(tmp_path):
    services.require(services.POSTGRES)
    psql = "import os, subprocess\n\nPSQL = ['psql', '-XAt', os.environ['DATABASE_URL'], '-c']\n"
    files = {
        "requirements.txt": "",
        # Creating the table fails unless the database is empty.
        "manage.py": f"{psql}subprocess.check_call([*PSQL, 'create table orders (cents int)'])\n",
        "tests/test_orders.py": f"{psql}\n\ndef test_no_orders():\n"
        "    assert subprocess.check_output([*PSQL, 'select count(*) from orders']) == b'0\\n'\n",
    }
    reader = Reader(make_repo(tmp_path / "app", files)).follow("docs/guides/database.md")
    assert reader.failures == [] and "`fix`: 1 passed" in reader.output_of("doctor")


@pytest.mark.e2e
def test_a_monorepo(tmp_path):
    parts.require("npm")
    files = {f"backend/{name}": text for name, text in PYTHON_APP.items()} | {
        "backend/openapi.json": "{}\n",
        "frontend/package.json": '{"name": "web", "scripts": {"test": "node --test"}}\n',
        "frontend/package-lock.json": '{"name": "web", "lockfileVersion": 3, "packages": {"": {}}}\n',
        "frontend/page.test.js": 'require("node:test")("the page loads", () => {});\n',
    }
    reader = Reader(make_repo(tmp_path / "app", files), {"npm_config_offline": "true"})
    shown = reader.follow("docs/guides/monorepo.md").output_of("doctor")
    assert "backend: 2 passed" in shown and "frontend: 1 passed" in shown and " 0 warnings" in shown, shown


@pytest.mark.slow
def test_adding_ready_made_jobs(github_repo, clone_of):
    Team(github_repo, "fix:")
    reader = Reader(clone_of(github_repo)).follow("docs/guides/ready-made-jobs.md")

    assert reader.failures == []
    for name in ("review", "backport"):
        assert github_repo.read(f".github/workflows/lockstep-{name}.yml")


def test_every_ready_made_job_in_the_guide_can_be_added(tmp_path):
    make_repo(tmp_path, {"lockstep.yml": f"{shop.TOP}strategies:\n  fix:\n"})
    names = first_column("docs/guides/ready-made-jobs.md")
    assert names and [name for name in names if lockstep(tmp_path, "add", name).exit_code] == []


@pytest.mark.slow
def test_a_custom_job(tmp_path):
    files = {
        "Makefile": "docs:\n\t! grep -r teh docs\n.PHONY: docs\n",
        "docs/install.md": "Run teh script.\n",
    }
    folder = make_repo(tmp_path / "app", files)
    turns = [bug.call("edit_file", path="docs/install.md", old="teh", new="the"), bug.answer("Corrected.")]
    with ScriptedModel(turns) as model:
        values = {"YOUR_KEY": act.KEY, "YOUR_COMMIT": git(folder, "rev-parse", "HEAD")}
        reader = Reader(folder, {"ANTHROPIC_BASE_URL": model.url}, values)
        reader.follow("docs/guides/custom-job.md")

    assert reader.failures == []
    branch = git(folder, "branch", "--list", "lockstep/docs/*")
    assert git(folder, "show", f"{branch}:docs/install.md") == "Run the script."


@pytest.mark.slow
def test_a_job_that_uses_other_systems(tmp_path):
    closing = {"summary": "It is an outage.", "severity": "high", "reason": "See OPS-7."}
    turns = [bug.call("tracker__search", query="checkout"), {"text": json.dumps(closing)}]
    with ScriptedModel(turns) as model, remote_mcp.Tracker() as tracker, Server(lambda _: Reply()) as chat:
        values = {
            "YOUR_KEY": act.KEY,
            "https://tracker.example.com/mcp": tracker.url,
            "YOUR_TRACKER_TOKEN": tracker.token,
            "YOUR_WEBHOOK": chat.url,
        }
        posts_after_run = []
        steps = {"lockstep after": lambda: posts_after_run.extend(chat.calls)}
        reader = Reader(make_repo(tmp_path / "app", {}), {"ANTHROPIC_BASE_URL": model.url}, values, steps)
        reader.follow("docs/guides/outside-systems.md")

    assert remote_mcp.FOUND in str(model.requests[-1]) and tracker.token not in str(model.requests)
    assert posts_after_run == []
    assert [call.json["text"].partition(":")[0] for call in chat.calls] == ["Urgent issue"]


@pytest.mark.slow
def test_rolling_out_a_policy(github_site, clone_of):
    standards = github_site.repo("standards")
    repo = github_site.repo("shop", PYTHON_APP | {".github/workflows/ci.yml": PYTHON_CI})
    site = {"https://github.com": github_site.web_url, "@main": "@trunk"}
    pulls_after_dry_run = []
    steps = {"--max-prs": lambda: pulls_after_dry_run.extend(repo.pulls())}
    reader = reader_of(standards, clone_of(standards), replace=site, before=steps)
    reader.follow("docs/guides/policy-rollout.md")

    assert reader.failures == [] and pulls_after_dry_run == []
    assert [pull.branch for pull in repo.pulls()] == [SYNC_BRANCH] and budget_in(repo) == 3
    assert (reader.folder / "report.html").exists()
    repo.merge(1)
    audit = "lockstep org status --org acme --policy $POLICY --exempt standards --check"
    assert reader.run(audit)[0] == 0, reader.output_of("--check")


def upload_handoff(repo, run):
    """Give the fake GitHub the artifact that the work job of the repository's only run would upload."""
    (folder,) = repo.site.folder.glob("*/handoff")
    archive = Path(shutil.make_archive(str(folder), "zip", folder))
    repo.site.hub.repo_named(repo.name).runs[int(run)] = {"artifacts": {"handoff": archive.read_bytes()}}


@pytest.mark.slow
def test_finding_out_why_a_run_was_blocked(github_repo, clone_of):
    repo = github_repo
    team = Team(repo, "fix: {limits: {turns: 1}}")
    event = repo.label(repo.open_ticket(), LABEL)
    unfinished = team.run(
        event, [bug.call("write_file", path="tests/test_new.py", content="# To do\n")]
    ).record
    upload_handoff(repo, unfinished.run)
    repo.tick()
    blocked = Team(repo, "fix:", top="setup: exit 3").run(repo.label(repo.open_ticket(), LABEL)).record
    assert (unfinished.status, blocked.code) == ("exhausted", "setup-failed")

    reader = reader_of(repo, clone_of(repo), replace={"RUN_ID": unfinished.run})
    reader.follow("docs/guides/blocked-run.md")

    assert reader.failures == [] and "setup-failed" in repo.comments(blocked.ticket)[-1].body
    assert "write_file" in reader.output_of("--steps")
    assert read(reader.folder / "tests/test_new.py") == "# To do\n"


def test_the_common_causes_of_a_blocked_run_are_real_codes(tmp_path):
    codes = first_column("docs/guides/blocked-run.md")
    assert codes and [code for code in codes if lockstep(tmp_path, "explain", code).exit_code] == []


def compiled_shop(folder):
    make_repo(folder, shop.FILES | {"lockstep.yml": f"{shop.TOP}strategies:\n  fix:\n"})
    assert lockstep(folder, "compile").exit_code == 0
    commit(folder)
    return folder


@pytest.mark.slow
def test_a_proxy_and_a_closed_network(tmp_path, idle_model, monkeypatch):
    proxies.use_only(monkeypatch)
    folder = compiled_shop(tmp_path / "app")
    with proxies.ProxyServer() as proxy:
        values = {"http://proxy.example.com:3128": proxy.url, "YOUR_KEY": act.KEY}
        reader = Reader(folder, {"ANTHROPIC_BASE_URL": idle_model.url}, values)
        reader.follow("docs/guides/closed-network.md")

    assert reader.failures == []
    assert {f"http://{host}:{port}" for host, port in proxy.reached} == {idle_model.url}
    assert lockstep(folder, "compile").exit_code == 0
    workflow = read(folder / ".github/workflows/lockstep-fix.yml")
    assert "secrets.GATEWAY_KEY" in workflow
    assert set(re.findall(r"uses: ([\w-]+)/", workflow)) == {"mirrors"}


@pytest.mark.slow
def test_rotating_a_key(github_repo, clone_of, idle_model):
    Team(github_repo, "fix:")
    folder, halts = clone_of(github_repo), []
    steps = {
        "lockstep report": lambda: halts.append(git(folder, "ls-remote", "origin", "refs/lockstep/halt"))
    }
    env = {"ANTHROPIC_BASE_URL": idle_model.url}
    reader = Reader(folder, env, {"YOUR_NEW_KEY": act.KEY}, steps).follow("docs/guides/rotate-a-key.md")

    assert reader.failures == [] and halts != [""]
    assert git(folder, "ls-remote", "origin", "refs/lockstep/halt") == ""
    assert git(folder, "status", "--porcelain") == ""


@pytest.mark.slow
def test_upgrading_from_an_earlier_release(tmp_path):
    git(tmp_path, "init", "-b", "trunk", "--bare", origin := tmp_path / "origin")
    stored = (ROOT / "tests/compat/5312653/origin.fast-export").read_bytes()
    subprocess.run(["git", "fast-import", "--quiet"], cwd=origin, input=stored, check=True)
    git(tmp_path, "clone", origin, "app")

    reader = Reader(tmp_path / "app").follow("docs/guides/upgrade.md")

    assert "looser" in reader.output_of("lockstep diff")
    git(tmp_path, "clone", "--branch=upgrade-lockstep", origin, "upgraded")
    assert lockstep(tmp_path / "upgraded", "compile", "--check").exit_code == 0


@pytest.mark.slow
def test_removing_lockstep(github_site, clone_of):
    repo, other = github_site.repo("shop"), github_site.repo("other")
    for each in (repo, other):
        Team(each, "fix:")
    reader = reader_of(repo, clone_of(repo)).follow("docs/guides/remove.md")

    left = git(reader.folder, "ls-tree", "-r", "--name-only", "origin/remove-lockstep").split()
    assert set(left) == {"README.md", *shop.FILES}
    assert "ANTHROPIC_API_KEY" in reader.output_of("lockstep remove")
    assert [pull.title for pull in other.pulls()] == ["Remove lockstep"]
    assert [reader.run(f"lockstep {command}")[0] for command in ("halt --clear", "history")] == [0, 0]


@pytest.mark.slow
def test_moving_from_another_tool(tmp_path):
    folder = Reader(make_repo(tmp_path / "app", PYTHON_APP)).follow("docs/guides/moving.md").folder
    assert lockstep(folder, "compile").exit_code == 0
    assert "'/claude'" in read(folder / ".github/workflows/lockstep-respond.yml")
    assert "0 7 * * 1" in read(folder / ".github/workflows/lockstep-report.yml")
