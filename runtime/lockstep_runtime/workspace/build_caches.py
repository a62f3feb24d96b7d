"""Keeps compilers' caches warm between the runs of a proof.

A cache goes from the base to other trees, and from one run of a tree to the next run of that same tree. So
nothing that the model's commands wrote reaches the proof, and no tree can affect the result of another.
The one exception is for a backtest's replays, in which no model takes part: see `BuildCache.shared_with`.
"""

import os
import stat
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path
from typing import NamedTuple

from lockstep_runtime.handoff import Change
from lockstep_runtime.languages.build_cache import BuildCache
from lockstep_runtime.rules.paths import matches
from lockstep_runtime.workspace import folders
from lockstep_runtime.workspace.carried_caches import CarriedCaches, CarriedFolder
from lockstep_runtime.workspace.folder_baseline import FolderBaseline

MOST_TREES = 4  # besides the base; a proof alternates between two trees, and tries others only once
_DOCUMENTS = (".md", ".rst")
_WORTH_WAITING_SECONDS = 2.0  # A shorter run has compiled too little to be worth a wait.
_FILE_CLOCK_LAG_SECONDS = 0.02  # The clock that dates files is coarser than the one that programs read.


class _Entry(NamedTuple):
    """A file or folder of a cache that a run wrote or deleted."""

    cache: BuildCache
    path: str
    name: str  # of its copy in the store; there is no such copy if the run deleted it


@dataclass
class _TreeCache:
    """What the runs of one tree have compiled."""

    store: Path
    # The tree's changed files get this time in every run, so that compilers find them unchanged.
    modified_ns: int
    entries: list[_Entry] = field(default_factory=list)


class BuildCaches:
    """Brings a tree's caches into the workspace before each proof run, and puts them away after it."""

    def __init__(
        self,
        caches: Iterable[BuildCache],
        repository: FolderBaseline,
        scratch: FolderBaseline,
        store: Path,
        base_tree: str,
        base_paths: Sequence[str],
    ) -> None:
        # Files that the repository tracks are sources, whatever their names.
        self._caches = [cache for cache in caches if not _holds_any(cache, base_paths)]
        self._places = {"repository": repository, "scratch": scratch}
        self._store = store
        self._store.mkdir()
        self._base_tree = base_tree
        self._base_paths = frozenset(base_paths)
        self._base = _TreeCache(store / base_tree, 0)
        self._trees: dict[str, _TreeCache] = {}  # the most recently used is last
        self._usable: list[BuildCache] = []  # in the current run
        self._is_replay = False
        self._started = 0.0
        self._base_seconds = 0.0
        self._base_is_shareable_at = 0.0
        self._in_workspace: dict[str, BuildCache] = {}  # by the folders that are shared with the workspace
        self._workspace_has_new_builds = False
        self._times: dict[str, int] = {}  # those that the current run's files were given
        # A build of what a run made of these files, as `cargo clippy --fix` leaves, is not the tree's build.
        self._rewritten: set[str] = set()

    @property
    def shared_globs(self) -> tuple[str, ...]:
        """The repository's paths that the base's builds are shared through. No change may hold one of them.

        Otherwise a tree could replace one compiled file, and the rest of the cache would vouch for it.
        """
        shared = (each for each in self._caches if each.shared_with != "nobody")
        return tuple(glob for each in shared if each.place == "repository" for glob in each.globs)

    def start(self, carried: CarriedCaches | None) -> None:
        """Add the caches of an earlier workspace, and the caches' settings.

        Call this after `setup`, which is not sandboxed and so must not run anything that tests have built.
        """
        self._is_replay = carried is not None
        for cache in self._caches:
            place = self._places[cache.place]
            stored = carried.stored(cache) if carried else []
            # If `setup` has built something itself, the two builds must not be mixed.
            if not any(os.path.lexists(place.root / each.path) for each in stored):
                for each in stored:
                    if self._make_room(cache, each.path):
                        folders.move(each.stored, place.root / each.path)
                        self._in_workspace[each.path] = cache
            for path, text in cache.settings:
                if self._make_room(cache, path):
                    (place.root / path).write_text(text)

    def hand_over(self, carried: CarriedCaches) -> None:
        """Give the base's caches to the next workspace. They are copies that no command could reach."""
        if self._in_workspace:
            carried.replace(
                [
                    CarriedFolder(cache, path, self._places[cache.place].copy_of(path))
                    for path, cache in self._in_workspace.items()
                ]
            )

    def bring_in(self, tree: str, change: Change) -> None:
        """Add the caches for `tree` to a workspace that holds what `setup` left plus `change`."""
        self._started = time.monotonic()
        changed = [file.path for file in change]
        self._usable = [cache for cache in self._caches if not _holds_any(cache, changed)]
        own = self._base if tree == self._base_tree else self._cache_of(tree, changed)
        self._times = self._set_times([*changed, *self._doubtful_sources(changed)], own.modified_ns)
        self._times |= self._set_times(self._rewritten, time.time_ns())
        entries, own.entries = own.entries, []
        for entry in entries:
            if self._make_room(entry.cache, entry.path):
                folders.move(own.store / entry.name, self._places[entry.cache.place].root / entry.path)

    def put_away(self, tree: str) -> None:
        """Move what the run has compiled out of the workspace, and keep it for the next run of `tree`."""
        is_base = tree == self._base_tree
        own = self._base if is_base else self._trees[tree]
        folders.remove(own.store)  # It may hold entries for which the tree had no place.
        own.store.mkdir()
        self._rewritten |= self._sources_written_by_run()
        for cache in self._usable:
            place = self._places[cache.place]
            written = list(_written_to(cache, place))
            # The caches of other trees build on the workspace's, which therefore stays as it is from then on.
            is_first_build = is_base and cache.shared_with == "workspace" and not self._trees
            if is_first_build or (self._is_replay and cache.shared_with == "replays"):
                tops = sorted({_top_of(cache, path) for path in written})
                place.keep(tops)
                self._in_workspace |= dict.fromkeys(tops, cache)
                self._workspace_has_new_builds |= is_first_build and bool(written)
                continue
            for path in written:
                entry = _Entry(cache, path, str(len(own.entries)))
                folders.move(place.root / path, own.store / entry.name)
                own.entries.append(entry)
        if is_base:
            self._base_seconds = max(self._base_seconds, time.monotonic() - self._started)
            self._base_is_shareable_at = int(time.time()) + 1 + _FILE_CLOCK_LAG_SECONDS

    def update_times_of_changes(self) -> None:
        """After a proof run, make the model's files newer than any build that the run added to the workspace.

        Otherwise a compiler that compares times would take the base's build for a build of those files.
        """
        if self._workspace_has_new_builds:
            self._workspace_has_new_builds = False
            self._set_times([*self._places["repository"].changed(), *self._rewritten], time.time_ns())

    def _sources_written_by_run(self) -> set[str]:
        """Return the files of the tree that the current run has written to."""
        if not any(cache.place == "repository" for cache in self._usable):
            return set()
        repository = self._places["repository"]
        # Only tracked files count. With a new time, a compiled file would pass for a build of any tree.
        written = {path for path in repository.changed() if path in self._base_paths} - self._times.keys()
        for path, given in self._times.items():
            with suppress(OSError):
                if (repository.root / path).lstat().st_mtime_ns != given:
                    written.add(path)
        return written

    def _cache_of(self, tree: str, changed: list[str]) -> _TreeCache:
        """Return the cache of a tree other than the base, and forget the trees that were used longest ago."""
        self._trees[tree] = (
            self._trees.pop(tree) if tree in self._trees else self._copy_of_base(tree, changed)
        )
        for old in list(self._trees)[:-MOST_TREES]:
            folders.remove(self._trees.pop(old).store)
        return self._trees[tree]

    def _copy_of_base(self, tree: str, changed: list[str]) -> _TreeCache:
        """Return a new cache for `tree`, with those of the base's entries that are safe to start from."""
        shared = [each for each in self._usable if each.shared_with == "proof" and _notices(each, changed)]
        entries = [entry for entry in self._base.entries if entry.cache in shared]
        store = self._store / tree
        if not (entries and self._wait_until_base_is_shareable()):
            return _TreeCache(store, time.time_ns())
        folders.copy(self._base.store, store)
        return _TreeCache(store, time.time_ns(), entries)

    def _wait_until_base_is_shareable(self) -> bool:
        """Wait for the end of the second in which the base last ran. Return False if that is not worthwhile.

        Python and mypy take a file for unchanged if it has the same size and was written in the same second.
        """
        left = self._base_is_shareable_at - time.time()
        if left <= 0:
            return True
        # A wait of two seconds or more means that the clock was set back.
        if left >= 2 or self._base_seconds < _WORTH_WAITING_SECONDS:
            return False
        time.sleep(left)
        return True

    def _doubtful_sources(self, changed: list[str]) -> list[str]:
        """Return the sources whose build in the workspace may be outdated without their compiler noticing."""
        suffixes = tuple(
            suffix
            for cache in self._caches
            if cache.shared_with == "workspace" and not _notices(cache, changed)
            for suffix in cache.sources
        )
        return [path for path in self._base_paths if path.endswith(suffixes)] if suffixes else []

    def _set_times(self, paths: Iterable[str], modified_ns: int) -> dict[str, int]:
        """Date each of `paths` that is a file. Return the times as the file system has rounded them."""
        repository = self._places["repository"]
        times = {}
        for path in paths:
            file = repository.root / path
            if folders.has_no_symlinks(file) and file.is_file():
                os.utime(file, ns=(modified_ns, modified_ns), follow_symlinks=False)
                times[path] = file.lstat().st_mtime_ns
                repository.note(path)
        return times

    def _make_room(self, cache: BuildCache, path: str) -> bool:
        """Remove `path` and create its parents. Return False if the tree has no place for it."""
        place = self._places[cache.place]
        target = place.root / path
        if not folders.has_no_symlinks(target.parent):
            return False
        if not target.parent.is_dir():
            outermost = next(each for each in reversed(target.parents) if not each.is_dir())
            # Never bring back a source folder. Python, for one, would import it as an empty package.
            is_source = cache.place == "repository" and outermost.name not in _outer_names(cache)
            if is_source or outermost.exists():
                return False
            target.parent.mkdir(parents=True)
            place.adopt(outermost)
        folders.remove(target)
        place.forget_changes()
        return True


def _notices(cache: BuildCache, changed: list[str]) -> bool:
    """Return whether the cache's tool is sure to notice every effect of changing these files."""
    return not cache.sources or all(path.endswith((*cache.sources, *_DOCUMENTS)) for path in changed)


def _holds_any(cache: BuildCache, paths: Sequence[str]) -> bool:
    """Return whether any of these paths in the repository lies in the cache."""
    if cache.place != "repository":
        return False
    # Globs are slow to match, and a repository may have a great many paths.
    likely = (path for name in _outer_names(cache) for path in paths if name in path)
    return any(matches(cache.globs, path) for path in likely)


def _outer_names(cache: BuildCache) -> set[str]:
    """Return the names of the outermost folders that the cache's globs spell out, such as `target`."""
    return {glob.removeprefix("**").split("/")[1] for glob in cache.globs}


def _top_of(cache: BuildCache, path: str) -> str:
    """Return the outermost folder of the cache that holds `path`, or else `path` itself."""
    return next((each for each in folders.parent_folders(path) if matches(cache.globs, f"{each}/")), path)


def _written_to(cache: BuildCache, place: FolderBaseline) -> Iterator[str]:
    """Yield the outermost paths of the cache that differ from the recorded state of `place`."""
    pending = [path for path in place.changed() if _may_overlap(cache, path)]
    while pending:
        path = pending.pop()
        try:
            mode = (place.root / path).lstat().st_mode
        except OSError:
            if matches(cache.globs, path) or matches(cache.globs, f"{path}/"):
                yield path
            continue
        if not stat.S_ISDIR(mode):
            if stat.S_ISREG(mode) and matches(cache.globs, path):
                yield path
        elif matches(cache.globs, f"{path}/"):
            yield path
        else:
            inside = (f"{path}/{name}" for name, _ in folders.listing(place.root / path))
            pending += (each for each in inside if _may_overlap(cache, each))


def _may_overlap(cache: BuildCache, path: str) -> bool:
    """Return False if it is clear that `path` is neither inside the cache nor a folder around it."""
    return any(
        "**" in glob or all(map(fnmatchcase, path.split("/"), glob.strip("/").split("/")))
        for glob in cache.globs
    )
