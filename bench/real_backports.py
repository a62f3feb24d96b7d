"""Replay the backports in a clone of ljharb/qs through the start, work and write jobs.

    npm install --prefix MODULES tape@4 iconv-lite@0.4 safer-buffer for-each object-inspect
    python bench/real_backports.py CLONE MODULES/node_modules --results backports.jsonl

A backport is a commit that changes `lib/`, is not on the main line, and has the subject of a commit that is.
Each is put to plain `git cherry-pick` first. If that conflicts, a model would be needed, and the case is
only listed. Otherwise the original becomes a squashed pull request on the fake GitHub, a branch is put where
the maintainers' was, and a writer comments `/backport`. The model's server has no replies, and counts calls.

A commit that already has a line in the results is not replayed again.
"""

import argparse
import json
import shlex
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))
from support import act
from support.everyday import Team
from support.fake_github import FakeGitHub
from support.forges import GitHubSite
from support.http_server import Server
from support.repos import git

SOURCE = "lib"
# Every version gets the same test tools, so that no case installs anything.
SPEC = """\
forge: github
setup: cp -r {modules} node_modules
test: node_modules/.bin/tape 'test/*.js'
test-files: [test/]
sandbox: {{branch-setup: false}}
strategies:
  backport:
"""


def backports(clone):
    """Return each backport with its original and their subject, newest first."""

    def commits(*revisions):
        listed = git(clone, "log", "--no-merges", "--format=%H %s", *revisions, "--", SOURCE)
        return [line.split(" ", 1) for line in listed.splitlines()]

    main_line = commits("--first-parent", "HEAD")
    originals = {subject: commit for commit, subject in main_line}
    on_main_line = {commit for commit, _ in main_line}
    return [
        (commit, originals[subject], subject)
        for commit, subject in commits("--full-history", "--tags")
        if subject in originals and commit not in on_main_line
    ]


def picks_cleanly(scratch, backport, original):
    git(scratch, "reset", "-q", "--hard", f"{backport}^")
    picked = subprocess.run(["git", "cherry-pick", "--no-commit", original], cwd=scratch, capture_output=True)
    return picked.returncode == 0


def replay(scratch, modules, backport, original):
    """Run the three jobs for one backport, and return what they did."""
    with (
        tempfile.TemporaryDirectory() as folder,
        FakeGitHub(Path(folder, "server")) as hub,
        Server(hub.answer) as direct,
    ):
        repo = GitHubSite(Path(folder), hub, direct.url).repo("qs")
        act.install(repo, {}, SPEC.format(modules=shlex.quote(str(modules))))
        origin = hub.repo_named(repo.name).folder
        branches = {"main": f"{original}^", "fix": original, "maintenance": f"{backport}^"}
        git(scratch, "push", "-q", str(origin), *(f"{at}:refs/heads/{name}" for name, at in branches.items()))
        fields = {"head": "fix", "base": "main", "title": "The original"}
        number = repo.api("maintainer", "POST", "/pulls", fields)["number"]
        repo.merge(number, "squash")
        team = Team(repo, "backport")
        result = team.run(team.command_event(number, "/backport maintenance"))
        record = result.record
        tree = record.branch and git(origin, "rev-parse", f"{record.branch}^{{tree}}")
        return {
            "status": record.status,
            "code": record.code,
            "reason": record.reason,
            "proof": record.proof,
            "doubts": [doubt.code for doubt in record.doubts],
            "model_calls": len(result.requests),
            "same_tree": tree == git(scratch, "rev-parse", f"{backport}^{{tree}}"),
        }


def run(clone, modules, results):
    lines = results.read_text().splitlines() if results.exists() else []
    cases = {case["backport"]: case for case in map(json.loads, lines)}
    with tempfile.TemporaryDirectory() as scratch:
        git(scratch, "clone", "-q", str(clone), ".")
        for backport, original, subject in backports(clone):
            if backport[:7] in cases:
                continue
            case = {"backport": backport[:7], "original": original[:7], "subject": subject}
            if picks_cleanly(scratch, backport, original):
                case |= replay(scratch, modules, backport, original)
            else:
                case |= {"status": "conflicts"}
            cases[backport[:7]] = case
            with results.open("a") as output:
                print(json.dumps(case), file=output)
    outcomes = Counter(map(outcome, cases.values()))
    for text, count in outcomes.most_common():
        print(f"{count:>4}  {text}")


def outcome(case):
    if case["status"] == "conflicts":
        return "git's cherry-pick conflicts; not replayed"
    tree = "the maintainers' tree" if case["same_tree"] else "another tree, or none"
    codes = " ".join(filter(None, [case["code"], *case["doubts"]]))
    return f"{case['status']}, {case['model_calls']} model calls, {tree}, proof {case['proof']} {codes}"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("clone", type=Path)
    parser.add_argument("modules", type=Path)
    parser.add_argument("--results", type=Path, required=True)
    asked = parser.parse_args()
    run(asked.clone.resolve(), asked.modules.resolve(), asked.results)
