"""`setup`: it has the network, and none of the job's secrets. Only on trusted code does it have no walls."""

import os
import re
import subprocess
from collections.abc import Iterable, Mapping
from fnmatch import fnmatchcase
from pathlib import Path

from lockstep_runtime.errors import Refused
from lockstep_runtime.languages import LANGUAGES
from lockstep_runtime.plan import Project
from lockstep_runtime.rules.secrets import Secrets
from lockstep_runtime.text.cutting import tail
from lockstep_runtime.work.ending import Deadline
from lockstep_runtime.work.sandbox.process import Result, run_process
from lockstep_runtime.work.workspace import folders

_CREDENTIAL_NAME = re.compile(
    r"token|passw|secret|auth|credential|_key($|_)|http_basic|username", re.IGNORECASE
)
_CREDENTIAL_VALUE = re.compile(r"(^|://)[^/\s]*:[^/\s]*@|://[^/\s]*@|(token|passw\w*|secret)=", re.IGNORECASE)
_CHUNK_BYTES, _OVERLAP_BYTES = 1 << 22, 1 << 15


def plain_env(env: Mapping[str, str], secrets: Secrets, *, for_setup: bool) -> dict[str, str]:
    """The job's variables that are on the allow-list and carry no credential."""
    patterns = " ".join(f"{each.variables} {each.setup_variables * for_setup}" for each in LANGUAGES).split()
    withheld = " ".join(each.withheld_variables for each in LANGUAGES).split()
    return {
        name: value
        for name, value in env.items()
        if any(fnmatchcase(name, pattern) for pattern in patterns)
        and name not in withheld
        and not _CREDENTIAL_NAME.search(name)
        and not _CREDENTIAL_VALUE.search(value)
        and not secrets.found_in(os.fsencode(value))
    }


def setup_secrets(project: Project, env: Mapping[str, str]) -> dict[str, str]:
    if missing := [name for name in project.setup_secrets if not env.get(name)]:
        raise Refused(
            f"`setup-secrets` names {', '.join(missing)}, which has no value here. "
            "Add it to the repository's secrets; on a laptop, export it."
        )
    return {name: env[name] for name in project.setup_secrets}


def run_setup(command: str, cwd: Path, env: Mapping[str, str], deadline: Deadline, secrets: Secrets) -> None:
    # As in a workflow's step, the first line that fails ends the script.
    argv = ["bash", "-e", "-o", "pipefail", "-c", "--", command]
    check(run_process(argv, cwd=cwd, env=env, timeout=deadline.left()), deadline, secrets)


def for_the_sandbox(env: Mapping[str, str]) -> tuple[dict[str, str], tuple[Path, ...]]:
    """Less what names the job's own folders. Certificates stay, and are returned to be made readable."""
    places = {name for name, value in env.items() if value.startswith("/") and not name.endswith("PATH")}
    trust = {name for name in places if re.search(r"(?i)cert|_ca_?(bundle|file|info)", name)}
    kept = {name: value for name, value in env.items() if name not in (places | {"GOPATH"}) - trust}
    return kept, tuple(Path(env[name]) for name in trust)


def check(result: Result, deadline: Deadline, secrets: Secrets) -> None:
    if result.exit_code is None:
        raise deadline.passed()
    if result.exit_code:
        said = tail(secrets.redact(result.output))
        raise Refused(f"`setup` failed with exit code {result.exit_code}. Its output ends:\n{said}")


def refuse_leaks(
    values: Mapping[str, str], whole: Iterable[Path], around: Iterable[Path], since: Path, deadline: Deadline
) -> None:
    """Refuse the run if a value is in `whole`, or in a file of `around` that is newer than `since`."""
    secrets = Secrets(values)
    for path in (*_files(whole), *_files(around, "-cnewer", str(since))):
        deadline.left()
        if name := _held_by(path, secrets):
            raise Refused(
                f"the value of {name} is in {secrets.redact(str(path))}, which the sandbox can read. "
                "Have `setup` pass it in the environment, or delete the file when it is done."
            )


def _files(places: Iterable[Path], *tests: str) -> list[Path]:
    real = {str(place.resolve()) for place in places}
    starts = sorted(place for place in real if not re.match("/(proc|sys|dev)(/|$)", place))
    # It fails over a folder that we cannot read, and then the sandbox cannot read it either.
    found = subprocess.run(["find", *starts, *tests, "-print0"], capture_output=True).stdout
    return [Path(os.fsdecode(path)) for path in found.split(b"\0")[:-1]]


def _held_by(path: Path, secrets: Secrets) -> str | None:
    if name := secrets.found_in(os.fsencode(path.name + (str(path.readlink()) if path.is_symlink() else ""))):
        return name
    if (file := folders.open_plain(path)) is None:
        return None
    with file:
        data = b""
        while chunk := file.read(_CHUNK_BYTES):
            data = data[-_OVERLAP_BYTES:] + chunk
            if name := secrets.found_in(data):
                return name
    return None
