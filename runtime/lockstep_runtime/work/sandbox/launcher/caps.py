# ruff: noqa: PTH116, PTH123, PTH208
"""Watches a command's memory, processes and disk. It needs no cgroup, which a job can seldom make."""

import os
import resource
import sys
import time

from . import Options

LOOK_SECONDS = 0.1
_MB = 1 << 20
_PAGE = resource.getpagesize()
# What is left of the machine's memory and disk for lockstep to save the run with.
_MEMORY_SHARE, _SPARE_DISK = 0.9, 512 * _MB


class Caps:
    def __init__(self, options: Options) -> None:
        self._is_on = "cap" in options and sys.platform == "linux"
        memory_mb, self._tasks, disk_mb = map(int, options.get("cap", ["0"] * 3))
        self._memory, self._disk = memory_mb * _MB, disk_mb * _MB
        self._folders = options.get("counted", [])
        self._has_own_tmp = options.get("guard") == ["bubblewrap"]
        self._started = time.time() - 0.02  # files are stamped by a coarser clock
        self._free = self._free_now()
        self._due = time.monotonic() + LOOK_SECONDS
        self._strangers: set[int] = {0}

    def backstop(self) -> None:
        """In the child. Forks can outrun the watch. The kernel counts them by user, and spares root."""
        if self._is_on:
            others = int(_read("/proc/loadavg").partition(b"/")[2].split()[0])
            soft, hard = resource.getrlimit(resource.RLIMIT_NPROC)
            if soft == resource.RLIM_INFINITY or others + 2 * self._tasks < soft:
                resource.setrlimit(resource.RLIMIT_NPROC, (others + 2 * self._tasks, hard))

    def passed(self) -> str | None:
        """Why the command must stop."""
        if not self._is_on or (now := time.monotonic()) < self._due:
            return None
        family = self._family()
        if sum(threads for threads, _ in family.values()) > self._tasks:
            return f"it had more than {self._tasks:,} processes and threads (`limits.processes`). Start fewer"
        why = self._memory_passed(family) or self._disk_passed(family)
        self._due = now + min(max(LOOK_SECONDS, 10 * (time.monotonic() - now)), 1)
        return why

    def _family(self) -> dict[int, tuple[int, int]]:
        """Each process below the launcher, with its threads and its resident bytes."""
        present = {0, *(int(name) for name in os.listdir("/proc") if name.isdigit())}
        self._strangers &= present
        rows = {
            pid: fields
            for pid in sorted(present - self._strangers - {os.getpid()})
            if (fields := _read(f"/proc/{pid}/stat").rpartition(b")")[2].split())
        }
        family: dict[int, tuple[int, int]] = {}
        while True:
            undecided = len(rows)
            for pid, fields in list(rows.items()):
                if (parent := int(fields[1])) == os.getpid() or parent in family:
                    family[pid] = int(fields[17]), int(rows.pop(pid)[21]) * _PAGE
                elif parent in self._strangers:
                    self._strangers.add(pid)
                    del rows[pid]
            if len(rows) == undecided:
                return family

    def _memory_passed(self, family: dict[int, tuple[int, int]]) -> str | None:
        most, in_files = min(self._memory, _MEMORY_SHARE * _machine_memory()), self._in_memory_folders(family)
        # Resident sizes count shared pages again for each process, so they only say when to look closer.
        if in_files + sum(size for _, size in family.values()) <= most:
            return None
        if in_files + sum(_own_memory(pid, size) for pid, (_, size) in family.items()) <= most:
            return None
        limit = "`limits.memory-mb`" if most == self._memory else "nearly all that this machine has"
        files = "; files in /tmp count, so use $TMPDIR" if in_files > most / 10 else ""
        return f"it used more than {most / _MB:,.0f} MB of memory ({limit}{files}). Have it use less"

    def _in_memory_folders(self, family: dict[int, tuple[int, int]]) -> int:
        """The size of bubblewrap's own /tmp and /dev."""
        for pid in sorted(family, reverse=True)[:3] if self._has_own_tmp else ():
            try:
                if os.stat(f"/proc/{pid}/root/tmp").st_dev != os.stat("/tmp").st_dev:
                    used = (os.statvfs(f"/proc/{pid}/root/{name}") for name in ("tmp", "dev"))
                    return sum((each.f_blocks - each.f_bfree) * each.f_frsize for each in used)
            except OSError:
                pass
        return 0

    def _disk_passed(self, family: dict[int, tuple[int, int]]) -> str | None:
        """Others write to this disk too, so its free space only says when to look closer."""
        free = self._free_now()
        most = min(self._disk, free) if free < _SPARE_DISK else self._disk
        if self._free - free <= most / 2 or self._written(family) <= most:
            return None
        what = (
            f"wrote more than {most // _MB:,} MB (`limits.disk-mb`)"
            if most == self._disk
            else "filled the disk"
        )
        return f"it {what}. Delete what it wrote, and have it write less"

    def _free_now(self) -> int:
        try:
            disk = os.statvfs(self._folders[0])
        except (OSError, IndexError):
            return sys.maxsize
        return disk.f_bavail * disk.f_frsize

    def _written(self, family: dict[int, tuple[int, int]]) -> int:
        """The size of the files that changed since the start, with those that are deleted and still open."""
        sizes: dict[int, int] = {}
        ahead = [*(f"/proc/{pid}/fd" for pid in family), *self._folders]
        while ahead:
            folder = ahead.pop()
            is_open = folder.startswith("/proc/")
            try:
                for entry in os.scandir(folder):
                    if entry.is_dir(follow_symlinks=False):
                        ahead.append(entry.path)
                    elif (facts := entry.stat(follow_symlinks=is_open)).st_ctime >= self._started:
                        is_counted = not (is_open and facts.st_nlink)
                        sizes.setdefault(facts.st_ino, facts.st_blocks * 512 * is_counted)
            except OSError:
                pass
        return sum(sizes.values())


def _machine_memory() -> int:
    container = _read("/sys/fs/cgroup/memory.max").strip()
    whole = os.sysconf("SC_PHYS_PAGES") * _PAGE
    return min(whole, int(container)) if container.isdigit() else whole


def _own_memory(pid: int, resident: int) -> int:
    """Its share of the pages that no file backs."""
    for name, keys in (
        ("smaps_rollup", (b"Pss_Anon:", b"Pss_Shmem:")),
        ("status", (b"RssAnon:", b"RssShmem:")),
    ):
        if lines := [line for line in _read(f"/proc/{pid}/{name}").splitlines() if line.startswith(keys)]:
            return sum(int(line.split()[1]) for line in lines) * 1024
    return resident


def _read(path: str) -> bytes:
    try:
        with open(path, "rb", buffering=0) as file:
            return file.read()
    except OSError:
        return b""
