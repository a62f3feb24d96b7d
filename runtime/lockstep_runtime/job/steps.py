"""A run's steps: each tool call and each check. They go in the workflow's artifact, never in the ledger."""

from contextlib import suppress
from pathlib import Path

import msgspec

from lockstep_runtime.formats import Frozen

FILE_NAME = "steps.jsonl"


class Step(Frozen, frozen=True):
    stage: str
    turn: int
    name: str  # a tool's, `check`, or `engine` for a result that a foreign engine got from its own tool
    given: str
    result: str
    failed: bool = False


def append(path: Path, step: Step) -> None:
    with suppress(OSError):  # a full disk must not end the run for the sake of its log
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("ab") as file:
            file.write(msgspec.json.encode(step) + b"\n")


def parse(content: bytes) -> list[Step]:
    """A job that was killed may have left half a line."""
    found = []
    for line in content.splitlines():
        with suppress(msgspec.DecodeError, UnicodeDecodeError):
            found.append(msgspec.json.decode(line, type=Step))
    return found
