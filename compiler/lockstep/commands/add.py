"""`lockstep add`."""

from pathlib import Path

import click

from lockstep.commands.common.output import json_option, say, say_json
from lockstep.commands.compile import show_diagnostics, spec_errors
from lockstep.files import SPEC, find_root
from lockstep.local import gallery


@click.command("add")
@click.argument("name", required=False, shell_complete=lambda ctx, param, start: gallery.names(start))
@json_option
def command(name: str | None, as_json: bool) -> None:
    """Put the gallery's strategy NAME, or a built-in, into lockstep.yml. With no NAME, list them."""
    if name is None:
        listed = {each: gallery.description(each) for each in gallery.names()}
        if as_json:
            say_json(listed)
        else:
            say("\n".join(f"{each:<17}{about}" for each, about in listed.items()))
        return
    with spec_errors(as_json):
        entry, resolution = gallery.add(find_root(Path.cwd()), name)
    if as_json:
        say_json({"ok": True, "path": SPEC, "strategy": name, "entry": entry})
    else:
        show_diagnostics(resolution.diagnostics)
        say(f"{entry}\nAdded {name} to {SPEC}. Make it your own, and run `lockstep compile`.")
