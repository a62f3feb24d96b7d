"""Try `lockstep init` and `lockstep backtest` on the applications in applications.txt, and run their own CI.

    python bench/applications.py own-ci CLONES [NAME...] --results FOLDER
    python bench/applications.py run CLONES [NAME...] --results FOLDER
    python bench/applications.py count --results FOLDER

CLONES has a clone of each repository, under its own name, and is only read. Beside each is NAME.toml, into
which you copy the commands of its CI workflows. They are run without lockstep, and so without a sandbox:

    path = ["/opt/node/bin"]       # optional: where its toolchain is, for lockstep too
    setup = "npm ci"
    [commands]
    lint = "npm run lint"
    test = "npm test"

`own-ci` runs those commands on the real commits, which shows that the application builds on this machine.
`run` runs plain `init` in a new clone, replays the fixes with that spec, and runs the commands on each
proposed tree. A NAME.lockstep.yml beside the clone is used in place of `init`'s spec, and counted as an edit.

A commit that already has a line in the results is not replayed again, and CI runs only once on a tree.
"""

import argparse
import json
import os
import re
import resource
import shutil
import subprocess
import sys
import tempfile
import time
import tomllib
from collections import defaultdict
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from real_fixes import LOCKSTEP, append, listed_commits, read

from lockstep.reporting.display import table

LISTING = Path(__file__).with_suffix(".txt")
CASES, CI_RESULTS = "cases.jsonl", "ci.jsonl"
OUTPUT_KEPT = 4000  # characters, from the end
NEXT_COMMIT = re.compile(r"\[\d+/\d+\] ")
END_OF_SETUP = "checking the base"


@dataclass
class Application:
    """A listed repository, with its clone and the folder of results."""

    repository: str
    head: str
    commits: list[str]
    clones: Path
    results: Path

    @property
    def name(self):
        return self.repository.partition("/")[2]

    @property
    def ci(self):
        return tomllib.loads((self.clones / f"{self.name}.toml").read_text())

    @property
    def environment(self):
        return os.environ | {"PATH": os.pathsep.join([*self.ci.get("path", []), os.environ["PATH"]])}

    def clone(self, purpose):
        """Return a private clone in the folder of results, and create it if there is none."""
        folder = self.results / purpose / self.name
        if not folder.exists():
            git(self.results, "clone", "--quiet", self.clones / self.name, folder)
            git(folder, "remote", "set-url", "origin", f"https://github.com/{self.repository}.git")
            git(folder, "reset", "--quiet", "--hard", self.head)
        return folder


def git(folder, *arguments, stdin=""):
    command = ["git", *arguments]
    finished = subprocess.run(command, cwd=folder, input=stdin, stdout=subprocess.PIPE, text=True, check=True)
    return finished.stdout.strip()


def listed_applications(listing, clones, names, results):
    applications = {}
    for pinned, commits in listed_commits(listing).items():
        repository, _, head = pinned.partition("@")
        application = Application(repository, head, commits, clones.resolve(), results.resolve())
        applications[application.name] = application
    if unknown := set(names) - applications.keys():
        sys.exit(f"error: {listing.name} does not list {', '.join(sorted(unknown))}")
    return [applications[name] for name in names or applications]


@contextmanager
def timed():
    """Yield a dictionary that gets the wall time, and the processor time of the child processes."""

    def processor_time():
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        return usage.ru_utime + usage.ru_stime

    times = {}
    started, used = time.monotonic(), processor_time()
    yield times
    times["seconds"] = round(time.monotonic() - started, 1)
    times["cpu_seconds"] = round(processor_time() - used, 1)


def run(application):
    """Replay the commits that have no result yet, and run the repository's CI on every proposed tree."""
    path = application.results / CASES
    path.touch()
    if left := [each for each in application.commits if (application.repository, each) not in read([path])]:
        clone, edited = write_spec(application)
        for case in backtest(application, clone, left):
            append(path, {"repository": application.repository, "edited": edited} | case)
    for (repository, _), case in read([path]).items():
        if repository == application.repository and case["status"] == "succeeded":
            run_ci(application, case["commit"], case["difference"], case["tree"])


def write_spec(application):
    """Run `init` in a new clone. Return the clone, and whether an edited spec has replaced `init`'s."""
    shutil.rmtree(application.results / "replays" / application.name, ignore_errors=True)
    clone = application.clone("replays")
    with (application.results / f"{application.name}.init.log").open("w") as log:
        command = [*LOCKSTEP, "init"]
        subprocess.run(command, cwd=clone, env=application.environment, stdout=log, stderr=log)
    edited = application.clones / f"{application.name}.lockstep.yml"
    if edited.exists():
        shutil.copy(edited, clone / "lockstep.yml")
    return clone, edited.exists()


def backtest(application, clone, commits):
    """Return the finished cases of one backtest of all the commits, which lets them share warm caches."""
    command = [*LOCKSTEP, "backtest", "--json", *(f"--commit={commit}" for commit in commits)]
    log_path = application.results / f"{application.name}.backtest.log"
    with log_path.open("a", buffering=1) as log, tempfile.TemporaryFile() as output:
        with subprocess.Popen(
            command, cwd=clone, env=application.environment, stdout=output, stderr=subprocess.PIPE, text=True
        ) as process:
            times = time_replays(process, log)
        output.seek(0)
        report = output.read()
    if not report:
        reason = "\n".join(log_path.read_text().splitlines()[-5:])
        return [
            {"commit": commit, "status": "not started", "proof": "none", "code": "", "reason": reason}
            for commit in commits
        ]
    cases = zip(json.loads(report)["cases"], times, strict=False)
    return [case | {"after_setup": spent} for case, spent in cases if case["status"] != "halted"]


def time_replays(process, log):
    """Copy a backtest's progress to `log`, with times. Return what each commit took after `setup`."""
    started = time.monotonic()
    times, after_setup = [], None
    for line in process.stderr:
        now = {"seconds": time.monotonic() - started, "cpu_seconds": processor_time_under(process.pid)}
        log.write(f"{now['seconds']:6.0f} s {now['cpu_seconds']:6.0f} s of CPU  {line}")
        if NEXT_COMMIT.match(line):
            times.append({})
            after_setup = None
        elif line.strip().endswith(END_OF_SETUP):
            after_setup = now
        elif after_setup:
            times[-1] = {key: round(now[key] - after_setup[key], 1) for key in now}
    return times


def processor_time_under(top):
    """Return the processor time so far of a process and all its descendants, living or ended."""
    ticks, children = {}, defaultdict(list)
    for path in Path("/proc").glob("[0-9]*/stat"):
        with suppress(OSError):  # The process may have ended meanwhile.
            pid, fields = int(path.parent.name), path.read_text().rpartition(")")[2].split()
            children[int(fields[1])].append(pid)
            ticks[pid] = sum(map(int, fields[11:15]))  # utime, stime, cutime and cstime

    def total(pid):
        return ticks.get(pid, 0) + sum(map(total, children[pid]))

    return total(top) / os.sysconf("SC_CLK_TCK")


def run_ci(application, commit, difference="", proposed_tree=None):
    """Run the repository's own commands on `commit` with `difference` applied, once for each tree."""
    clone = application.clone("ci")
    git(clone, "reset", "--quiet", "--hard", commit)
    git(clone, "clean", "--quiet", "--force", "-d")
    git(clone, "apply", "--index", "--allow-empty", stdin=difference)
    tree = git(clone, "write-tree")
    if proposed_tree not in (None, tree):
        sys.exit(f"error: could not rebuild the tree that was proposed for {commit}")
    if tree in read_ci(application.results):
        return
    outcomes = {}
    for name, command in {"setup": application.ci["setup"], **application.ci["commands"]}.items():
        with timed() as times:
            finished = subprocess.run(
                ["bash", "-e", "-o", "pipefail", "-c", command],
                cwd=clone,
                env=application.environment,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
            )
        output = finished.stdout.decode(errors="replace")[-OUTPUT_KEPT:]
        outcomes[name] = {"exit_code": finished.returncode, "output": output} | times
        print(f"{application.name} {commit[:7]}: {name} exited with {finished.returncode}", times, flush=True)
    append(application.results / CI_RESULTS, {"tree": tree, "commit": commit, "commands": outcomes})


def read_ci(results):
    """Return the names of the commands that failed on each tree."""
    return {
        tree: [name for name, outcome in outcomes.items() if outcome["exit_code"]]
        for tree, outcomes in read_outcomes(results).items()
    }


def read_outcomes(results):
    """Return the exit code, output and times of each command, by tree."""
    path = results / CI_RESULTS
    lines = map(json.loads, path.read_text().splitlines()) if path.exists() else ()
    return {line["tree"]: line["commands"] for line in lines}


def count(results):
    """Print each application's totals, and the cause of every miss, skip, doubt and failure of CI."""
    cases, failed_commands = list(read([results / CASES]).values()), read_ci(results)
    names = dict.fromkeys(case["repository"] for case in cases)
    groups = {name: [case for case in cases if case["repository"] == name] for name in names}
    body = [[name, verdict(group), *totals(group, failed_commands)] for name, group in groups.items()]
    body.append(["all", "", *totals(cases, failed_commands)])
    head = ["repository", "init's spec", "tried", "proposed", "strong", "pass CI", "skipped"]
    print(*table(head, body, right=tuple(head[2:])), "", sep="\n")
    for case in cases:
        if case["status"] == "succeeded":
            notes = [f"weak: {code}" for code in dict.fromkeys(case["doubt_codes"])]
            notes += [f"CI: {name} fails" for name in failed_commands.get(case["tree"], [])]
            notes += [] if case["tree"] in failed_commands else ["CI: not run"]
        else:
            notes = [f"{case['status']} [{case['code']}] {case['reason'].splitlines()[0]}"]
        if past_keys := case.get("past_keys"):
            notes.append(f"had the values of its time for {', '.join(past_keys)}")
        for note in notes:
            print(f"{case['repository']} {case['commit'][:7]}  {note}")
    print_times(cases, read_outcomes(results))


def print_times(cases, outcomes):
    """Print the processor time of each replay after `setup`, beside that of CI's commands on its tree."""
    body = []
    for case in cases:
        if case.get("after_setup") and case["tree"] in outcomes:
            commands = outcomes[case["tree"]].items()
            ci = ", ".join(f"{name} {outcome['cpu_seconds']} s" for name, outcome in commands)
            body.append(
                [case["repository"], case["commit"][:7], f"{case['after_setup']['cpu_seconds']} s", ci]
            )
    print("", *table(["repository", "commit", "replay", "its own CI"], body, right=("replay",)), sep="\n")


def verdict(cases):
    """A spec works if it got a real fix proposed, with a result for each test."""
    if any(case["edited"] for case in cases):
        return "edited"
    return "works" if any(case.get("red_to_green") for case in cases) else "does not work"


def totals(cases, failed_commands):
    tried = [case for case in cases if case["status"] != "skipped"]
    proposed = [case for case in tried if case["status"] == "succeeded"]
    strong = [case for case in proposed if case["proof"] == "strong"]
    pass_ci = [case for case in proposed if failed_commands.get(case["tree"]) == []]
    return [*(str(len(group)) for group in (tried, proposed, strong, pass_ci)), str(len(cases) - len(tried))]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    actions = parser.add_subparsers(dest="action", required=True)
    for name in ("own-ci", "run", "count"):
        action = actions.add_parser(name)
        action.add_argument("--results", type=Path, required=True)
        if name != "count":
            action.add_argument("clones", type=Path)
            action.add_argument("names", nargs="*")
            action.add_argument("--list", type=Path, default=LISTING, help="another list of applications")
    asked = parser.parse_args()
    if asked.action == "count":
        count(asked.results)
        return
    asked.results.mkdir(parents=True, exist_ok=True)
    for application in listed_applications(asked.list, asked.clones, asked.names, asked.results):
        if asked.action == "run":
            run(application)
        else:
            for commit in application.commits:
                run_ci(application, commit)


if __name__ == "__main__":
    try:
        main()
    except (OSError, subprocess.CalledProcessError, tomllib.TOMLDecodeError) as error:
        sys.exit(f"error: {error}")
