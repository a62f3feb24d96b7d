"""The hand-off as a file, on its way from one job to the other."""

from pathlib import Path

from lockstep_runtime import formats
from lockstep_runtime.handoff import FILE_NAME, HandOff


def save(folder: Path, handoff: HandOff) -> None:
    """A job that is killed part way leaves the last whole hand-off."""
    folder.mkdir(parents=True, exist_ok=True)
    draft = folder / f".{FILE_NAME}"
    draft.write_bytes(formats.encode(handoff))
    draft.replace(folder / FILE_NAME)


def load(folder: Path, limit: int) -> bytes | None:
    """None if nothing came. Anything but a plain file is empty, and a file is cut just past `limit`."""
    path = folder / FILE_NAME
    if folder.is_symlink() or path.is_symlink():
        return b""
    if not path.is_file():
        return b"" if path.exists() else None
    with path.open("rb") as file:
        return file.read(limit + 1)
