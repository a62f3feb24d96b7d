"""`lockstep init`."""

from pathlib import Path

import click

from lockstep.commands.common.output import json_option, say, say_json
from lockstep.files import SPEC
from lockstep.init.detect import draft
from lockstep.spec import text_types
from lockstep_runtime.errors import BadInput
from lockstep_runtime.forge.registry import FORGES
from lockstep_runtime.git.repository import Git

NEXT_STEPS = (
    "Check `setup` and `test` on your own past fixes, with no key: lockstep backtest",
    "Write the workflow: lockstep compile",
    "Commit and push, and add the repository secret ANTHROPIC_API_KEY.",
    "Check the set-up, and create the label: lockstep doctor --fix",
    "Try the whole path on the forge, at no cost: lockstep doctor --smoke",
    "Put the label ai-generated on a bug report.",
)
BOT_STEP = (
    "Proposals need a bot's token here: store one with the scope write:repository as the secret "
    "LOCKSTEP_BOT_TOKEN, and add `identity: {token-secret: LOCKSTEP_BOT_TOKEN}` to the spec."
)


@click.command("init")
@click.option(
    "--forge",
    type=click.Choice(list(FORGES), case_sensitive=False),
    help="The forge to write workflows for. By default, it is guessed from origin's address.",
)
@click.option(
    "--test",
    metavar="COMMAND",
    help="The command that runs the tests. By default, it comes from your CI or toolchain.",
)
@json_option
def command(forge: str | None, test: str | None, as_json: bool) -> None:
    """Write lockstep.yml from what the repository holds.

    In a monorepo, run it in the project's folder. It never overwrites a spec.
    """
    git = Git.around(Path.cwd())
    for existing in (git.path / SPEC, git.path / "lockstep.yaml"):
        if existing.exists() or existing.is_symlink():
            raise BadInput(
                f"{existing.name} exists already; edit it, or delete it to start again", code="spec-exists"
            )
    found = draft(git, Path.cwd(), forge, test and text_types.COMMAND.clean(test.strip()))
    content = found.text.encode(errors="replace")
    with (git.path / SPEC).open("xb") as file:
        file.write(content)
    setting = FORGES[found.forge].allow_pull_requests_step
    steps = (*NEXT_STEPS[:3], setting, *NEXT_STEPS[3:]) if setting else (BOT_STEP, *NEXT_STEPS)
    if as_json:
        facts = {"forge": found.forge, "toolchain": found.toolchain, "notes": found.notes}
        say_json({"path": SPEC, **facts, "spec": found.text, "next": steps})
        return
    say(f"Wrote {SPEC} for {found.toolchain or 'your test command'}:\n")
    say("".join(f"  {line}\n" for line in found.text.splitlines() if not line.startswith("#")))
    for note in found.notes:
        say(f"{click.style('note', bold=True)}: {note}\n")
    say("Next:")
    for number, step in enumerate(steps, 1):
        say(f"  {number}. {step}")
