"""Read the Compose files that a `docker compose` command uses."""

import posixpath
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from lockstep.init.checkout import Checkout, as_list, as_table, as_text, as_texts, join
from lockstep.init.ci import shell
from lockstep.init.ci.expressions import UNKNOWN
from lockstep.init.ci.workflows import Container

_FILES = ("compose.yaml", "compose.yml", "docker-compose.yaml", "docker-compose.yml")
_VARIABLE = re.compile(r"\$(?:(\w+)|\{(\w+)(?::?([-?])([^}]*))?\})")
_COMMAND = re.compile(r"docker[ -]compose ")
# The options of Compose, and of its `run` and `exec`, that are followed by a value.
_VALUE_OPTIONS = (
    *("-f", "--file", "-p", "--project-name", "--env-file", "--profile", "--progress", "--ansi"),
    *("-e", "--env", "--name", "-u", "--user", "-v", "--volume", "-w", "--workdir", "--entrypoint"),
)


@dataclass(frozen=True)
class Service:
    container: Container
    folder: str | None  # where its image is built from, if it is the repository's own code


@dataclass(frozen=True)
class Invocation:
    """A `docker compose` command."""

    verb: str
    arguments: list[str]  # the first service's name, and every word after it
    env: dict[str, str]  # what `-e` sets
    services: dict[str, Service]


def read(words: list[str], here: Checkout, env: Mapping[str, str]) -> Invocation | None:
    """Return what a command asks of Compose, or None if it starts some other program."""
    if not _COMMAND.match(" ".join(words)):
        return None
    # CI sees only what is committed. The user's own `.env` or override file may hold real secrets.
    here = replace(here, commit=here.commit or "HEAD")
    rest = words[2:] if words[0] == "docker" else words[1:]
    before = _take_leading_options(rest)
    verb = rest.pop(0) if rest else ""
    pairs = shell.take_option(_take_leading_options(rest), "-e", "--env")
    files = shell.take_option(before, "-f", "--file") or _default_files(here, env)
    # Compose resolves every path from the folder of its first file.
    project = here.at(join(here.folder, posixpath.dirname(files[0]))) if files else here
    env_files = shell.take_option(before, "--env-file")
    variables = {**(_dotenv(here, env_files[0]) if env_files else _dotenv(project, ".env")), **env}
    declared: dict[str, dict[str, Any]] = {}
    for file in files:
        for name, service in as_table(here.yaml(file).get("services")).items():
            earlier, later = declared.get(name, {}), as_table(service)
            declared[name] = earlier | later | {"environment": _environment(earlier) | _environment(later)}
    services = {name: _service(table, project, variables) for name, table in declared.items()}
    return Invocation(verb, rest, dict(pair.split("=", 1) for pair in pairs if "=" in pair), services)


def _take_leading_options(words: list[str]) -> list[str]:
    taken = []
    while words and words[0].startswith("-"):
        taken.append(words.pop(0))
        if taken[-1] in _VALUE_OPTIONS and words:
            taken.append(words.pop(0))
    return taken


def _default_files(here: Checkout, env: Mapping[str, str]) -> list[str]:
    if env.get("COMPOSE_FILE"):
        return env["COMPOSE_FILE"].split(":")
    files = [name for name in _FILES if here.has(name)][:1]
    return files + [name.replace(".y", ".override.y") for name in files]


def _environment(service: Mapping[str, Any]) -> dict[str, Any]:
    pairs = (each.partition("=") for each in as_texts(service.get("environment")))
    return as_table(service.get("environment")) or {key: value or f"${key}" for key, _, value in pairs}


def _service(table: Mapping[str, Any], project: Checkout, variables: Mapping[str, str]) -> Service:
    def value(found: re.Match[str]) -> str:
        default = found[4] if found[3] == "-" else UNKNOWN
        return variables.get(found[1] or found[2]) or default

    def filled(text: object) -> str:
        return _VARIABLE.sub(value, as_text(text))

    settings: dict[str, str] = {}
    for file in as_texts(table.get("env_file")):
        settings |= _dotenv(project, file)
    settings |= {key: filled(text) for key, text in table["environment"].items()}
    container = Container(
        filled(table.get("image")), settings, tuple(map(filled, as_list(table.get("ports"))))
    )
    if "build" not in table:
        return Service(container, None)
    context = filled(as_table(table["build"]).get("context") or table["build"])
    return Service(container, join(project.folder, context))


def _dotenv(here: Checkout, name: str) -> dict[str, str]:
    pairs = re.findall(r"(?m)^(?:export )?(\w+)=(.*?)(?: +#.*)?$", here.text(name))
    return {key: shell.unquote(value.strip()) for key, value in pairs}
