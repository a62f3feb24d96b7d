"""Finds and formats the log of a run's steps."""

import io
import re
import zipfile
from collections.abc import Mapping, Sequence
from pathlib import Path

import click

from lockstep.local.orphans import steps_file
from lockstep.reporting.merges import forge_of
from lockstep_runtime.errors import BadInput, LockstepError
from lockstep_runtime.forge import actions
from lockstep_runtime.git.repository import Git
from lockstep_runtime.job import steps
from lockstep_runtime.job.steps import FILE_NAME, Step
from lockstep_runtime.record import Record
from lockstep_runtime.text.log import sanitize_line
from lockstep_runtime.text.truncate import cut_middle

MAX_BYTES = 200 << 20
SHOWN_CHARACTERS = 1_500
_OUR_TAG = re.compile(r"(?m)^</?untrusted-[0-9a-f]{16}.*\n?")


def steps_of(git: Git, record: Record, given: str, env: Mapping[str, str]) -> list[Step]:
    """Return a run's steps from the artifact at the path `given`, or else this clone, or else the forge."""
    path = Path(given) if given else steps_file(git, record.run)
    if given or path.exists():
        file_path = path / FILE_NAME if path.is_dir() else path
        content = file_path.read_bytes()
    else:
        content = _downloaded(git, record, env)
    if not content.startswith(b"PK"):
        return steps.parse(content)
    try:
        with zipfile.ZipFile(io.BytesIO(content)).open(FILE_NAME) as file:
            return steps.parse(file.read(MAX_BYTES))
    except (KeyError, zipfile.BadZipFile) as error:
        raise BadInput(f"that artifact holds no readable {FILE_NAME}", code="artifact-unreadable") from error


def _downloaded(git: Git, record: Record, env: Mapping[str, str]) -> bytes:
    is_from_ci = record.run.isdecimal()
    forge = forge_of(git, env) if is_from_ci else None
    if forge and (content := actions.artifact(forge, int(record.run), "handoff", MAX_BYTES)):
        return content
    if not record.turns and (not is_from_ci or record.status == "blocked"):
        return b""  # The run ended before its first step, so there is no log to look for.
    if not is_from_ci:
        raise LockstepError(
            "that was a local run, and only the clone where it ran keeps its steps. "
            "Repeat this command there, or give a copy of the steps as --steps FILE",
            code="steps-unavailable",
        )
    raise LockstepError(
        "neither this clone nor the forge has that run's steps. Set LOCKSTEP_TOKEN to ask the forge, "
        "or download the run's artifact `handoff`, and give it as --steps FILE",
        code="steps-unavailable",
    )


def shown(found: Sequence[Step]) -> str:
    """Format a run's steps for the terminal."""
    lines = [click.style("Steps", bold=True)]
    for step in found:
        title = sanitize_line(f"{step.stage}, turn {step.turn}: {step.name}")
        lines.append(f"  {click.style(title, fg='red' if step.failed else 'cyan')}")
        for mark, text in (("> ", step.given), ("", _OUR_TAG.sub("", step.result))):
            lines += (
                f"    {mark}{sanitize_line(row)}" for row in cut_middle(text, SHOWN_CHARACTERS).splitlines()
            )
    return "\n".join(lines if found else [*lines, "  none"])
