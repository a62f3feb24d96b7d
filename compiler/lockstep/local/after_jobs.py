"""`after` jobs on a laptop. A run only saves their result file, and `lockstep after` runs them on request.

A job pages people and merges pull requests, with no sandbox, so trying a prompt must never start one.
"""

import os
import re
import subprocess
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path
from shlex import quote

from lockstep_runtime import after, formats
from lockstep_runtime.errors import BadInput
from lockstep_runtime.forge.connect import address_of, api_url_for, connect, token_from
from lockstep_runtime.forge.rest import RestForge
from lockstep_runtime.git.repository import Git
from lockstep_runtime.job.context import Job
from lockstep_runtime.ledger.store import safe_name
from lockstep_runtime.plan import AfterJob, Plan
from lockstep_runtime.record import Record
from lockstep_runtime.rules.secrets import Secrets
from lockstep_runtime.temporary import temporary_folder
from lockstep_runtime.workspace.setup import plain_env

_VARIABLE = re.compile(r"\$\{\{ *vars\.(\w+) *\}\}")
# As the workflow runs them.
_SHELLS = {"bash": ("bash", "--noprofile", "--norc", "-eo", "pipefail"), "python": (sys.executable, "-I")}


def leave_for_later(job: Job, record: Record) -> Iterator[str]:
    """Save a local run's result file, and yield notes on what CI would do with it."""
    plan = job.plan
    if not plan.after:
        return
    due = False
    for each in plan.after:
        if reason := after.why_skipped(plan, each, record):
            yield f"CI would skip the job `{each.name}`: {reason}"
        else:
            due = True
            command = f"lockstep after {quote(record.run)} {each.name}"
            yield f"CI would now start the job `{each.name}`; to run it here: {command}"
    try:
        path = _save(job.git, after.result_of(record, job.forge, job.event.ticket, job.secrets))
    except OSError as error:  # the run is paid for, so it still ends with its own status
        yield f"its result file was not saved: {error}"
    else:
        yield f"{'its' if due else 'a job that ran would get this'} LOCKSTEP_RESULT: {path}"


def result_file(git: Git, plan: Plan, record: Record, is_published: bool) -> Path:
    """Return the run's result file. For a run that was made elsewhere, build it from the record."""
    if (path := _path(git, record.run)).is_file():
        return path
    forge = _origin(git, plan) if is_published else None
    return _save(git, after.result_of(record, forge, None, Secrets()))


def check_checkout(git: Git, record: Record) -> None:
    """Refuse to run a job from the run's own change, whose files a model wrote."""
    branch = git.text("branch", "--show-current")
    is_on_change = branch == record.branch if branch else git.resolve("HEAD") == record.commit
    if is_on_change:
        raise BadInput(
            "this checkout holds the run's change, which a job never runs; check out the default branch",
            code="after-on-change",
        )


def environment(git: Git, plan: Plan, job: AfterJob, result: Path, env: Mapping[str, str]) -> dict[str, str]:
    """Return the job's variables. As in CI, it gets no secret and no token that it did not ask for."""
    looked_up = [name for value in job.env.values() for name in _VARIABLE.findall(value)]
    if missing := [name for name in (*job.secrets, *looked_up) if name not in env]:
        raise BadInput(
            f"the job `{job.name}` needs {', '.join(missing)}; set each as an environment variable",
            code="after-secret-missing",
        )
    variables = plain_env(env, Secrets.in_environment(env), for_setup=True)
    variables |= {name: env[name] for name in ("HOME", "PATH") if name in env}
    variables |= {"GITHUB_WORKSPACE": str(git.path), "LOCKSTEP_RESULT": str(result)}
    if forge := _origin(git, plan):
        variables["GITHUB_API_URL"] = forge.api.url
        variables["GITHUB_SERVER_URL"] = forge.front_page
        variables["GITHUB_REPOSITORY"] = forge.repo
    if job.permissions:
        variables["GITHUB_TOKEN"] = token_from(plan.forge, env)
    variables |= {name: _VARIABLE.sub(lambda found: env[found[1]], text) for name, text in job.env.items()}
    return variables | {name: env[name] for name in job.secrets}


def run(git: Git, job: AfterJob, variables: Mapping[str, str]) -> int | None:
    """Run the job's script in the working tree. Return its exit code, or None if it ran out of time."""
    with temporary_folder("after") as folder:
        script = folder / "script"
        script.write_text(job.run, encoding="utf-8")
        try:
            return subprocess.run(
                [*_SHELLS[job.shell], str(script)],
                cwd=git.path,
                env={**variables, "RUNNER_TEMP": str(folder)},
                stdin=subprocess.DEVNULL,
                timeout=job.minutes * 60,
                check=False,
            ).returncode
        except subprocess.TimeoutExpired:
            return None


def _origin(git: Git, plan: Plan) -> RestForge | None:
    """Return a client for origin, without a token, or None if origin is not on a forge."""
    address = address_of(git.run("remote", "get-url", "origin", fine=(0, 2)).decode().strip())
    if address is None:
        return None
    api_url = api_url_for(plan.forge, address.web_url, os.environ)
    return connect(plan.forge, api_url, address.repo, None, address.web_url)


def _path(git: Git, run: str) -> Path:
    return git.common_folder() / "lockstep-results" / f"{safe_name(run)}.json"


def _save(git: Git, result: after.Result) -> Path:
    path = _path(git, result.record.run)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(formats.encode(result))
    return path
