"""`lockstep remove`: take lockstep out of a repository."""

import os
from pathlib import Path

import click

from lockstep.commands.common.output import json_option, say, say_json
from lockstep.files import find_root
from lockstep.removal import text
from lockstep.removal.checkout import remove_from_checkout
from lockstep.removal.deletions import SAVED_REF, Deletions
from lockstep_runtime.git.repository import Git
from lockstep_runtime.text.log import sanitize_line
from lockstep_runtime.text.truncate import join_names


@click.command("remove")
@click.option("--dry-run", is_flag=True, help="Say what would be deleted and left, and change nothing.")
@click.option("--local", is_flag=True, help="Do not ask the forge what is left there; use no network.")
@json_option
def command(dry_run: bool, local: bool, as_json: bool) -> None:
    """Delete the spec and the generated files, and say what is left.

    It commits nothing, and changes nothing on the forge.
    """
    root = find_root(Path.cwd())
    is_checkout = any((folder / ".git").exists() for folder in (root, *root.parents))
    git = Git.around(root) if is_checkout else None
    deletions, leftovers = remove_from_checkout(root, git, None if local else os.environ, dry_run=dry_run)
    if as_json:
        files = [{"path": edit.path, "action": edit.action} for edit in deletions.edits]
        say_json(
            {"ok": True, "dry_run": dry_run, "files": files, "saved": deletions.saved, "left": leftovers}
        )
        return
    _show_deletions(deletions, dry_run)
    if leftovers:
        say(f"\n{'It would leave' if dry_run else 'Left in place'}:\n{text.as_text(leftovers)}")
    if dry_run:
        say("\nThis was a dry run: nothing was changed.")
    elif deletions.edits:
        say(
            "\nCommit this. Until the commit is on the default branch, runs can still start, "
            "unless you have run `lockstep halt`."
        )


def _show_deletions(deletions: Deletions, dry_run: bool) -> None:
    for edit in deletions.edits:
        say(f"{'would remove' if dry_run else 'removed'} {sanitize_line(edit.path)}")
    if not deletions.edits:
        say("There is no file of lockstep's to remove here.")
    if deletions.saved:
        # The spec comes last, and is the file that a person is most likely to want back.
        names = [sanitize_line(path) for path in reversed(deletions.saved)]
        say(f"\nNot committed, so {'they would be ' if dry_run else ''}saved in git: {join_names(names)}.")
        say(f"To get a file back: git restore --source={SAVED_REF} -- :/{names[0]}")
