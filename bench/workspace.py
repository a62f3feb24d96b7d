"""The workspace's own cost on 10,000 files. Target: each turn's snapshot needs under 0.1 s of CPU."""

import os
import resource
import statistics
import sys
import tempfile
from pathlib import Path

from lockstep_runtime.git import AUTHOR, Git
from lockstep_runtime.plan import Plan, Stage, Triggers
from lockstep_runtime.rules.secrets import Secrets
from lockstep_runtime.work.ending import Deadline
from lockstep_runtime.work.workspace import open_workspace

FILES, TARGET_SECONDS = 10_000, 0.1


def cpu_seconds(action):
    def used():
        return sum(
            sum(resource.getrusage(who)[:2]) for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN)
        )

    before = used()
    action()
    return used() - before


def make_repository(folder):
    for number in range(FILES):
        path = folder / f"package{number % 200}/module{number}.py"
        path.parent.mkdir(exist_ok=True)
        path.write_text(f"VALUE = {number}\n" * 100)
    git = Git(folder)
    git.run("init", "-q")
    git.run("add", "-A")
    return git, git.commit(git.text("write-tree"), (), "start", AUTHOR)


def main():
    stages = (Stage("edit", ""),)
    plan = Plan(
        strategy="b",
        source="b",
        forge="github",
        on=Triggers(),
        model="",
        models={},
        outputs=(),
        stages=stages,
    )
    with tempfile.TemporaryDirectory() as folder:
        git, base = make_repository(Path(folder))
        with open_workspace(
            plan, git, base, Deadline.after(10), Secrets(), env=os.environ, bare=True
        ) as workspace:

            def fresh_copy():
                with workspace.pristine(workspace.snapshot()):
                    pass

            prepare = cpu_seconds(workspace.prepare)
            (workspace.root / "new.py").touch()
            snapshot = statistics.median(cpu_seconds(workspace.snapshot) for _ in range(9))
            copy = cpu_seconds(fresh_copy)
    print(f"CPU seconds: prepare {prepare:.2f}, snapshot {snapshot:.3f}, a proof run's fresh copy {copy:.2f}")
    return int(snapshot >= TARGET_SECONDS)


if __name__ == "__main__":
    sys.exit(main())
