# ruff: noqa: PTH123, PTH208, SIM105
"""The processes below the launcher. It is their subreaper, so none can leave by losing its parent."""

import os
import signal
import sys
import time


def includes(pid: int) -> bool:
    while pid > 1:
        pid = _parent_and_group(pid)[0]
        if pid == os.getpid():
            return True
    return False


def has_group(group: int) -> bool:
    """Groups do not span sessions, and the command has its own, so one member speaks for all."""
    return group > 1 and any(_parent_and_group(pid)[1] == group and includes(pid) for pid in _everyone())


def leader(thread: int) -> int:
    with open(f"/proc/{thread}/status", "rb") as file:
        return int(file.read().partition(b"\nTgid:")[2].split()[0])


def end(first: int) -> None:
    """Kills whole groups, which a fork cannot outrun, until no child is left."""
    _kill(-first)
    while True:
        try:
            while os.waitpid(-1, os.WNOHANG)[0]:
                pass
        except ChildProcessError:
            return
        if sys.platform != "linux":
            _kill(first)  # no subreaper there, so it is the only child
        for pid in _everyone():
            parent, group = _parent_and_group(pid)
            if parent == os.getpid():
                _kill(-group if group > 1 and group != os.getpgrp() else pid)
        time.sleep(0.001)


def _kill(target: int) -> None:
    try:
        os.kill(target, signal.SIGKILL)
    except OSError:
        pass


def _everyone() -> list[int]:
    return [int(name) for name in os.listdir("/proc") if name.isdigit()] if sys.platform == "linux" else []


def _parent_and_group(pid: int) -> tuple[int, int]:
    try:
        with open(f"/proc/{pid}/stat", "rb") as file:
            fields = file.read().rpartition(b")")[2].split()
        return int(fields[1]), int(fields[2])
    except (OSError, IndexError):
        return 0, 0
