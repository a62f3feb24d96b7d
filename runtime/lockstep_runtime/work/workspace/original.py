"""Puts a folder back as it was, at the cost of what changed in it. No link is ever followed."""

import os
import shutil
import stat
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from lockstep_runtime.work.workspace import folders

# Mode, inode and change time. Any write moves a file's change time, which no command can set back.
# A folder's is left out, because its entries speak for themselves.
Stamp = tuple[int, int, int]


class Original:
    """Knows every entry of `root`, and holds a copy only of those that `lay_tracked` cannot bring back."""

    def __init__(self, root: Path, store: Path, lay_tracked: Callable[[list[str]], None]) -> None:
        self._root, self._lay_tracked = root, lay_tracked
        self._copies, self._aside = store / "kept", store / "aside"
        self._aside.mkdir(parents=True)
        self._entries: dict[str, dict[str, Stamp]] = {}  # by folder; the root is ""
        self._changed: set[str] | None = set()  # None: it has to be found out
        self.is_unwatched = True  # whether files may change at any time, with no word of it
        self.adopt: Callable[[Path], None] = lambda path: None
        self.record()

    def record(self, top: str = "") -> None:
        """Take the stamps of the folder `top` and of all below it as they are now."""
        ahead = [top]
        while ahead:
            folder = ahead.pop()
            self._entries[folder] = entries = _stamps(self._root / folder)
            ahead += _folders_in(folder, entries)

    def forget_changes(self) -> None:
        """Something may have changed files and not said which."""
        self._changed = None

    def note(self, path: str) -> None:
        if self._changed is not None:
            way = [*folders.above(path), path]
            top = next((each for each in way if each in self._changed or not self._is_folder(each)), path)
            self._changed = {each for each in self._changed if not each.startswith(f"{top}/")} | {top}

    def changed(self) -> list[str]:
        """The outermost paths that are new, gone or no longer as they were."""
        if self._changed is None or self.is_unwatched:
            found, ahead = set(), [""]
            while ahead:
                folder = ahead.pop()
                was, now = self._entries[folder], _stamps(self._root / folder)
                if now != was:
                    names = {name for name, _ in was.items() ^ now.items()}
                    found |= {_inside(folder, name) for name in names}
                    now = {name: stamp for name, stamp in now.items() if name not in names}
                ahead += _folders_in(folder, now)
            self._changed = found
        return sorted(self._changed)

    def keep(self, paths: Iterable[str]) -> None:
        """From now on, these are part of the original as they stand."""
        for path in paths:
            folders.remove(self._copies / path)
            folders.copy(self._root / path, self._copies / path)
            for each in folders.above(path):
                if not self._is_folder(each):
                    self._record_one(each)
                    self._entries[each] = {}
                    self.forget_changes()  # what else it holds is new
            self._record_whole(path)
            if self._changed is not None:
                self._changed = {each for each in self._changed if not f"{each}/".startswith(f"{path}/")}

    @contextmanager
    def meanwhile(self) -> Iterator[None]:
        """The folder is the original for a while, and then as it was before."""
        changed = self.changed()
        moved = {path: self._aside / str(n) for n, path in enumerate(changed)}
        for path, place in moved.items():
            folders.move(self._root / path, place)
        try:
            self._bring_back(changed)
            yield
        finally:
            self.put_back()
            for path, place in moved.items():
                folders.remove(self._root / path)
                folders.move(place, self._root / path)
            self._changed = set(changed)

    def put_back(self) -> None:
        used = self.changed()
        folders.remove(*(self._root / path for path in used))
        self._bring_back(used)

    def _bring_back(self, paths: list[str]) -> None:
        """None of `paths` exists, and nothing else differs from the original."""
        wanted = [path for path in paths if self._stamp(path)]
        ahead, tracked = list(wanted), []
        while ahead:
            mode = (self._stamp(path := ahead.pop()) or (0,))[0]
            if stat.S_ISDIR(mode):
                (self._root / path).mkdir()
                (self._root / path).chmod(stat.S_IMODE(mode))
                ahead += (_inside(path, name) for name in self._entries[path])
            elif not os.path.lexists(self._copies / path):
                tracked.append(path)
            elif stat.S_ISREG(mode) or stat.S_ISLNK(mode):
                shutil.copy2(self._copies / path, self._root / path, follow_symlinks=False)
        self._lay_tracked(tracked)
        for path in wanted:
            self.adopt(self._root / path)
            self._record_whole(path)
        self._changed = set()

    def _record_whole(self, path: str) -> None:
        self._record_one(path)
        if self._is_folder(path):
            self.record(path)

    def _record_one(self, path: str) -> None:
        folder, _, name = path.rpartition("/")
        self._entries[folder].pop(name, None)
        if os.path.lexists(self._root / path):
            self._entries[folder][name] = _stamp_of(folders.allow_owner(self._root / path))

    def _stamp(self, path: str) -> Stamp | None:
        folder, _, name = path.rpartition("/")
        return self._entries.get(folder, {}).get(name)

    def _is_folder(self, path: str) -> bool:
        return stat.S_ISDIR((self._stamp(path) or (0,))[0])


def _inside(folder: str, name: str) -> str:
    return f"{folder}/{name}" if folder else name


def _folders_in(folder: str, entries: dict[str, Stamp]) -> list[str]:
    return [_inside(folder, name) for name, stamp in entries.items() if not stamp[2]]


def _stamp_of(status: os.stat_result) -> Stamp:
    if stat.S_ISDIR(status.st_mode):
        return status.st_mode | stat.S_IRWXU, status.st_ino, 0  # which `_stamps` sees to
    return status.st_mode, status.st_ino, status.st_ctime_ns or 1


def _stamps(folder: Path) -> dict[str, Stamp]:
    return {name: _stamp_of(status) for name, status in folders.listing(folder)}
