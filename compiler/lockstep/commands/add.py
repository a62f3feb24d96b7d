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
    with spec_errors(as_json, writes=True):
        added = gallery.add(find_root(Path.cwd()), name)
    if as_json:
        about = {"entry": added.entry, "files": added.files, "secrets": added.secrets}
        say_json({"ok": True, "path": SPEC, "strategy": name, **about})
        return
    show_diagnostics(added.diagnostics)
    say(f"{added.entry}\nAdded {name} to {SPEC}. Make it your own, and run `lockstep compile`.")
    for path in added.files:
        say(f"Wrote {path}, which it runs. Commit that too.")
    for secret in added.secrets:
        say(f"It needs the Actions secret {secret}.")
