"""What a 60-turn run is billed, and how long the runtime itself takes over a turn.

`lockstep run` works against the scripted server, which bills by the documented cache rules. The runtime's
time is the gap between the server's starting on one reply and receiving the next request.
"""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from itertools import pairwise
from pathlib import Path

from lockstep.build import plan_for
from lockstep.scripted import ScriptedModel
from lockstep.scripted.replay import commit_all

TURNS = 60
SPEC = """\
forge: github
strategies:
  fix:
    stages:
      - {name: edit, prompt: Do what the ticket asks., write: any, until: answer}
"""


def script():
    """Reads of 3 KB files, searches, edits and commands, in about the mix of a real run."""
    for turn in range(TURNS - 1):
        path = f"module_{turn}.py"
        tool, arguments = [
            ("read_file", {"path": path}),
            ("search", {"pattern": f"value_{turn}_1\\b"}),
            ("read_file", {"path": path}),
            ("edit_file", {"path": path, "old": "_7 = ", "new": "_7 = 1 + "}),
            ("run", {"command": f"tail -n 20 {path}"}),
        ][turn % 5]
        yield {"thinking": "Let me look at the next module. " * 8, "tool": tool, "input": arguments}
    yield {"text": '{"summary": "Done."}'}


def run(folder, arrivals):
    repo = folder / "repo"
    repo.mkdir()
    (repo / "lockstep.yml").write_text(SPEC)
    for number in range(TURNS):
        lines = (f"value_{number}_{line} = {line} * {number}\n" for line in range(140))
        (repo / f"module_{number}.py").write_text("".join(lines))
    commit_all(repo, "Start")
    (folder / "ticket.md").write_text("Change the values\n\nSome are off by one.\n")

    def timed(turn):
        return lambda request: arrivals.append(time.perf_counter()) or turn

    with ScriptedModel(map(timed, script())) as model:
        command = [sys.executable, "-m", "lockstep", "run", "fix", "--ticket-file", "../ticket.md", "--json"]
        env = {**os.environ, "ANTHROPIC_API_KEY": "made-up-key", "ANTHROPIC_BASE_URL": model.url}
        record = json.loads(subprocess.run(command, cwd=repo, env=env, capture_output=True).stdout)
    assert (record["status"], record["turns"]) == ("succeeded", TURNS), record["reason"]
    return record, plan_for(repo, "fix").models[record["model"]].price


def main():
    arrivals = []
    with tempfile.TemporaryDirectory() as folder:
        record, price = run(Path(folder), arrivals)
    tokens = record["tokens"]
    prompt = tokens["input"] + tokens["cache_read"] + tokens["cache_write"]
    uncached = (prompt * price.input + tokens["output"] * price.output) / 1e6
    from_cache, of_uncached = tokens["cache_read"] / prompt, record["cost_usd"] / uncached
    gaps = [later - earlier for earlier, later in pairwise(arrivals)]
    mean, early, late = (statistics.mean(part) for part in (gaps, gaps[5:20], gaps[-19:-4]))
    print(f"input tokens read from cache: {from_cache:.1%} of {prompt:,} (target: at least 95%)")
    print(f"bill: ${record['cost_usd']:.2f}, {of_uncached:.1%} of ${uncached:.2f} (target: at most 25%)")
    print(f"a turn, with the scripted server's work: {mean * 1000:.0f} ms (target: under 100)")
    print(f"turns 6-20: {early * 1000:.0f} ms; turns 41-55: {late * 1000:.0f} ms (target: at most 1.5 times)")
    return from_cache >= 0.95 and of_uncached <= 0.25 and mean < 0.1 and late <= 1.5 * early


if __name__ == "__main__":
    sys.exit(not main())
