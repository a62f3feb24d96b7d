"""`lockstep halt`: the kill switch."""

import os
import sys
from pathlib import Path

import click

from lockstep.commands.common.ledger_options import warn
from lockstep.commands.common.output import json_option, say, say_json, show_error
from lockstep_runtime.git.repository import Git
from lockstep_runtime.ledger.halt import HaltError, clear_halt, disabled, halted, set_halt
from lockstep_runtime.ledger.store import origin_of
from lockstep_runtime.text.log import sanitize_line


@click.command("halt")
@click.option("--clear", is_flag=True, help="Let runs start again.")
@click.option("--status", is_flag=True, help="Only say whether runs are halted.")
@click.option(
    "--reason", metavar="TEXT", help="The reason for the halt. Halted runs record it, and it may be public."
)
@click.option("--local", is_flag=True, help="Act on this clone only, and leave origin as it is.")
@json_option
def command(clear: bool, status: bool, reason: str | None, local: bool, as_json: bool) -> None:
    """Stop every run by its next turn, here and on origin, and let no new one start."""
    if clear + status + (reason is not None) > 1:
        raise click.UsageError("give only one of --clear, --status and --reason")
    git = Git.around(Path.cwd())
    origin = None if local else origin_of(git)
    if status:
        why = halted(git, origin) or disabled(os.environ)
        if as_json:
            say_json({"halted": why is not None, "reason": why})
        else:
            say(f"Halted: {why}." if why else "Not halted.")
        return

    done = []
    failure = None
    for name, remote in [("local", None), *([("origin", origin)] if origin else [])]:
        try:
            if clear:
                clear_halt(git, remote)
            else:
                set_halt(git, remote, reason or "")
            done.append(name)
        except HaltError as error:
            state = "may still be halted" if clear else "is NOT known to be halted, and its runs may go on"
            failure = HaltError(f"origin {state}: {sanitize_line(str(error))}", code=error.code)

    if "origin" in done:
        where = "this clone and origin"
    else:
        where = "this clone only" if origin or local else "this clone"
    if as_json:
        say_json({"halted": not clear, "where": done, "error": failure and str(failure)})
    elif clear:
        say(f"Cleared the halt on {where}.")
    else:
        say(f"Halted {where}. Runs stop by their next turn; `lockstep halt --clear` lets them start again.")
    if clear and (why := disabled(os.environ)):
        warn([f"{why}, which this does not clear"])
    if failure:
        show_error(failure)
        sys.exit(1)
