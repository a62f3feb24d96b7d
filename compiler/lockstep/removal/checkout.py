"""Take lockstep out of a checkout on this machine."""

from collections.abc import Iterator, Mapping
from pathlib import Path

from lockstep.files import Folder
from lockstep.removal import leftovers
from lockstep.removal.deletions import Deletions, delete_from_folder
from lockstep.removal.installation import Installation, last_installation
from lockstep.removal.leftovers import Found, Leftover
from lockstep_runtime.errors import BadInput
from lockstep_runtime.forge.connect import from_checkout
from lockstep_runtime.git.repository import Git
from lockstep_runtime.ledger.store import origin_of


def remove_from_checkout(
    root: Path, git: Git | None, env: Mapping[str, str] | None, *, dry_run: bool
) -> tuple[Deletions, list[Leftover]]:
    """Delete lockstep's files under `root`, and return them with what is left behind.

    `env` holds the forge's token. If it is None, the forge is not asked.
    """
    files = Folder(root)
    installation = last_installation(files, git)
    # The forge is asked first, so that an interruption during a slow reply has deleted nothing.
    found = [*leftovers.in_clone(git, installation), *_on_origin(git, installation, env)] if git else []
    deletions = delete_from_folder(root, git, dry_run=dry_run)
    found += leftovers.in_files(files, installation, {edit.path for edit in deletions.edits})
    return deletions, leftovers.grouped(found)


def _on_origin(git: Git, installation: Installation, env: Mapping[str, str] | None) -> Iterator[Found]:
    if installation.forge is None or origin_of(git) is None:
        return
    if env is None:
        yield "unchecked", "the forge"
        return
    try:
        forge, remote = from_checkout(git, installation.forge, env)
    except BadInput as error:
        yield "unchecked", f"the forge ({error})"
        return
    forge.api.patience = 0  # The user is waiting, so nothing is retried.
    yield from leftovers.on_forge(forge, git, remote, installation)
