"""`lockstep demo`."""

import contextlib
import json
import re
import shlex
import shutil
import sys
import textwrap
from collections.abc import Callable
from pathlib import Path

import click
from msgspec.structs import replace

from lockstep import build
from lockstep.bundled import DATA
from lockstep.commands.common.output import json_option, say, say_json
from lockstep.commands.common.running import show_note, show_progress
from lockstep.files import Folder
from lockstep.local import generated
from lockstep.local.run import RunOptions, local_job, read_ticket
from lockstep.reporting.explain import explain
from lockstep.scripted.replay import commit_all, missing_sandbox, replay
from lockstep_runtime.errors import BadInput, with_code
from lockstep_runtime.forge.local import LocalForge
from lockstep_runtime.git.repository import Git
from lockstep_runtime.record import Record
from lockstep_runtime.temporary import temporary_folder

DEMO = DATA / "specs" / "demo"
WIDTH = 78  # and an indent of two
SCRIPTED = (
    "The model is scripted: no key is used, nothing leaves this machine, and the costs are simulated. "
    "The compiler, the tools, the proof and the ledger are the real ones."
)
NO_SANDBOX = (
    "No sandbox works on this machine. The script is lockstep's own, so the demo goes on without one. "
    "A real run would be blocked; `lockstep doctor` says why."
)

Section = Callable[[str, str], None]


@click.command("demo")
@click.option(
    "--keep",
    type=click.Path(file_okay=False, path_type=Path),
    metavar="DIR",
    help="Work in this new folder and leave it there, to look around in afterwards.",
)
@json_option
def command(keep: Path | None, as_json: bool) -> None:
    """Take a bug to a proven proposal, offline and with no key.

    The model's turns are scripted. The compiler, sandbox, proof, write job and ledger are the real ones.
    """

    def section(title: str, body: str) -> None:
        text = textwrap.indent(body.rstrip(), "  ")
        say(f"\n{click.style(title, bold=True)}\n{text}", err=as_json)

    if keep and keep.exists() and any(keep.iterdir()):
        raise BadInput(f"{keep} is not empty; name a new folder", code="folder-not-empty")
    no_sandbox = missing_sandbox() is not None
    section("From a bug to a proven proposal", _wrapped(f"{SCRIPTED}\n\n{NO_SANDBOX if no_sandbox else ''}"))
    with contextlib.ExitStack() as cleanup:
        folder = keep or cleanup.enter_context(temporary_folder("demo"))
        shutil.copytree(DEMO, folder, ignore=shutil.ignore_patterns("__pycache__"), dirs_exist_ok=True)
        record = _fix(_compile(folder.absolute(), section), section, no_sandbox)
    # Omit what the proposal has just shown. That also omits commands for a repository that may be gone.
    rest = replace(record, summary="", branch=None, kept_change=False, findings=())
    section("6. The record, in the ledger", explain(rest))
    if as_json:
        say_json(record)
    else:
        section("Next", _next_steps(keep))
    sys.exit(record.status != "succeeded")


def _compile(folder: Path, section: Section) -> Git:
    files = Folder(folder / "shop")
    section(
        "1. An organisation's policy: standards/policy.yml", (folder / "standards/policy.yml").read_text()
    )
    section("2. A team's spec: shop/lockstep.yml", (files.root / "lockstep.yml").read_text())
    resolution = build.resolve(files)
    edits = generated.edits(files, build.files_of(resolution))
    generated.apply(files.root, edits)
    lines = [f"{with_code(found.severity, found.code)}: {found.cause}" for found in resolution.diagnostics]
    lines += (f"created {edit.path}" for edit in edits)
    section("3. lockstep compile", _wrapped("\n".join(lines)))
    return commit_all(files.root, "Open the shop")


def _fix(git: Git, section: Section, no_sandbox: bool) -> Record:
    ticket = read_ticket(DEMO / "bug.md")
    section(f"4. A run on the ticket: {ticket.title}", _wrapped(ticket.body))
    say(err=True)
    job = local_job(git, build.plan_for(git.path, "fix"), RunOptions(ticket), show_note)
    record = replay(job, json.loads((DEMO / "turns.json").read_bytes()), show_progress, no_sandbox)
    if isinstance(job.forge, LocalForge) and record.branch:
        (pull,) = job.forge.pulls
        text = _wrapped(pull.body.partition("<sub>")[0])
        diff = git.text("diff-tree", "-p", "--unified=1", record.head, record.branch)
        section("5. The pull request that it would open", f"# {pull.title}\n\n{text}\n{_brief(diff)}")
    return record


def _wrapped(text: str) -> str:
    return "\n".join(textwrap.fill(line, WIDTH, break_on_hyphens=False) for line in text.splitlines())


def _brief(diff: str) -> str:
    """Colour a diff, and shorten each file's header to its name."""
    named = re.sub(r"^diff .*\n.*\n.*\n\+\+\+ b/(.*)\n@@.*", r"\1", diff, flags=re.MULTILINE)
    colours = {"+": "green", "-": "red"}
    return "\n".join(click.style(line, fg=colours.get(line[:1])) for line in named.splitlines())


def _next_steps(keep: Path | None) -> str:
    if keep:
        return f"cd {shlex.quote(str(keep / 'shop'))}\nlockstep history --patch fix"
    return _wrapped(
        "The demo's repository is deleted. docs/tutorial/first-run.md is a ten-minute tour that keeps one. "
        "README.md shows how to install lockstep and use it in your own."
    )
