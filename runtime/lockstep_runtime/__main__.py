"""The entry point of the CI jobs: `python -I -m lockstep_runtime start|work|write FOLDER`.

FOLDER holds the hand-off. A trigger's own job, such as `sweep`, is started in the same way.
"""

import os
import signal
import sys
import traceback
from collections.abc import Callable
from functools import partial
from pathlib import Path

from lockstep_runtime.errors import BadInput, LockstepError, code_of, with_code
from lockstep_runtime.job import artifact, ci
from lockstep_runtime.job.context import WAIT_MINUTES, Job
from lockstep_runtime.job.signals import deferred
from lockstep_runtime.record import EXIT_ZERO, Ending
from lockstep_runtime.rules.secrets import Secrets
from lockstep_runtime.start import start
from lockstep_runtime.text.log import log
from lockstep_runtime.triggers import BY_KIND, TRIGGERS
from lockstep_runtime.triggers.trigger import Dispatcher

CANCELLED = "the job was cancelled, or the forge's time limit ended it"
MAX_SUMMARY = 200_000  # characters; a forge drops a summary of over 1 MiB


def main(arguments: list[str]) -> int:
    secrets = Secrets.in_environment(os.environ)
    try:
        if len(arguments) != 2 or arguments[0] not in JOBS:
            raise BadInput(
                "usage: python -m lockstep_runtime start|work|write FOLDER", code="not-in-workflow"
            )
        job = ci.job_from_environment(os.environ, arguments[0])
        secrets = job.secrets
        log(f"run {job.run} of {job.plan.strategy}, under the policy {job.plan.policy}", secrets)
        (status, reason, code), summary = JOBS[arguments[0]](job, Path(arguments[1]))
        log(f"{with_code(status, code)}: {reason}" if reason else status, secrets)
        if path := os.environ.get("GITHUB_STEP_SUMMARY"):
            with Path(path).open("a", encoding="utf-8") as file:
                file.write(secrets.redact(summary)[:MAX_SUMMARY] + "\n")
        return 0 if status in EXIT_ZERO else 1
    except (LockstepError, OSError, KeyboardInterrupt) as error:
        log(f"{with_code('error', code_of(error))}: {error}", secrets)
        return error.exit_code if isinstance(error, LockstepError) else 1
    except Exception:
        # Python's own traceback would print any secrets and CI log commands that it quotes.
        for line in secrets.redact(traceback.format_exc()).splitlines():
            log(line, secrets)
        return 1


def _start(job: Job, folder: Path) -> tuple[Ending, str]:
    # On self-hosted runners, a waiting job may hold the only runner, which the earlier run needs to finish.
    can_wait = os.environ.get("RUNNER_ENVIRONMENT") == "github-hosted"
    return Ending("succeeded", start(job, WAIT_MINUTES if can_wait else 0)), ""


def _work(job: Job, folder: Path) -> tuple[Ending, str]:
    # Each job imports only its own code, because the write job does not install the model SDK.
    from lockstep_runtime.work.ci_observer import CiObserver
    from lockstep_runtime.work.job import work
    from lockstep_runtime.work.summary import step_summary

    handoff = work(job, CiObserver(folder, job.secrets))
    return Ending(handoff.status, handoff.reason, handoff.code), step_summary(handoff)


def _write(job: Job, folder: Path) -> tuple[Ending, str]:
    from lockstep_runtime.write import after_jobs
    from lockstep_runtime.write.admit.parse_handoff import artifact_limit
    from lockstep_runtime.write.job import write
    from lockstep_runtime.write.markdown_parts import FROM_THE_ARTIFACT
    from lockstep_runtime.write.summary import step_summary

    try:
        record = write(job, artifact.load(folder, artifact_limit(job.plan)))
        _set_outputs(after_jobs.start(job, record, folder.with_name("result")))
        BY_KIND[job.event.kind].after_record(job, record)
    except (LockstepError, OSError) as error:
        raise LockstepError(
            f"{error}. Run this job again: it does only what is left. {FROM_THE_ARTIFACT}",
            code=code_of(error),
        ) from error
    return Ending(record.status, record.reason, record.code), step_summary(record)


def _set_outputs(outputs: dict[str, str]) -> None:
    if outputs and (path := os.environ.get("GITHUB_OUTPUT")):
        with Path(path).open("a", encoding="utf-8") as file:
            file.writelines(f"{name}={value}\n" for name, value in outputs.items())


def _dispatch(dispatcher: Dispatcher, job: Job, folder: Path) -> tuple[Ending, str]:
    return Ending("succeeded", dispatcher.run(job)), ""


JOBS: dict[str, Callable[[Job, Path], tuple[Ending, str]]] = {"start": _start, "work": _work, "write": _write}
JOBS |= {each.dispatcher.job: partial(_dispatch, each.dispatcher) for each in TRIGGERS if each.dispatcher}


if __name__ == "__main__":
    # In a container the checkout belongs to the runner's user, and git would refuse to open it.
    inherited = os.environ.get("GIT_CONFIG_PARAMETERS", "")
    os.environ["GIT_CONFIG_PARAMETERS"] = f"{inherited} 'safe.directory=*'".strip()
    with deferred(dict.fromkeys((signal.SIGINT, signal.SIGTERM), CANCELLED)):
        sys.exit(main(sys.argv[1:]))
