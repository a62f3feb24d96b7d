"""`lockstep run`."""

import sys
from functools import partial
from pathlib import Path

import click

from lockstep.build import plan_for
from lockstep.commands.common.output import input_option, json_option
from lockstep.commands.common.running import (
    finish,
    finish_several,
    no_sandbox_option,
    show_note,
    show_progress,
)
from lockstep.commands.completion import strategy_names
from lockstep.local.run import RunOptions, Transcript, local_job, read_ticket, run_job
from lockstep.local.sweep import sweep
from lockstep.scripted import case_recorder
from lockstep_runtime.errors import BadInput
from lockstep_runtime.git.repository import Git
from lockstep_runtime.outputs import merging_output
from lockstep_runtime.text.decoding import decode_text
from lockstep_runtime.triggers import enabled_triggers
from lockstep_runtime.triggers.manual import input_problems


@click.command("run")
@click.argument("name", shell_complete=strategy_names)
@click.option(
    "--ticket-file",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="Read the ticket from this Markdown file, whose first line is the title.",
)
@click.option(
    "--ticket",
    "number",
    type=click.IntRange(1),
    metavar="N",
    help="Work on this issue or pull request of origin's forge.",
)
@click.option("--publish", is_flag=True, help="Send the result and the record to the forge.")
@click.option(
    "--record",
    "case_file",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Save the run in this new file, as a case that `lockstep test` replays.",
)
@click.option("--comment", metavar="TEXT", help="Simulate a comment that gives this command.")
@click.option(
    "--ci-log",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="Simulate a CI failure on HEAD, with this file as its log.",
)
@click.option("--tag", metavar="NAME", help="Simulate a push of this tag.")
@click.option("--since", metavar="REV", help="Simulate a push of the commits after this one.")
@click.option(
    "--interactive", is_flag=True, help="Watch each step, answer and interject, and review the diff."
)
@input_option
@no_sandbox_option
@json_option
def command(
    name: str,
    ticket_file: Path | None,
    number: int | None,
    publish: bool,
    case_file: Path | None,
    comment: str | None,
    ci_log: Path | None,
    tag: str | None,
    since: str | None,
    interactive: bool,
    inputs: dict[str, str],
    no_sandbox: bool,
    as_json: bool,
) -> None:
    """Run the strategy NAME on this machine, on HEAD, and print its record.

    A proposal becomes a local branch. Your working tree and your environment are left as they are.
    A strategy with `each` that is given no ticket runs on each matching ticket, and --json prints a list.
    """
    if ticket_file and number:
        raise click.UsageError("give --ticket-file or --ticket, not both")
    if interactive and not (sys.stdin.isatty() and sys.stderr.isatty()):
        raise click.UsageError("--interactive needs a terminal")
    git = Git.around(Path.cwd())
    plan = plan_for(git.path, name)
    if case_file and (interactive or plan.candidate_stage):
        raise click.UsageError(
            "a case holds one model's turns, so --record takes no --interactive or `candidates`"
        )
    ticket = read_ticket(ticket_file) if ticket_file else number
    is_sweep = plan.on.each is not None and ticket is None and not comment
    if is_sweep and (interactive or case_file):
        raise click.UsageError(f"{name} has `each`, so --interactive and --record need --ticket N")
    if (
        ticket is None
        and not comment
        and all(trigger.needs_ticket for trigger, _ in enabled_triggers(plan.on))
    ):
        raise click.UsageError(f"{name} works on a ticket: give --ticket-file FILE or --ticket N")
    if plan.on.command and not comment and len(enabled_triggers(plan.on)) == 1:
        raise click.UsageError(f'{name} answers a comment: give --comment "{plan.on.command} …"')
    if merging_output(plan) and not number:
        raise click.UsageError(f"{name} works on a pull request: give --ticket N")
    if merging_output(plan) and case_file:
        raise click.UsageError("--record cannot save the two branches of a merge; write the case by hand")
    if problems := input_problems(plan, inputs):
        raise click.UsageError(f"{'; '.join(problems)}. Give each as --input NAME=VALUE")
    log = decode_text(ci_log.read_bytes()) if ci_log else None
    options = RunOptions(ticket, publish, comment=comment, ci_log=log, tag=tag, since=since, inputs=inputs)
    if is_sweep:
        run = partial(run_job, show=show_progress, no_sandbox=no_sandbox)
        finish_several(sweep(git, plan, options, run, show_note), as_json)
        return
    job = local_job(git, plan, options, show_note)
    if interactive:
        # prompt-toolkit takes a noticeable time to import, and only this mode needs it.
        from lockstep.commands.common.terminal import open_terminal

        with open_terminal(job.plan.limits) as terminal:
            record = run_job(job, terminal.show, no_sandbox, person=terminal)
        finish(job, record, as_json)
        return
    if case_file is None:
        finish(job, run_job(job, show_progress, no_sandbox), as_json)
        return

    transcript = Transcript()
    start = case_recorder.begin(job, case_file)
    record = run_job(job, show_progress, no_sandbox, transcript)
    try:
        case_recorder.save(case_file, start, job, record, transcript)
        show_note(f"recorded; `lockstep test {case_file}` replays it")
    except (BadInput, OSError) as error:  # the run is paid for, so its record is printed all the same
        show_note(f"no case was recorded: {error}")
    finish(job, record, as_json)
