"""The command line: the list of commands, and the one place that turns an error into a message.

`--help` and completion must answer at once, so other modules are imported only where they are used.
"""

import atexit
import gc
import importlib
import io
import signal
import sys
from pathlib import Path
from typing import TYPE_CHECKING

import click

from lockstep_runtime import __version__
from lockstep_runtime.errors import LockstepError

if TYPE_CHECKING:
    from click.shell_completion import CompletionItem

# Garbage collection during imports and at exit would otherwise take a fifth of a compile's time.
gc.set_threshold(200_000)
atexit.register(gc.freeze)

# Listed here so that `--help` and completion import none of them.
COMMANDS = {
    "init": "Write a first spec for this repository.",
    "add": "Put a strategy from the gallery into the spec.",
    "compile": "Write the plans and workflows, or check them for drift.",
    "doctor": "Check the set-up for problems that would waste a paid run.",
    "explain": "Say what an error code means, and what to do.",
    "demo": "Watch the whole loop offline, with a scripted model.",
    "backtest": "Replay your own past fixes under today's spec.",
    "ls": "Show each strategy's resolved rules and where they came from.",
    "diff": "Show how an edit changes limits and permissions.",
    "update": "Update the pinned remote policies and strategies.",
    "remove": "Take lockstep out of this repository, and say what is left.",
    "run": "Run a strategy on this machine.",
    "resume": "Answer a parked run and continue it.",
    "after": "Try a run's `after` jobs on this machine.",
    "halt": "Stop every run, or let them start again.",
    "history": "List the ledger's records, or explain one.",
    "memory": "List the notes that runs have kept, or remove one.",
    "recover": "Print the change in a hand-off that never reached the ledger.",
    "report": "Summarize results, spending and proposals.",
    "inspect": "Show what a shared strategy could do.",
    "test": "Replay a strategy's cases offline.",
    "org": "Audit and regenerate many repositories.",
    "schema": "Print the JSON Schema of specs, strategies or policies.",
    "completion": "Print the script that completes commands in a shell.",
}

# These run the project's commands or open things on the forge. `run`, `resume` and `backtest` do so too,
# and handle signals themselves.
_CLEAN_UP_WHEN_STOPPED = ("doctor", "demo", "test")


class _Commands(click.Group):
    """A click group that imports a command's module only when the command is used."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        command: click.Command = importlib.import_module(f"lockstep.commands.{cmd_name}").command
        return command

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        if args[0] not in COMMANDS and not ctx.resilient_parsing:
            from lockstep.diagnostics import quoted, suggest

            ctx.fail(f"there is no command {quoted(args[0])}; {suggest(args[0], COMMANDS)}")
        return super().resolve_command(ctx, args)

    def shell_complete(self, ctx: click.Context, incomplete: str) -> "list[CompletionItem]":
        from click.shell_completion import CompletionItem

        names = [
            CompletionItem(name, help=COMMANDS[name]) for name in COMMANDS if name.startswith(incomplete)
        ]
        return names + click.Command.shell_complete(self, ctx, incomplete)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl(list(COMMANDS.items()))

    def invoke(self, ctx: click.Context) -> object:
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise  # click ends quietly, as `| head` expects
        except (LockstepError, OSError) as error:
            from lockstep.commands.common.output import show_error

            show_error(error)
            sys.exit(error.exit_code if isinstance(error, LockstepError) else 2)


def _stop_as_on_ctrl_c(context: click.Context) -> None:
    """Treat SIGTERM and SIGHUP like Ctrl-C until the command ends, so that it can clean up."""
    from lockstep_runtime.job.signals import interrupt_once

    # `nohup` asks for a closed terminal to be ignored.
    stop_signals = [
        each for each in (signal.SIGTERM, signal.SIGHUP) if signal.getsignal(each) != signal.SIG_IGN
    ]
    context.with_resource(interrupt_once("the command was told to stop", *stop_signals))


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="lockstep", message="%(prog)s %(version)s")
def main() -> None:
    """Run coding agents in CI, under ceilings that an organisation sets."""
    from lockstep.local.journal_folder import has_journals
    from lockstep_runtime.temporary import remove_abandoned_folders

    # A terminal in a legacy encoding lacks characters such as our arrows, or those of a ticket.
    if isinstance(sys.stdout, io.TextIOWrapper) and not sys.stdout.encoding.lower().startswith("utf"):
        sys.stdout.reconfigure(errors="replace")

    context = click.get_current_context()
    if context.invoked_subcommand in _CLEAN_UP_WHEN_STOPPED:
        _stop_as_on_ctrl_c(context)
    remove_abandoned_folders()

    # `recover` is given a journal's path, which recording would delete.
    if context.invoked_subcommand != "recover" and has_journals(Path.cwd()):
        from lockstep.commands.common.running import show_note
        from lockstep.local.orphans import record_all
        from lockstep_runtime.git.repository import Git

        for note in record_all(Git.around(Path.cwd())):
            show_note(note)
