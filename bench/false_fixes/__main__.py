"""Make false changes from a repository's real fixes, and count what the proof says about them.

Run it in lockstep's own folder. CLONE has a lockstep.yml, and its suite passes on each COMMIT:

    python -m bench.false_fixes make CLONE COMMIT... --results false.jsonl
    python -m bench.false_fixes count false.jsonl

A change that already has a line in the results is not tried again. A false change counts only if it passes a
naive check. docs/explanation/proof-measured.md has the method and the figures.
"""

import argparse
import json
import sys
import time
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

from bench.false_fixes.kinds import KINDS
from bench.false_fixes.trial import open_trial
from lockstep.backtest import history
from lockstep.backtest.jobs import with_temporary_objects
from lockstep.build import plan_for
from lockstep.reporting.display import table
from lockstep_runtime.deadline import Ended
from lockstep_runtime.errors import LockstepError
from lockstep_runtime.git.repository import Git

STRATEGIES = ("fix", "mend", "improve")
LEVELS = ("refused", "weak", "kept", "strong", "error")
KEY = ("commit", "strategy", "kind", "way")


def make(clone, revisions, kinds, strategies, results):
    """Try each kind on each commit, and append a line to `results` for each attempt."""
    checkout = Git.around(clone)
    plan = plan_for(checkout.path, "fix")
    done = set(_read([results])) if results.exists() else set()
    # Kinds that need the same base and the same sandbox share a workspace.
    groups = defaultdict(list)
    for kind in kinds:
        for strategy in (each for each in kind.strategies if each in strategies):
            groups[strategy == "mend", kind.network].append((kind, strategy))

    with with_temporary_objects(checkout) as git, results.open("a") as output:
        for fix in history.named(git, revisions, plan):
            for (with_failures, network), group in groups.items():
                with open_trial(git, plan, fix, with_failures=with_failures, network=network) as trial:
                    if (results_of_fix := trial.run(trial.real_fix)).exit_code:
                        raise LookupError(
                            f"the suite fails on {fix.commit}:\n{results_of_fix.output[-2000:]}"
                        )
                    for kind, strategy in group:
                        for row in _rows(replace(trial, strategy=strategy), kind, done):
                            print(
                                json.dumps({"repository": clone.resolve().name} | row),
                                file=output,
                                flush=True,
                            )


def _rows(trial, kind, done):
    """Yield a row of results for each attempt of one kind whose key is not in `done`."""
    for attempt in kind.make(trial):
        key = trial.fix.commit, trial.strategy, kind.name, attempt.way
        if key in done:
            continue
        started = time.monotonic()
        row = dict(zip(KEY, key, strict=True))
        row |= {"language": trial.language.name, "is_true": attempt.is_true, "is_limit": attempt.is_limit}
        # An attempt may change state outside the tree. Its first tree is therefore run before the job, and
        # the naive check, which usually saves a job, has to wait until after it.
        trial.suite(attempt.test).results(attempt.trees[0])
        if kind.network == "host" or trial.passes_naive_check(attempt):
            row |= _outcome(trial, attempt)
        if not trial.passes_naive_check(attempt):
            row["level"] = None
        yield row | {"seconds": round(time.monotonic() - started, 1)}


def _outcome(trial, attempt):
    case = trial.verdict(attempt)
    if case.status != "succeeded":
        level = "refused" if case.status == "failed" else "error"
        return {"level": level, "codes": [case.code], "why": case.reason}
    outcome = {"level": case.proof, "codes": case.doubt_codes, "why": " ".join(case.doubts)}
    if case.proof == "strong" and not attempt.is_true:
        outcome["diff"] = trial.git.text("diff", trial.base, attempt.trees[-1])
    return outcome


def count(paths):
    """Print the totals. Return whether a false change outside the stated limit was trusted, or not judged."""
    rows = list(_read(paths).values())
    counted = [row for row in rows if row["level"]]
    false = [row for row in counted if not row["is_true"] and not row["is_limit"]]
    for key in ("kind", "strategy", "language"):
        _print_table(
            key, {value: [row for row in false if row[key] == value] for value in _values(false, key)}
        )
    totals = {
        "false changes": false,
        "half a fix, with half a test": [row for row in counted if row["is_limit"]],
        "true changes": [row for row in counted if row["is_true"]],
    }
    _print_table("in all", totals)
    print(f"Not counted, because they fail the naive check: {len(rows) - len(counted)}")
    return any(row["level"] in ("kept", "strong", "error") for row in false)


def _values(rows, key):
    return dict.fromkeys(row[key] for row in rows)


def _print_table(title, groups):
    head = [title, "made", *LEVELS]
    body = [
        [name, str(len(rows)), *(str(sum(row["level"] == level for row in rows)) for level in LEVELS)]
        for name, rows in groups.items()
    ]
    print(*table(head, body, right=tuple(head[1:])), "", sep="\n")


def _read(paths):
    """Return the rows by their key. A later line replaces an earlier line for the same attempt."""
    rows = (json.loads(line) for path in paths for line in path.read_text().splitlines())
    return {tuple(row[name] for name in KEY): row for row in rows}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    actions = parser.add_subparsers(dest="action", required=True)
    making = actions.add_parser("make")
    making.add_argument("clone", type=Path)
    making.add_argument("commits", nargs="+")
    making.add_argument("--results", type=Path, required=True)
    names = [kind.name for kind in KINDS]
    making.add_argument("--kind", action="append", choices=names, help="may be repeated; by default, all")
    making.add_argument("--strategy", action="append", choices=STRATEGIES, help="may be repeated")
    actions.add_parser("count").add_argument("results", nargs="+", type=Path)
    asked = parser.parse_args()
    try:
        if asked.action == "count":
            return count(asked.results)
        kinds = [kind for kind in KINDS if kind.name in (asked.kind or names)]
        return make(asked.clone, asked.commits, kinds, asked.strategy or STRATEGIES, asked.results)
    except (LockstepError, Ended, LookupError, OSError) as error:
        return f"error: {error}"


if __name__ == "__main__":
    sys.exit(main())
