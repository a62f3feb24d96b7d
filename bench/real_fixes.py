"""Replay the real fixes in real_fixes.txt with `lockstep backtest`, and count what the proof says about them.

CLONES is a folder with a clone of each repository, under its own name, in which `lockstep init` has run:

    python bench/real_fixes.py run CLONES [NAME...] --results real.jsonl
    python bench/real_fixes.py count real.jsonl

A commit that already has a line in the results is not replayed again. The repositories take turns, so a run
that is stopped early has sampled all of them.
"""

import argparse
import json
import subprocess
import sys
from collections import Counter
from operator import itemgetter
from pathlib import Path

from lockstep.reporting.display import table

# `-P` keeps a clone's own modules from hiding lockstep's dependencies.
LOCKSTEP = [sys.executable, "-P", "-m", "lockstep"]
LISTING = Path(__file__).with_suffix(".txt")


def listed_commits(listing=LISTING):
    """Return the commits of each repository, by its `owner/name`."""
    lines = listing.read_text().splitlines()
    return {words[0]: words[1:] for words in map(str.split, lines) if words[0] != "#"}


def run(clones, names, results):
    """Replay each commit of the named repositories, or of all of them, and append its case to `results`."""
    done = read([results]) if results.exists() else {}
    repositories = {repository.partition("/")[2]: repository for repository in listed_commits()}
    if unknown := set(names) - repositories.keys():
        sys.exit(f"error: real_fixes.txt does not list {', '.join(sorted(unknown))}")
    turns = [
        (turn, name, commit)
        for name in names or repositories
        for turn, commit in enumerate(listed_commits()[repositories[name]])
    ]
    for _, name, commit in sorted(turns, key=itemgetter(0)):
        if (repositories[name], commit) not in done:
            case = replay(clones / name, commit)
            append(results, {"repository": repositories[name]} | case)


def append(results, line):
    with results.open("a") as output:
        print(json.dumps(line), file=output)


def replay(clone, commit):
    command = [*LOCKSTEP, "backtest", "--json", "--todays-spec", "--commit", commit]
    finished = subprocess.run(command, cwd=clone, capture_output=True, text=True)
    if finished.returncode:
        sys.exit(f"error: the backtest of {commit} in {clone} failed:\n{finished.stderr}")
    (case,) = json.loads(finished.stdout)["cases"]
    return case


def read(paths):
    """Return the cases by repository and short commit id. A later line replaces an earlier one."""
    cases = (json.loads(line) for path in paths for line in path.read_text().splitlines())
    return {(case["repository"], case["commit"][:7]): case for case in cases}


def count(paths):
    """Print each repository's totals, and the code of every miss and doubt."""
    cases = [case for case in read(paths).values() if case["status"] != "skipped"]
    names = dict.fromkeys(case["repository"] for case in cases)
    groups = {name: [case for case in cases if case["repository"] == name] for name in names} | {"all": cases}
    head = ["repository", "tried", "proposed", "strong"]
    body = [
        [
            name,
            str(len(group)),
            str(sum(case["status"] == "succeeded" for case in group)),
            str(sum(case["proof"] == "strong" for case in group)),
        ]
        for name, group in groups.items()
    ]
    print(*table(head, body, right=tuple(head[1:])), "", sep="\n")
    codes = Counter(code for case in cases for code in {case["code"], *case["doubt_codes"]} if code)
    for code, times in codes.most_common():
        print(f"{times:>4}  {code}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    actions = parser.add_subparsers(dest="action", required=True)
    running = actions.add_parser("run")
    running.add_argument("clones", type=Path)
    running.add_argument("names", nargs="*")
    running.add_argument("--results", type=Path, required=True)
    actions.add_parser("count").add_argument("results", nargs="+", type=Path)
    asked = parser.parse_args()
    try:
        if asked.action == "run":
            run(asked.clones, asked.names, asked.results)
        else:
            count(asked.results)
    except OSError as error:
        sys.exit(f"error: {error}")
