"""Runs a job against the scripted model, offline and with none of the user's keys."""

import os
import sys
from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path
from unittest import mock

import msgspec

from lockstep.local.run import Transcript, run_job
from lockstep.scripted.server import ScriptedModel, Turn
from lockstep_runtime.errors import Refused
from lockstep_runtime.git.environment import WITHOUT_USER_SETTINGS
from lockstep_runtime.git.repository import AUTHOR, Git
from lockstep_runtime.job.context import Job
from lockstep_runtime.ledger import halt
from lockstep_runtime.plan import EngineChoice, Provider
from lockstep_runtime.record import Record
from lockstep_runtime.sandbox import SandboxPolicy, open_sandbox
from lockstep_runtime.temporary import temporary_folder
from lockstep_runtime.work.state import Progress


def commit_all(folder: Path, message: str) -> Git:
    """Commit everything in `folder`, making it a git repository first if needed."""
    git = Git(folder, WITHOUT_USER_SETTINGS)
    git.run("init", "-q", "-b", "main")
    git.run("add", "-A")
    git.run("commit", "-q", "--no-gpg-sign", "--allow-empty", "-m", message, env=AUTHOR)
    return Git(folder)


def replay(
    job: Job,
    turns: Iterable[Turn],
    show: Callable[[Progress], None],
    no_sandbox: bool,
    transcript: Transcript | None = None,
    *,
    our_python: bool = True,
) -> Record:
    """Run `job` with a scripted model that replies with `turns`, and return the run's record."""
    env = {name: value for name, value in os.environ.items() if not name.startswith("ANTHROPIC_")}
    env |= dict.fromkeys(halt.VARIABLES, "")
    # The scripted model is on this machine, and `setup` still needs the user's own proxy exceptions.
    exceptions = env.get("no_proxy", env.get("NO_PROXY", "")).strip()
    if exceptions != "*":
        env["no_proxy"] = env["NO_PROXY"] = f"{exceptions},127.0.0.1".lstrip(",")
    if our_python:  # a script's tests need some Python, and only lockstep's own is sure to exist
        env["PATH"] = os.pathsep.join([str(Path(sys.executable).parent), env.get("PATH", os.defpath)])
    with ScriptedModel(turns) as model, mock.patch.dict(os.environ, env, clear=True):
        plan = msgspec.structs.replace(job.plan, provider=Provider("compatible", model.url, secret=None))
        # A script holds one model's calls to lockstep's own tools, so it needs the native engine.
        plan = msgspec.structs.replace(plan, engine=EngineChoice(), candidates=1)
        return run_job(replace(job, plan=plan, is_replay=True), show, no_sandbox, transcript)


def missing_sandbox() -> str | None:
    """Return the reason why this machine has no sandbox, or None if it has one."""
    try:
        with (
            temporary_folder() as folder,
            open_sandbox(SandboxPolicy((folder,), (), "none"), os.environ),
        ):
            return None
    except Refused as error:
        return str(error)
