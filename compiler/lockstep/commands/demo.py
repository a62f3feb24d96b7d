import contextlib
import json
import shutil
import sys
import tempfile
import textwrap
from collections.abc import Callable
from pathlib import Path

import click

from lockstep import build, generated
from lockstep.bundled import DATA
from lockstep.files import Folder
from lockstep.laptop import Request, local_job, read_ticket
from lockstep.output import json_option, say, say_json
from lockstep.reporting.explain import explain
from lockstep.run_output import show_note, show_progress
from lockstep.scripted.replay import commit_all, missing_sandbox, replay
from lockstep_runtime.errors import BadInput
from lockstep_runtime.forge.local import LocalForge
from lockstep_runtime.git import Git
from lockstep_runtime.record import Record

DEMO = DATA / "specs" / "demo"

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
        say(f"\n{click.style(title, bold=True)}\n{text}".rstrip(), err=as_json)

    if keep and keep.exists() and any(keep.iterdir()):
        raise BadInput(f"{keep} is not empty; name a new folder")
    with contextlib.ExitStack() as cleanup:
        folder = keep or Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix="lockstep-demo-")))
        shutil.copytree(DEMO, folder, ignore=shutil.ignore_patterns("__pycache__"), dirs_exist_ok=True)
        record = _fix(_compile(folder.absolute(), section), section)
    if as_json:
        say_json(record)
    else:
        section("6. The record, as the ledger holds it", explain(record))
        where = f"It is in {keep / 'shop'}." if keep else "That repository is gone; `--keep DIR` keeps one."
        say(f"\n{where} In one of your own, start with `lockstep init`.")
    sys.exit(record.status != "succeeded")


def _compile(folder: Path, section: Section) -> Git:
    files = Folder(folder / "shop")
    section("1. The organisation's policy", (folder / "standards/policy.yml").read_text())
    section("2. A team's spec", (files.root / "lockstep.yml").read_text())
    resolution = build.resolve(files)
    edits = generated.edits(files, build.files_of(resolution))
    generated.apply(files.root, edits)
    lines = [f"{found.severity}: {found.cause}" for found in resolution.diagnostics]
    section("3. lockstep compile", "\n".join([*lines, *(f"created {edit.path}" for edit in edits)]))
    return commit_all(files.root, "Open the shop")


def _fix(git: Git, section: Section) -> Record:
    ticket = read_ticket(DEMO / "bug.md")
    section(f"4. A bug is labelled: {ticket.title}", "The model is scripted. All that it calls is real.")
    bare = missing_sandbox() is not None
    if bare:
        show_note("no sandbox works here; the script is ours, so the demo goes on without one")
    job = local_job(git, build.plan_for(git.path, "fix"), Request(ticket), show_note)
    record = replay(job, json.loads((DEMO / "turns.json").read_bytes()), show_progress, bare)
    if isinstance(job.forge, LocalForge) and record.branch:
        (pull,) = job.forge.pulls
        diff = git.text("diff-tree", "-p", record.head, record.branch)
        section(f"5. The proposal: {pull.title}", f"{pull.body}\n\n{diff}")
    return record
