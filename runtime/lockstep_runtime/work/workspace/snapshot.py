"""What the model changed, told apart from what `setup` and test runs left in the same folder."""

import hashlib
import os
import stat
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from pathspec import GitIgnoreSpec

from lockstep_runtime.git import LINK, Git
from lockstep_runtime.handoff import File
from lockstep_runtime.plan import Limits
from lockstep_runtime.rules.paths import MAX_CONTENT_BYTES, matches
from lockstep_runtime.work.workspace import folders

# A folder that holds one of these says itself that it is a cache or an environment.
_GENERATED_MARKS = ("CACHEDIR.TAG", "pyvenv.cfg")
_MOST_BYTES = 2 * MAX_CONTENT_BYTES


class Entry(NamedTuple):
    mode: str
    blob: str


class Tracker:
    """Walks the folder itself, because `git add` obeys files in it and stops at FIFOs and nested clones."""

    def __init__(self, git: Git, root: Path, base_tree: str, limits: Limits) -> None:
        self._git, self._root, self._base_tree, self._limits = git, root, base_tree, limits
        files = git.files(base_tree, sizes=True)
        self.base = {path: Entry(file.mode, file.id) for path, file in files.items()}
        self._sizes = {path: file.size for path, file in files.items() if file.size is not None}
        self.folders = {str(folder) for path in self.base for folder in PurePosixPath(path).parents}
        self._ignores = self._read_ignores()
        self._hash = "sha1" if len(base_tree) == 40 else "sha256"
        self._known = {path: (_stamp((root / path).lstat()), self.base[path]) for path in self._sizes}
        self._trees: dict[frozenset[tuple[str, Entry | None]], str] = {frozenset(): base_tree}
        self.litter_globs: tuple[str, ...] = ()
        self._litter: set[str] = set()
        self._left_by_setup: dict[str, Entry | None] = {}
        self._written: set[str] = set()

    def wrote(self, path: str) -> None:
        self._written.add(path)
        self._known.pop(path, None)

    def note_setup(self) -> None:
        """The folder's present differences from the base are the work of `setup`."""
        self._written.clear()
        self._litter |= self._strangers()
        self._left_by_setup = self._differences()

    def note_litter(self) -> None:
        """The folder's present differences are the work of the base's own tests, which will do it again."""
        self._litter |= self._strangers()
        self._litter |= self._differences().keys()

    def snapshot(self) -> str:
        differences = self._differences()
        key = frozenset(differences.items())
        if key not in self._trees:
            self._trees[key] = self._git.tree_with(self._base_tree, tuple(self._files(differences)))
        return self._trees[key]

    def _files(self, differences: dict[str, Entry | None]) -> Iterator[File]:
        # Far past a limit, the change is cut off: it will be refused anyway, and need not fill our memory.
        room = _MOST_BYTES
        for path, entry in sorted(differences.items())[: 2 * self._limits.files + 1]:
            content = b"" if entry is None else self._content(path, entry.mode, room)
            room -= len(content)
            yield File(path, entry.mode if entry else None, content)

    def _differences(self) -> dict[str, Entry | None]:
        found: dict[str, Entry | None] = dict.fromkeys(self._sizes)
        for path, status in self._walk():
            found[path] = self._entry(path, status)
        return {
            path: entry
            for path, entry in found.items()
            if entry != self.base.get(path)
            and (path not in self._left_by_setup or entry != self._left_by_setup[path])
            and (path not in self._litter or path in self._written)
        }

    def _strangers(self) -> set[str]:
        """The outermost paths that the base does not have."""
        present = (folder for folder in self.folders if folders.is_direct(self._root / folder))
        return (
            {path for folder in present for path, _ in self._children(folder)} - self.folders - {*self.base}
        )

    def _walk(self) -> Iterator[tuple[str, os.stat_result]]:
        asked = {str(folder) for path in self._written for folder in PurePosixPath(path).parents}
        ahead = ["."]
        while ahead:
            for path, status in self._children(ahead.pop()):
                if path in self.base and path not in self._sizes:
                    continue  # a submodule
                if stat.S_ISDIR(status.st_mode):
                    if path in self.folders or not self._left_out(f"{path}/", path in asked):
                        ahead.append(path)
                elif path in self.base or not self._left_out(path, path in self._written):
                    yield path, status

    def _children(self, folder: str) -> list[tuple[str, os.stat_result]]:
        prefix = "" if folder == "." else f"{folder}/"
        try:
            folders.allow_owner(self._root / folder)
            with os.scandir(self._root / folder) as entries:
                named = (entry for entry in entries if entry.name.lower() != ".git")
                return [(prefix + entry.name, entry.stat(follow_symlinks=False)) for entry in named]
        except OSError:
            return []  # gone, or nested too deeply to be named

    def _left_out(self, path: str, written: bool) -> bool:
        """Whether a path that the base lacks stays out of the change. A folder's ends in a slash."""
        if matches(self.litter_globs, path):
            return True
        if path.endswith("/") and any(os.path.lexists(self._root / path / m) for m in _GENERATED_MARKS):
            return True
        return not written and (self._is_litter(path) or self._ignored(path))

    def _is_litter(self, path: str) -> bool:
        place = PurePosixPath(path)
        return any(str(each) in self._litter for each in (place, *place.parents))

    def _ignored(self, path: str) -> bool:
        for prefix, spec in self._ignores:
            if path.startswith(prefix) and (said := spec.check_file(path[len(prefix) :]).include) is not None:
                return said
        return False

    def _read_ignores(self) -> list[tuple[str, GitIgnoreSpec]]:
        """The base's rules, deepest first. A changed .gitignore cannot hide a file, or bring litter in."""
        paths = sorted((p for p in self._sizes if f"/{p}".endswith("/.gitignore")), key=len, reverse=True)
        texts = self._git.blobs(self.base[path].blob for path in paths)
        return [
            (path.removesuffix(".gitignore"), _ignore_spec((text or b"").decode("utf-8-sig", "replace")))
            for path, text in zip(paths, texts, strict=True)
        ]

    def _entry(self, path: str, status: os.stat_result) -> Entry | None:
        if path in self._known and self._known[path][0] == _stamp(status):
            return self._known[path][1]
        if stat.S_ISLNK(status.st_mode):
            mode = LINK
        elif stat.S_ISREG(status.st_mode):
            mode = "100755" if status.st_mode & stat.S_IXUSR else "100644"
        else:
            return None
        # A huge file is read to its end only if it could still be the base's.
        most = max(self._sizes.get(path, 0), _MOST_BYTES) + 1
        content = self._content(path, mode, most)
        entry = Entry(mode, hashlib.new(self._hash, b"blob %d\0" % len(content) + content).hexdigest())
        self._known[path] = (_stamp(status), entry)
        return entry

    def _content(self, path: str, mode: str, most: int) -> bytes:
        try:
            if mode == LINK:
                return os.readlink(os.fsencode(self._root / path))  # noqa: PTH115
            folders.allow_owner(self._root / path)
        except OSError:
            return b""
        if (file := folders.open_plain(self._root / path)) is None:
            return b""
        with file:
            return file.read(min(most, os.fstat(file.fileno()).st_size))


def _stamp(status: os.stat_result) -> tuple[int, ...]:
    """Any write moves the change time, which no command can set back."""
    return (status.st_mode, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)


def _ignore_spec(text: str) -> GitIgnoreSpec:
    """Git too passes over a line that it cannot read."""
    return GitIgnoreSpec.from_lines(filter(_is_pattern, text.splitlines()))


def _is_pattern(line: str) -> bool:
    try:
        GitIgnoreSpec.from_lines([line])
    except ValueError:
        return False
    return True
