"""Runs one process tree to its end, and keeps a bounded part of what it prints."""

import math
import os
import selectors
import subprocess
import sys
import time
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from lockstep_runtime.work.sandbox.launcher import CAPPED, CAPPED_CODE, PASSED

HEAD_BYTES = 256 * 1024
TAIL_BYTES = 768 * 1024
_GRACE_SECONDS = 10
# Imported as a package of its own, so that a start costs none of the runtime's imports.
_START = "import sys; sys.path.append(sys.argv[1]); from launcher.supervisor import main; main(sys.argv[2:])"


@dataclass(frozen=True)
class Result:
    exit_code: int | None  # None: it timed out
    output: str
    seconds: float

    @property
    def capped(self) -> str | None:
        """Why the command was stopped, if it passed a cap."""
        last = self.output.rstrip().rpartition("\n")[2]
        is_capped = self.exit_code == CAPPED_CODE and last.startswith(CAPPED)
        return last.removeprefix(CAPPED) if is_capped else None


def run_process(argv: Sequence[str], *, cwd: Path, env: Mapping[str, str], timeout: float) -> Result:
    """Runs trusted code with no walls. `env` may hold secrets, so it stays off the command line."""
    passed = {PASSED + name: value for name, value in env.items()}
    return collect(launch(argv, cwd=[cwd.absolute()]), env=passed, timeout=timeout)


def launch(argv: Sequence[str], **options: Iterable[object]) -> list[str]:
    """The command line that runs `argv` under the launcher."""
    pairs = [f"{name}={value}" for name, values in options.items() for value in values]
    python = [sys.executable, "-I", "-S", "-X", "utf8", "-c", _START, str(Path(__file__).parent)]
    return [*python, f"runtime={os.getpid()}", *pairs, "--", *argv]


def collect(
    argv: Sequence[str], *, env: Mapping[str, str], timeout: float, output_mb: float = math.inf
) -> Result:
    """Runs a command line that `launch` made."""
    started = time.monotonic()
    try:
        launcher = subprocess.Popen(
            argv,
            cwd="/",
            env=env,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        )
    except (OSError, ValueError) as error:
        return Result(126, f"the command could not be started: {error}", 0.0)
    output = _Output()
    with launcher:
        try:
            in_time = _drain(launcher, output, started + timeout, output_mb * 2**20)
        finally:
            launcher.terminate()  # it ends every process below it first
            if not _drain(launcher, output, time.monotonic() + _GRACE_SECONDS):
                launcher.kill()
    if not in_time and output.size > output_mb * 2**20:
        why = f"it printed more than {output_mb:,} MB (`limits.output-mb`). Have it print less"
        return Result(CAPPED_CODE, f"{output.text()}\n{CAPPED}{why}\n", time.monotonic() - started)
    return Result(launcher.returncode if in_time else None, output.text(), time.monotonic() - started)


class _Output:
    def __init__(self) -> None:
        self._kept = bytearray()
        self._dropped = 0

    @property
    def size(self) -> int:
        return len(self._kept) + self._dropped

    def add(self, data: bytes) -> None:
        self._kept += data
        if (extra := len(self._kept) - HEAD_BYTES - TAIL_BYTES) > 0:
            del self._kept[HEAD_BYTES : HEAD_BYTES + extra]
            self._dropped += extra

    def text(self) -> str:
        kept = self._kept
        if self._dropped:
            # Cut between lines where there are any: half a secret would escape redaction.
            start = kept.rfind(b"\n", HEAD_BYTES // 2, HEAD_BYTES) + 1 or HEAD_BYTES
            end = kept.find(b"\n", HEAD_BYTES, HEAD_BYTES * 2) + 1 or HEAD_BYTES
            kept = kept[:start] + f"[{self._dropped + end - start:,} bytes left out]\n".encode() + kept[end:]
        return kept.decode(errors="replace")


def _drain(
    launcher: "subprocess.Popen[bytes]", output: _Output, deadline: float, most: float = math.inf
) -> bool:
    """Reads until the launcher has ended (true), the deadline has come, or there are `most` bytes."""
    assert launcher.stdout
    with selectors.DefaultSelector() as selector:
        selector.register(launcher.stdout, selectors.EVENT_READ)
        while (left := deadline - time.monotonic()) > 0 and output.size <= most:
            ended = launcher.poll() is not None
            if not selector.select(0 if ended else min(left, 0.5)):
                if ended:
                    return True
            elif data := os.read(launcher.stdout.fileno(), 1 << 16):
                output.add(data)
            else:
                launcher.wait()  # it holds the pipe open until it exits
                return True
    return False
