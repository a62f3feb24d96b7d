"""Runs the project's `setup` command, which has the network but none of the job's secrets.

It runs outside the sandbox only when the code is trusted.
"""

import os
import re
import subprocess
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from fnmatch import fnmatchcase
from pathlib import Path

from lockstep_runtime.deadline import Deadline
from lockstep_runtime.errors import Refused
from lockstep_runtime.languages import LANGUAGES
from lockstep_runtime.network.proxies import STANDARD_VARIABLES, proxy_logins
from lockstep_runtime.plan import Project
from lockstep_runtime.rules import archives
from lockstep_runtime.rules.secrets import Secrets
from lockstep_runtime.sandbox.egress_proxy import open_relay
from lockstep_runtime.sandbox.process import Result, run_process
from lockstep_runtime.text.truncate import join_names, tail
from lockstep_runtime.workspace import folders

_NO_DATABASE = re.compile(
    r"(?=.*\b(5432|3306|6379)\b).*(refused|(can't|cannot|could not|failed to|unable to) .*(connect|reach))"
    r"|Can't connect to .*server",
    re.IGNORECASE,
)
_CREDENTIAL_NAME = re.compile(
    r"token|passw|secret|auth|credential|_key($|_)|http_basic|username", re.IGNORECASE
)
_CREDENTIAL_VALUE = re.compile(r"(^|://)[^/\s]*:[^/\s]*@|://[^/\s]*@|(token|passw\w*|secret)=", re.IGNORECASE)
_CHUNK_BYTES = 1 << 22
_OVERLAP_BYTES = 1 << 15


def plain_env(env: Mapping[str, str], secrets: Secrets, *, for_setup: bool) -> dict[str, str]:
    """Return the job's variables that are on the allow-list and hold no credential except a proxy login."""
    listed = _on_allow_list(env, for_setup=for_setup)
    with_credentials = _with_credentials(listed, secrets)
    return {name: value for name, value in listed.items() if name not in with_credentials}


def withheld_variables(project: Project, env: Mapping[str, str], secrets: Secrets) -> list[str]:
    """Return the names of the package managers' variables that `setup` is denied for holding a credential."""
    names = _with_credentials(_on_allow_list(env, for_setup=True), secrets)
    return sorted(names - {*project.setup_secrets, *project.env})


def _on_allow_list(env: Mapping[str, str], *, for_setup: bool) -> dict[str, str]:
    patterns: list[str] = []
    for language in LANGUAGES:
        patterns += language.variables.split()
        if for_setup:
            patterns += language.setup_variables.split()
    withheld = " ".join(each.withheld_variables for each in LANGUAGES).split()
    return {
        name: value
        for name, value in env.items()
        if any(fnmatchcase(name, pattern) for pattern in patterns) and name not in withheld
    }


def _with_credentials(env: Mapping[str, str], secrets: Secrets) -> set[str]:
    """Return the names of the variables that hold a credential.

    A proxy's login does not count. Without it, `setup` would bypass the proxy or reach nothing.
    """
    proxies = proxy_logins(env)
    return {
        name
        for name, value in env.items()
        if _CREDENTIAL_NAME.search(name)
        or (name not in proxies and (_CREDENTIAL_VALUE.search(value) or secrets.found_in(os.fsencode(value))))
    }


@contextmanager
def usable_proxies(env: Mapping[str, str], *, hide_logins: bool = False) -> Iterator[dict[str, str]]:
    """Yield `env` with proxy variables that every package manager can use.

    pip and npm cannot use a SOCKS proxy, so a relay on loopback stands in for one. With `hide_logins`, it
    also stands in for a proxy whose address holds a password.
    """
    hidden = proxy_logins(env) if hide_logins else {}
    usable = {name: value for name, value in env.items() if name not in hidden}
    standard = [name for name in env if name.lower() in STANDARD_VARIABLES]
    if not any(name in hidden or env[name].strip().lower().startswith("socks") for name in standard):
        yield usable
        return
    with open_relay(env) as relay:
        for name in STANDARD_VARIABLES:
            usable[name] = usable[name.upper()] = relay.url
        yield usable


def setup_secrets(project: Project, env: Mapping[str, str]) -> dict[str, str]:
    """Return the values of the variables in `setup-secrets`. Raises Refused if any has no value."""
    if missing := [name for name in project.setup_secrets if not env.get(name)]:
        raise Refused(
            f"`setup-secrets` names {', '.join(missing)}, which has no value here. "
            "Add it to the repository's secrets; on a laptop, export it.",
            code="setup-secret-missing",
        )
    return {name: env[name] for name in project.setup_secrets}


def run_setup(command: str, cwd: Path, env: Mapping[str, str], deadline: Deadline) -> Result:
    # As in a workflow's step, the first line that fails ends the script.
    argv = ["bash", "-e", "-o", "pipefail", "-c", "--", command]
    return run_process(argv, cwd=cwd, env=env, timeout=deadline.left())


def for_the_sandbox(env: Mapping[str, str]) -> tuple[dict[str, str], tuple[Path, ...]]:
    """Return `env` without the variables that name the job's folders, and the paths to make readable.

    Variables that name certificates are kept, and the returned paths are those certificates.
    """
    path_variables = {
        name for name, value in env.items() if value.startswith("/") and not name.endswith("PATH")
    }
    certificate_variables = {
        name for name in path_variables if re.search(r"(?i)cert|_ca_?(bundle|file|info)", name)
    }
    kept = {
        name: value
        for name, value in env.items()
        if name not in (path_variables | {"GOPATH"}) - certificate_variables
    }
    return kept, tuple(Path(env[name]) for name in certificate_variables)


def check(
    result: Result,
    deadline: Deadline,
    secrets: Secrets,
    withheld: Sequence[str] = (),
    advice: Sequence[str] = (),
) -> None:
    """Refuse the run if `setup` failed.

    `withheld` names variables whose absence may be the cause, and `advice` explains other likely causes.
    """
    if result.exit_code is None:
        raise deadline.passed()
    if result.exit_code:
        output = tail(secrets.redact(result.output))
        sentences = [f"`setup` failed with exit code {result.exit_code}.", *filter(None, advice)]
        if _NO_DATABASE.search(output):
            sentences.append(
                "Services do not run during `setup`. Move migrations and other commands that need one "
                "to `build`, which runs each time that the services start empty."
            )
        if withheld:
            sentences.append(
                f"It was not given {join_names(withheld)}, because a variable that holds a credential "
                "has to be listed in `setup-secrets`."
            )
        sentences.append(f"Its output ends:\n{output}" if output else "It printed nothing.")
        raise Refused(" ".join(sentences), code="setup-failed")


def refuse_leaks(
    values: Mapping[str, str], whole: Iterable[Path], around: Iterable[Path], since: Path, deadline: Deadline
) -> None:
    """Refuse the run if `setup` left one of the secret `values` where the sandbox can read it.

    It searches every file under `whole`, and the files under `around` that are newer than `since`.
    """
    secrets = Secrets(values)
    own_files = dict.fromkeys(_files(whole))
    for path in (*own_files, *_files(around, "-cnewer", str(since))):
        deadline.left()
        name = _secret_in_file(path, secrets)
        # The archives in `around` are a package cache's downloads, which may run to gigabytes.
        if name is None and path in own_files:
            name = _secret_in_archive(path, secrets)
        if name:
            raise Refused(
                f"the value of {name} is in {secrets.redact(str(path))}, which the sandbox can read. "
                "Have `setup` pass it in the environment, or delete the file when it is done.",
                code="setup-leaks-secret",
            )


def _files(places: Iterable[Path], *tests: str) -> list[Path]:
    real = {str(place.resolve()) for place in places}
    starts = sorted(place for place in real if not re.match("/(proc|sys|dev)(/|$)", place))
    # The exit code is ignored: `find` fails on an unreadable folder, which the sandbox cannot read either.
    found = subprocess.run(["find", *starts, *tests, "-print0"], capture_output=True).stdout
    return [Path(os.fsdecode(path)) for path in found.split(b"\0")[:-1]]


def _secret_in_file(path: Path, secrets: Secrets) -> str | None:
    """Return the name of a secret that is in the file's name, symlink target or contents, or None."""
    link_target = str(path.readlink()) if path.is_symlink() else ""
    if name := secrets.found_in(os.fsencode(path.name + link_target)):
        return name
    if (file := folders.open_regular_file(path)) is None:
        return None
    with file:
        data = b""
        while chunk := file.read(_CHUNK_BYTES):
            data = data[-_OVERLAP_BYTES:] + chunk
            if name := secrets.found_in(data):
                return name
    return None


def _secret_in_archive(path: Path, secrets: Secrets) -> str | None:
    """Return the name of a secret that is inside the compressed file at `path`, or None."""
    if (file := folders.open_regular_file(path)) is None:
        return None
    with file:
        start = file.read(8)
        if not archives.is_compressed(start):
            return None
        archive = start + file.read(archives.MAX_BYTES)
    return next(filter(None, map(secrets.found_in, archives.unpacked(archive))), None)
