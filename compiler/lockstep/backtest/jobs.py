"""Build and admit a job on a past commit, without leaving anything in the repository."""

import os
import secrets
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from lockstep.backtest.cases import Case
from lockstep.backtest.history import Fix
from lockstep_runtime.forge.interface import Ticket
from lockstep_runtime.forge.local import LocalForge
from lockstep_runtime.formats import digest, encode
from lockstep_runtime.git.repository import Git, Remote
from lockstep_runtime.handoff import HandOff
from lockstep_runtime.job.context import Event, Job
from lockstep_runtime.ledger.store import Ledger
from lockstep_runtime.plan import Plan
from lockstep_runtime.rules.secrets import Secrets
from lockstep_runtime.temporary import temporary_folder
from lockstep_runtime.work.state import Progress
from lockstep_runtime.write.admit import admit


@dataclass(frozen=True)
class BacktestContext:
    """The repository, plan and options that all commits of a backtest share."""

    git: Git
    plan: Plan
    show: Callable[[Progress], None]
    no_sandbox: bool = False


@contextmanager
def with_temporary_objects(git: Git) -> Iterator[Git]:
    """Yield a view of the repository that writes new git objects to a temporary folder.

    The repository's kill switch and ledger still apply.
    """
    objects = git.text("rev-parse", "--path-format=absolute", "--git-path", "objects")
    with temporary_folder("objects") as folder:
        (folder / "info").mkdir()
        (folder / "info/alternates").write_bytes(os.fsencode(objects) + b"\n")
        yield Git(git.path, {**git.env, "GIT_OBJECT_DIRECTORY": str(folder)})


def new_run_id() -> str:
    return f"backtest-{secrets.token_hex(6)}"


def job_on(
    git: Git, plan: Plan, base: str, ticket: Ticket, watched: Remote | None = None, run: str | None = None
) -> Job:
    """Build a job on `base` that refers to no later commit. Its forge is never written to."""
    # A note, or what a remote server knows, may be younger than the bug.
    plan = replace(plan, memory=False, mcp=plan.sandboxed_servers)
    event = Event("local", "backtest", base, base, ticket)
    known_secrets = secrets_of(plan)
    run = run or new_run_id()
    forge = LocalForge(Path(os.devnull))
    return Job(
        plan,
        digest(encode(plan)),
        run,
        event,
        forge,
        git,
        None,
        Ledger(git, None),
        known_secrets,
        None,
        watched,
    )


def secrets_of(plan: Plan) -> Secrets:
    """Return the secrets in this process's environment, including those that the plan names."""
    return Secrets.in_environment(os.environ, plan.secret_variables)


def admitted_case(fix: Fix, job: Job, handoff: HandOff) -> Case:
    """Put a hand-off through the write job's admission, and return the commit's result."""
    case = Case(
        fix.commit,
        fix.subject,
        handoff.status,
        reason=handoff.reason,
        code=handoff.code,
        output=handoff.failure,
        cost_usd=handoff.cost_usd,
        unmeasured_usd=handoff.unmeasured_usd,
    )
    try:
        verdict = admit(job, encode(handoff), None)
    except KeyboardInterrupt as interrupt:  # what was spent must still be reported
        return replace(case, status="halted", reason=str(interrupt), code="interrupted")
    if verdict.status != "succeeded":
        if verdict.status == handoff.status:
            return case
        return replace(case, status=verdict.status, reason=verdict.reason, code=verdict.code)
    proof = handoff.proof
    difference = job.git.patch(fix.commit, handoff.tree) if handoff.tree else b""
    return replace(
        case,
        tree=handoff.tree,
        difference=difference.decode(errors="replace"),
        proof=proof.level,
        doubts=proof.doubts,
        doubt_codes=proof.doubt_codes,
        red_to_green=proof.red_to_green,
    )
