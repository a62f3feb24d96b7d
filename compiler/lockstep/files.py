"""Reading a repository, wherever it is: a folder, a git revision, or memory."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

from lockstep.diagnostics import Fault

if TYPE_CHECKING:
    from lockstep_runtime.git.repository import Git

SPEC = "lockstep.yml"
MAX_FILE_MB = 16


class Files(Protocol):
    """Read-only access to a repository's files. Paths are normalised, use `/` and start at its root."""

    @property
    def root(self) -> Path | None:
        """The repository's folder on this machine, or None if files outside it may not be read."""

    def read(self, path: str) -> bytes | None:
        """Return a file's content, or None if it is absent. Only a local folder can read outside its root."""

    def under(self, folder: str) -> list[str]:
        """Return the sorted paths of all files in `folder`, at any depth."""


def is_outside(path: str) -> bool:
    """Return whether a normalised path points outside the repository."""
    return path == ".." or path.startswith(("../", "/"))


def with_lf(content: bytes) -> bytes:
    """Convert CRLF line endings to LF, as git stores them. Binary content is returned unchanged."""
    return content if b"\0" in content else content.replace(b"\r\n", b"\n")


def symlink_fault(path: str) -> Fault:
    return Fault(
        f"{path} is a symlink, and lockstep follows none",
        "use a real file or folder",
        code="symlink-not-followed",
    )


def _check_size(path: str, size: int) -> None:
    if size > MAX_FILE_MB << 20:
        raise Fault(
            f"{path} is larger than {MAX_FILE_MB} MB",
            "check that this is the file you mean",
            code="file-too-large",
        )


@dataclass(frozen=True)
class Folder:
    """The files of a folder on this machine. Symlinks inside the repository are refused."""

    root: Path

    def read(self, path: str) -> bytes | None:
        file = self.root / path
        if is_outside(path):
            real = Path(os.path.realpath(file))
            root = self.root.resolve()
            if real.is_relative_to(root):
                inside = real.relative_to(root).as_posix()
                raise Fault(
                    f"{path} leads back into this repository", f"write `./{inside}`", code="invalid-reference"
                )
        elif link := self._symlink_in(path):
            raise symlink_fault(link)
        try:
            if not file.is_file():
                return None
            _check_size(path, file.stat().st_size)
            return file.read_bytes()
        except OSError as error:
            raise Fault(
                f"{path} cannot be read: {error.strerror}", "check its name and owner", code="file-unreadable"
            ) from error

    def under(self, folder: str) -> list[str]:
        if not is_outside(folder) and self._symlink_in(folder):
            return []
        top = str(self.root / folder)
        return sorted(
            f"{folder}{parent[len(top) :].replace(os.sep, '/')}/{name}".removeprefix("./")
            for parent, _, names in os.walk(top)
            for name in names
        )

    def _symlink_in(self, path: str) -> str | None:
        while path:
            if os.path.islink(f"{self.root}/{path}"):  # noqa: PTH114 (Path's raises on an overlong name)
                return path
            path = path.rpartition("/")[0]
        return None


class ReadOnce:
    """A view of `files` that reads each file and lists each folder only once.

    A file that equals `shared` is kept as that object, because holding a second large copy is slow.
    """

    def __init__(self, files: Files, shared: bytes) -> None:
        self._shared = shared
        self.root = files.root
        self._files = files
        self._contents: dict[str, bytes | None] = {}
        self._listings: dict[str, list[str]] = {}

    def read(self, path: str) -> bytes | None:
        if path not in self._contents:
            content = self._files.read(path)
            self._contents[path] = self._shared if content == self._shared else content
        return self._contents[path]

    def under(self, folder: str) -> list[str]:
        if folder not in self._listings:
            self._listings[folder] = self._files.under(folder)
        return list(self._listings[folder])


class Revision:
    """One commit of a git repository. Nothing is checked out, and each file is read once."""

    root = None

    def __init__(self, git: "Git", revision: str) -> None:
        commit = git.resolve(f"{revision}^{{commit}}")
        if commit is None:
            raise Fault(
                f"this repository has no revision `{revision}`",
                "check the name, or fetch it first",
                code="unknown-revision",
            )
        self.commit = commit
        self._git = git
        self._entries = {
            path: file for path, file in git.files(commit, sizes=True).items() if file.size is not None
        }
        self._contents: dict[str, bytes] = {}

    def read(self, path: str) -> bytes | None:
        if path in self._entries and path not in self._contents:
            mode, blob, size = self._entries[path]
            if mode == "120000":
                raise symlink_fault(path)
            _check_size(path, size or 0)
            self._contents[path] = self._git.run("cat-file", "blob", blob)
        return self._contents.get(path)

    def under(self, folder: str) -> list[str]:
        return within(self._entries, folder)


@dataclass(frozen=True)
class Memory:
    """A repository's files, held in a mapping from path to content."""

    contents: Mapping[str, bytes]
    root = None

    def read(self, path: str) -> bytes | None:
        return self.contents.get(path)

    def under(self, folder: str) -> list[str]:
        return within(self.contents, folder)


@dataclass(frozen=True)
class RepositoryOnlyFiles:
    """A view of `files` that hides every path outside the repository, as on the forge."""

    files: Files
    root = None

    def read(self, path: str) -> bytes | None:
        return None if is_outside(path) else self.files.read(path)

    def under(self, folder: str) -> list[str]:
        return [] if is_outside(folder) else self.files.under(folder)


def exists(files: Files, path: str) -> bool:
    """Return whether there is a file at `path`, even a symlink or a file that cannot be read."""
    try:
        return files.read(path) is not None
    except Fault:
        return True


def within(paths: Iterable[str], folder: str) -> list[str]:
    """Return the sorted paths that are inside `folder`."""
    return sorted(path for path in paths if folder == "." or path.startswith(f"{folder}/"))


def find_root(start: Path) -> Path:
    """Return the nearest folder at or above `start` that has a spec or a `.git`, or else `start`."""
    folders = (start.absolute(), *start.absolute().parents)
    return next((f for f in folders if (f / SPEC).exists() or (f / ".git").exists()), folders[0])
