# ruff: noqa: PTH
"""The processes below the launcher. It is their subreaper, so none can leave by losing its parent."""

import os
import signal
import sys
import time


def _parent_and_group(pid: int) -> tuple[int, int]:
    try:
        with open(f"/proc/{pid}/stat", "rb") as file:
            fields = file.read().rpartition(b")")[2].split()
        return int(fields[1]), int(fields[2])
    except (OSError, IndexError):
        return 0, 0


def includes(pid: int) -> bool:
    while pid > 1:
        pid = _parent_and_group(pid)[0]
        if pid == os.getpid():
            return True
    return False


def _groups_of_children() -> set[int]:
    everyone = (_parent_and_group(int(name)) for name in os.listdir("/proc") if name.isdigit())
    return {group for parent, group in everyone if parent == os.getpid() and group > 1}


def end(first: int) -> None:
    """Kills whole groups, which a fork cannot outrun, until no child is left."""
    groups = {first}
    while True:
        # A child that has not yet left our own group is killed by its id.
        for target in [-group for group in groups] + ([first] if os.getpgrp() in groups else []):
            try:  # noqa: SIM105
                if target != -os.getpgrp():
                    os.kill(target, signal.SIGKILL)
            except OSError:
                pass
        try:
            while os.waitpid(-1, os.WNOHANG)[0]:
                pass
        except ChildProcessError:
            return
        time.sleep(0.001)
        groups = _groups_of_children() if sys.platform == "linux" else {first}
