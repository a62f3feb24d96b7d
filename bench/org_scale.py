"""`org status` and `org report` over 1,000 repositories on the tests' fake GitHub: at most 11 times the
processor time of 100, and within GitHub's hourly rate limit.

Each repository is compiled under a policy with teams and an exception, and has a ledger of 20 records,
five of them with a pull request. `status` runs a second time after a policy edit that concerns none of them.
Each command runs once. Processor time is that of lockstep and its git processes, while wall time includes the
fake's own work. `FILE` gets the page.

Usage: bench/org_scale.py [FILE]
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from msgspec.structs import replace

from lockstep import build
from lockstep.files import Memory
from lockstep_runtime.git.repository import Git
from lockstep_runtime.handoff import File

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))
from support.fake_github import FakeGitHub, openapi
from support.fake_github.state import Issue, Proposal
from support.records import fill_ledger, made_up_records

SIZES, MAX_GROWTH, CALLS_AN_HOUR = (100, 1_000), 11, 5_000
SPEC = b"forge: github\npolicy: ../standards/policy.yml\ntest: pytest\nstrategies:\n  fix:\n"
POLICY = b"""name: acme
teams:
  - {name: payments, repositories: ["pay-*"]}
  - {name: web, repositories: ["web-*"]}
exceptions:
  - {repositories: [pay-0], limits: {turns: 90}, until: 2999-01-01, reason: Slow suite.}
"""
OTHER_EXCEPTION = b"  - {repositories: [etl], limits: {turns: 90}, until: 2999-01-01, reason: Slow too.}\n"


def lay_out(hub, shared):
    files = {"lockstep.yml": SPEC}
    made = files | build.generate(Memory(files | {"../standards/policy.yml": POLICY}))
    base = shared.tree_with(None, tuple(File(path, "100644", content) for path, content in made.items()))
    pool = list(made_up_records(2_000, days=120))
    for count in SIZES:
        for number in range(count):
            repo = hub.add_repo(f"org{count}", f"{('pay', 'web', 'app')[number % 3]}-{number}")
            (repo.folder / "objects/info/alternates").write_text(f"{shared.path}/objects\n")
            git, name = (
                Git(repo.folder),
                File(".lockstep/repository", "100644", f"{repo.full_name}\n".encode()),
            )
            git.run("update-ref", "refs/heads/trunk", git.commit(git.tree_with(base, (name,)), [], "Start"))
            records = [replace(r, branch=None, pull_request=None) for r in pool[number % 100 :: 100]]
            for pull in range(1, 6):
                records[pull] = replace(records[pull], branch=f"b{pull}", pull_request=pull)
                merged = Proposal(repo, f"b{pull}", "trunk", False, merged_at=hub.now() if pull % 2 else None)
                repo.issues[pull] = Issue(
                    next(hub.ids), pull, "bot", "A", "", hub.now(), hub.now(), "closed", pull=merged
                )
            fill_ledger(repo.folder, records)


def timed(hub, title, count, *args):
    """Run one `org` command, and return its processor time and its number of API calls."""
    env = os.environ | {"LOCKSTEP_TOKEN": hub.add_token("maintainer"), "GITHUB_API_URL": hub.url}
    where = ("--org", f"org{count}", "--forge", "github", "--url", hub.url, "--json")
    command = [sys.executable, "-m", "lockstep", "org", *args, *where]
    hub.server.calls.clear()
    start = time.perf_counter()
    with subprocess.Popen(command, env=env, stdout=subprocess.PIPE) as process:
        output = process.stdout.read()
        # The fake's git processes are our children too, so the usage of this one child is asked for.
        _, status, usage = os.wait4(process.pid, 0)
    wall, processor = time.perf_counter() - start, usage.ru_utime + usage.ru_stime
    if status or json.loads(output).get("counts", {"current": count}) != {"current": count}:
        sys.exit(f"org {args[0]} failed: {output[:500]!r}")
    api = sum(".git/" not in call.path for call in hub.server.calls)
    git = len(hub.server.calls) - api
    times = f"{processor:.1f} s of processor time, {wall:.1f} s of wall time"
    print(f"{title}, {count:,}: {times}; {api:,} API calls; {git / count:.1f} git requests each", flush=True)
    return processor, api


def main():
    openapi._document = lambda: None  # checking each reply would be most of the time
    with tempfile.TemporaryDirectory() as folder, FakeGitHub(Path(folder, "hub")) as hub:
        shared, policy = Git(Path(folder, "shared")), Path(folder, "standards/policy.yml")
        for each in (shared.path, policy.parent):
            each.mkdir()
        shared.run("init", "--bare")
        lay_out(hub, shared)
        met = True
        page = ("--html", sys.argv[1]) if sys.argv[1:] else ()
        for title, text, args in (
            ("status", POLICY, ("status",)),
            ("report", POLICY, ("report", *page)),
            ("status after an edit", POLICY + OTHER_EXCEPTION, ("status",)),
        ):
            policy.write_bytes(text)
            flags = (*args, "--policy", str(policy))
            (few, _), (many, calls) = (timed(hub, title, count, *flags) for count in SIZES)
            print(f"{title}: {many / few:.1f} times the processor time (target: at most {MAX_GROWTH})")
            met &= many / few <= MAX_GROWTH and calls <= CALLS_AN_HOUR
    return met


if __name__ == "__main__":
    sys.exit(not main())
