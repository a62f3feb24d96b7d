"""Keep a journal for each local run, so that the next command can record the run if its process dies."""

import fcntl
import glob
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from lockstep.local.journal_folder import JOURNALS
from lockstep_runtime.errors import LockstepError
from lockstep_runtime.forge.local import LocalForge
from lockstep_runtime.formats import VERSION, Frozen, decode, encode
from lockstep_runtime.git.repository import Git
from lockstep_runtime.handoff import FILE_NAME
from lockstep_runtime.job.context import Event, Job
from lockstep_runtime.ledger.store import Ledger, safe_name
from lockstep_runtime.plan import Plan
from lockstep_runtime.rules.secrets import Secrets
from lockstep_runtime.temporary import PROCESS_PREFIX
from lockstep_runtime.workspace import folders
from lockstep_runtime.write.job import write

_JOB = "job.json"


class _JournalHeader(Frozen, frozen=True):
    """What a journal stores when its run starts, which is enough to rebuild the job."""

    plan: Plan
    plan_digest: str
    event: Event
    temporary: str = ""  # what the paths of the run's temporary folders start with
    version: int = VERSION


def unsent_folder(git: Git, run: str) -> Path:
    """Return the folder for the outputs that a run did not send to the forge."""
    return git.common_folder() / "lockstep" / run


def steps_file(git: Git, run: str) -> Path:
    """Return the path of the log of a local run's tool calls and checks."""
    return git.common_folder() / "lockstep-steps" / f"{safe_name(run)}.jsonl"


@contextmanager
def journal(job: Job) -> Iterator[Path]:
    """Create and lock a journal folder for the run's hand-off. It is removed only if the block succeeds."""
    folder = job.git.common_folder() / JOURNALS / job.run
    folder.mkdir(parents=True)
    with _locked(folder, fcntl.LOCK_EX):
        temporary = str(Path(tempfile.gettempdir(), PROCESS_PREFIX))
        (folder / _JOB).write_bytes(encode(_JournalHeader(job.plan, job.plan_digest, job.event, temporary)))
        yield folder
        shutil.rmtree(folder, ignore_errors=True)


def record_all(git: Git) -> Iterator[str]:
    """Write a record for each run whose process died, and yield a message about each.

    The records go to this clone's ledger. The user ran an unrelated command, so nothing is sent to the forge.
    """
    for job_file in sorted((git.common_folder() / JOURNALS).glob(f"*/{_JOB}")):
        folder = job_file.parent
        run, handoff = folder.name, folder / FILE_NAME
        try:
            with _locked(folder, fcntl.LOCK_EX | fcntl.LOCK_NB):
                if not handoff.exists():  # it ended before its work began, so there is nothing to record
                    shutil.rmtree(folder)
                    continue
                header = decode(job_file.read_bytes(), _JournalHeader, str(job_file))
                _remove_temporary_folders(header)  # first, in case they have filled the disk
                forge = LocalForge(unsent_folder(git, run))
                ledger = Ledger(git, None)
                secrets = Secrets.in_environment(os.environ, header.plan.secret_variables)
                job = Job(
                    header.plan, header.plan_digest, run, header.event, forge, git, None, ledger, secrets
                )
                record = write(job, handoff.read_bytes())
                shutil.rmtree(folder)
        except (BlockingIOError, FileNotFoundError):
            continue  # it is still running, or has just ended
        except (LockstepError, OSError) as error:
            yield f"run {run} still has no record ({error}); `lockstep recover {handoff}` prints its change"
        else:
            has_change = record.kept_change or record.branch
            hint = f"; `lockstep history --patch {run}` prints its change" if has_change else ""
            yield f"run {run} was left without a record, and now has one: {record.status}{hint}"


def _remove_temporary_folders(header: _JournalHeader) -> None:
    # If this same process started the run, it is still using these temporary folders.
    if header.temporary and (prefix := Path(header.temporary)).name != PROCESS_PREFIX:
        folders.remove(*prefix.parent.glob(f"{glob.escape(prefix.name)}*"))


@contextmanager
def _locked(folder: Path, operation: int) -> Iterator[None]:
    """Hold a lock on `folder`. The kernel releases it when the process dies, however that happens.

    `operation` holds the flags for `flock`. With `LOCK_NB`, a folder that is already locked raises
    BlockingIOError instead of making the caller wait.
    """
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, operation)
        yield
    finally:
        os.close(descriptor)
