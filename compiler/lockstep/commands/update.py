"""`lockstep update`."""

from pathlib import Path

import click

from lockstep import build
from lockstep.commands.common.output import json_option, say, say_json
from lockstep.commands.compile import downgrade_option, outcome, show_diagnostics, show_edits, spec_errors
from lockstep.diagnostics import listed, quoted
from lockstep.diagnostics.excerpts import spaced_line
from lockstep.files import Folder, find_root
from lockstep.local import generated
from lockstep.spec.remote import LOCK, read_pins
from lockstep.versions import refuse_downgrade
from lockstep_runtime.errors import BadInput


@click.command("update")
@click.argument("sources", nargs=-1, metavar="[SOURCE]...")
@downgrade_option
@json_option
def command(sources: tuple[str, ...], allow_downgrade: bool, as_json: bool) -> None:
    """Move the pins of remote policies and strategies, and compile.

    With a SOURCE, such as `acme/standards`, only pins whose URL@ref holds that text move.
    """
    files = Folder(find_root(Path.cwd()))
    with spec_errors(as_json, writes=True):
        if not allow_downgrade:
            refuse_downgrade(files)
        resolution = build.resolve(files, update=lambda pin: any(part in pin for part in sources or ("",)))
        edits = generated.edits(files, build.files_of(resolution))
    for part in sources:
        if not any(part in pin for pin in resolution.pins):
            raise BadInput(
                f"no pin matches {quoted(part)}; the spec has {listed(resolution.pins)}", code="unknown-pin"
            )
    before = {source: pin.commit for source, pin in read_pins(files.read(LOCK)).items()}
    generated.apply(files.root, edits)
    moves = [(source, before.get(source), pin.commit) for source, pin in sorted(resolution.pins.items())]
    if as_json:
        pins = [{"source": source, "from": old, "to": new} for source, old, new in moves]
        say_json({"ok": True, "pins": pins, **outcome(resolution, edits)})
        return
    show_diagnostics(resolution.diagnostics)
    for source, old, new in moves:
        if old == new:
            move = "stays at"
        elif old:
            move = f"{old[:12]} →"
        else:
            move = "pinned at"
        say(spaced_line(f"{source}: {move} {new[:12]}"))
    if not moves:
        say("The spec names no remote policy or strategy.")
    show_edits(edits)
    if edits:
        say("`lockstep diff` says what this changes.")
