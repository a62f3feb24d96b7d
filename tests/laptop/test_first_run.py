"""The README's steps on a stock Debian, as an ordinary user and as root. The model is scripted."""

import json
import re
import shutil
from dataclasses import replace

import pytest

from lockstep.bundled import DATA
from lockstep.scripted import ScriptedModel
from support import debian, real_bug
from support.act import KEY, install, records, run_workflow
from support.bug import answer, call
from support.machines import stock_debian  # noqa: F401
from support.repos import commit, git, make_repo

pytestmark = pytest.mark.e2e

TITLE = "A field with a hyphen or a grouped number is not parsed"


def readme_block(words):
    """Return the README's first code block that contains `words`."""
    blocks = re.findall(r"(?ms)^```\w*\n(.*?)^```", (DATA / "README.md").read_text(encoding="utf-8"))
    return next(block for block in blocks if words in block)


def fixing_turns():
    _, tests, source = real_bug.parse_bug()
    turns = []
    for files in (tests, source):
        turns += [call("write_file", path=path, content=content) for path, content in files.items()]
        turns.append(answer("Done."))
    return turns


def test_the_readmes_spec_takes_a_real_bug_to_a_strong_pull_request(stock_debian, forgejo_repo):  # noqa: F811
    repo, (files, _, source) = forgejo_repo, real_bug.parse_bug()
    install(repo, files, readme_block("strategies:"))
    event = repo.label(repo.open_ticket(TITLE), "ai-generated")

    result = run_workflow(repo, "fix", event, fixing_turns(), machine=stock_debian)

    assert set(result.results.values()) == {"success"}, result.log
    ((pull,), (record,)) = repo.pulls(), records(repo)
    assert (record.status, record.proof, record.pull_request) == ("succeeded", "strong", pull.number)
    assert repo.read("parse.py", pull.branch).decode() == source["parse.py"]
    assert "interpreter at: " in result.log and str(DATA) not in result.log


def test_the_readmes_steps_work_on_a_laptop(stock_debian):  # noqa: F811
    # On a laptop the project sees the system's packages, and this machine may have `python3-pip` among them.
    python = debian.python_without_packages(stock_debian.folder.parent / "python")
    laptop = replace(stock_debian, path=f"{python.parent}:{stock_debian.path}")

    def shell(folder, script, **env):
        done = laptop.run(["bash", "-e", "-c", f'PATH="$HOME/.local/bin:$PATH"\n{script}'], folder, env)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    clone = laptop.folder / "lockstep"
    for name in git(DATA, "ls-files", "--cached", "--others", "--exclude-standard").splitlines():
        if (DATA / name).is_file():
            (clone / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(DATA / name, clone / name)
    files, tests, source = real_bug.parse_bug()
    project = make_repo(laptop.folder / "parse", files)
    commit(project, tests | source, "Fix hyphens in field names")
    (laptop.folder / "bug.md").write_text(f"{TITLE}\n\nSee the title.\n")
    shell(project, "git config --global user.name dev; git config --global user.email dev@example.invalid")

    shell(clone, readme_block("python3 -m venv"))
    shell(project, "lockstep init")
    assert "1 of 1 of your own fixes would have been proposed" in shell(project, "lockstep backtest")
    shell(project, "git reset -q --hard HEAD~1")  # Bring the bug back.
    shell(
        project, "lockstep compile; git add lockstep.yml .lockstep .github; git commit -m 'Set up lockstep'"
    )
    with ScriptedModel(fixing_turns()) as model:
        command = "lockstep run fix --ticket-file ../bug.md --json"
        record = json.loads(shell(project, command, ANTHROPIC_API_KEY=KEY, ANTHROPIC_BASE_URL=model.url))

    assert (record["status"], record["proof"]) == ("succeeded", "strong")
    assert shell(project, f"git show {record['branch']}:parse.py") == source["parse.py"]
