"""The list of commands and flags, from the same text as `--help`."""

import inspect
from collections.abc import Iterator

import click

from lockstep.cli import main
from manual import markup

MARKER = "<!-- The rest of this page is generated from each command's help by `make reference`. -->"

# The page that says more about a command.
FURTHER_READING = {
    "init": "[How `init` drafts a spec](init.md)",
    "add": "[Everyday jobs](everyday.md)",
    "compile": "[What `compile` writes](spec.md#what-compile-writes)",
    "doctor": "[The doctor's checks](doctor.md)",
    "explain": "[Troubleshooting](troubleshooting.md)",
    "backtest": "[Backtests](backtest.md)",
    "ls": "[Policy](policy.md)",
    "diff": "[What counts as looser](organisations.md#lockstep-diff)",
    "update": "[Sources](policy.md#sources)",
    "run": "[Running on a laptop](runs.md#on-a-laptop)",
    "resume": "[Parked runs](outputs.md#parking)",
    "remove": "[Removing lockstep](removing.md)",
    "after": "[Answers and your own jobs](answer-and-after.md)",
    "halt": "[Stopping runs](ledger.md#stopping-runs)",
    "history": "[Reading the ledger](ledger.md#lockstep-history)",
    "memory": "[Memory](better-fixes.md#memory)",
    "recover": "[When a run cannot reach the ledger](runs.md#nothing-paid-for-is-lost)",
    "report": "[Reports](ledger.md#lockstep-report)",
    "inspect": "[Sharing a strategy](strategies.md#sharing)",
    "test": "[Cases](strategies.md#cases)",
    "org": "[Choosing repositories](organisations.md#choosing-repositories)",
    "org status": "[The states of a repository](organisations.md#org-status)",
    "org sync": "[Rolling out a policy](organisations.md#org-sync)",
    "org doctor": "[Checking every repository](organisations.md#org-doctor)",
    "org halt": "[Halting every repository](organisations.md#org-halt)",
    "org budget": "[Shared budgets](organisations.md#budgets)",
    "org report": "[Reports for an organisation](organisations.md#org-report-and-org-history)",
    "org history": "[Reports for an organisation](organisations.md#org-report-and-org-history)",
    "org run": "[Running a strategy everywhere](organisations.md#org-run)",
}


def all_commands(group: click.Group = main, prefix: str = "") -> Iterator[tuple[str, click.Command]]:
    """Yield each command with its full name, such as `org sync`, in the order of `--help`."""
    context = click.Context(group)
    for name in group.list_commands(context):
        command = group.get_command(context, name)
        if command is None or command.hidden:
            continue
        yield prefix + name, command
        if isinstance(command, click.Group):
            yield from all_commands(command, f"{prefix}{name} ")


def render(current_page: str) -> str:
    """Return the page with everything after MARKER written afresh."""
    commands = list(all_commands())
    overview = [
        (f"[`{name}`](#lockstep-{name.replace(' ', '-')})", _paragraphs(command)[0])
        for name, command in commands
    ]
    blocks = [current_page.partition(MARKER)[0], MARKER, "## All commands"]
    blocks.append(markup.table(("command", "what it does"), overview))
    for name, command in commands:
        blocks += _section(name, command)
    return markup.page(blocks)


def _paragraphs(command: click.Command) -> list[str]:
    paragraphs = inspect.cleandoc(command.help or "").split("\n\n")
    # click does not rewrap a paragraph that starts with a backspace character.
    return [
        f"```text{text[1:]}\n```" if text.startswith("\b") else markup.paragraph(text) for text in paragraphs
    ]


def _section(name: str, command: click.Command) -> Iterator[str]:
    context = click.Context(command)
    yield f"### `lockstep {name}`"
    yield f"```text\nlockstep {name} {' '.join(command.collect_usage_pieces(context))}\n```"
    yield from _paragraphs(command)
    options = (each for each in command.params if isinstance(each, click.Option))
    if rows := [_flag_row(option, context) for option in options if not option.hidden]:
        yield markup.table(("flag", "meaning"), rows)
    if name in FURTHER_READING:
        yield f"See also: {FURTHER_READING[name]}."


def _flag_row(option: click.Option, context: click.Context) -> tuple[str, str]:
    flag, _ = option.get_help_record(context) or ("", "")
    sentences = [option.help or ""]
    # click's own notes, such as `[x>=1]`, are too terse for the manual.
    extra = option.get_help_extra(context)
    if "default" in extra:
        sentences.append(f"The default is {extra['default']}.")
    if option.required:
        sentences.append("It is required.")
    return f"`{flag}`", " ".join(sentences)
