"""`lockstep after`."""

import os
import sys
from pathlib import Path

import click

from lockstep.build import plan_for
from lockstep.commands.common.output import say
from lockstep.commands.common.running import show_note
from lockstep.diagnostics import quoted, suggest
from lockstep.local import after_jobs
from lockstep.local.run import reachable_origin
from lockstep.reporting.lookup import find_run
from lockstep_runtime import after
from lockstep_runtime.errors import BadInput, Refused
from lockstep_runtime.git.repository import Git
from lockstep_runtime.ledger import halt
from lockstep_runtime.plan import AfterJob, Plan


@click.command("after")
@click.argument("run")
@click.argument("name", required=False)
@click.option(
    "--result", "only_result", is_flag=True, help="Print the LOCKSTEP_RESULT file, and run nothing."
)
def command(run: str, name: str | None, only_result: bool) -> None:
    """Run the `after` job NAME for the run RUN, or every job that CI would start for it.

    A job runs as you, in your working tree and with no sandbox, and its effects are real. Its secrets come
    from environment variables of the same names. No model is called, and the run's record does not change.
    """
    git = Git.around(Path.cwd())
    ledger, record = find_run(git, run)
    plan = plan_for(git.path, record.strategy)
    result = after_jobs.result_file(git, plan, record, is_published=ledger.remote is not None)
    if only_result:
        click.echo(result.read_bytes(), nl=False)
        return
    jobs = _chosen(plan, name)
    if reason := halt.disabled(os.environ):
        raise Refused(reason, code="runs-disabled")
    if reason := halt.halted(git, reachable_origin(git, show_note)):
        raise Refused(reason, code="runs-halted")
    after_jobs.check_checkout(git, record)
    due = []
    for job in jobs:
        if reason := after.why_skipped(plan, job, record):
            show_note(f"the job `{job.name}` is skipped: {reason}")
        else:
            due.append((job, after_jobs.environment(git, plan, job, result, os.environ)))
    failed = False
    for job, variables in due:
        code = after_jobs.run(git, job, variables)
        failed |= code != 0
        ending = {0: "succeeded", None: "ran out of time"}.get(code, f"failed with exit code {code}")
        say(f"The job `{job.name}` {ending}.", err=True)
    sys.exit(1 if failed else 0)


def _chosen(plan: Plan, name: str | None) -> list[AfterJob]:
    names = [job.name for job in plan.after]
    if not names:
        raise BadInput(f"{plan.strategy} has no `after` job", code="after-job-unknown")
    if name is not None and name not in names:
        raise BadInput(
            f"{plan.strategy} has no job {quoted(name)}; {suggest(name, names)}", code="after-job-unknown"
        )
    return [job for job in plan.after if name in (None, job.name)]
