"""A folder of the repository, as `init` reads it."""

import json
import posixpath
import re
import tomllib
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError

from lockstep_runtime.errors import BadInput
from lockstep_runtime.git.repository import Git
from lockstep_runtime.text.decoding import decode_text

_MAX_YAML_KB = 512
_SIDE_FOLDER = re.compile(
    r"(?i)(^|/)(\.[^/.][^/]*|[^/]*\{\{[^/]*|_*(tests?|testdata|docs?|examples?|samples?|demos?|fixtures?|templates?"
    r"|e2e|playwright|cypress|fuzz|bench\w*|vendor|third.party|contrib|scripts?|tools?|website|playground)_*)(/|$)"
)


class UnreadableYaml(Exception):
    """A YAML file cannot be used. The message says why, and is worded to follow the file's name."""


@dataclass(frozen=True)
class Checkout:
    """One folder of a repository. Names are relative to that folder."""

    root: Path
    paths: tuple[str, ...]  # every file of the repository, from its root
    folder: str = "."
    commit: str = ""  # if set, files are read from this commit, and not as the user has them

    @classmethod
    def of(cls, git: Git) -> "Checkout":
        """Return the repository's root, with every file that git does not ignore."""
        listed = git.text("ls-files", "-z", "--cached", "--others", "--exclude-standard").split("\0")
        return cls(git.path, _own_files(listed))

    @classmethod
    def at_commit(cls, git: Git, commit: str) -> "Checkout":
        """Return the repository's root as it was at `commit`."""
        return cls(git.path, _own_files(git.files(commit)), commit=commit)

    def at(self, folder: str) -> "Checkout":
        """Return the folder at this path from the repository's root."""
        return self if folder == self.folder else replace(self, folder=folder)

    @property
    def parent(self) -> "Checkout | None":
        return None if self.folder == "." else self.at(posixpath.dirname(self.folder) or ".")

    @cached_property
    def files(self) -> list[str]:
        prefix = "" if self.folder == "." else f"{self.folder}/"
        return [path.removeprefix(prefix) for path in self.paths if path.startswith(prefix)]

    def has(self, name: str) -> bool:
        return join(self.folder, name) in self.paths

    def text(self, name: str) -> str:
        """Return a file's text, or "" if it is missing or leads out of the repository."""
        if self.commit:
            path = join(self.folder, name)
            (content,) = Git(self.root).blobs([f"{self.commit}:{path}"]) if self.has(name) else [None]
            return decode_text(content or b"")
        try:
            file = (self.root / self.folder / name).resolve()
            is_inside = file.is_relative_to(self.root.resolve())
            return decode_text(file.read_bytes()) if is_inside and file.is_file() else ""
        except (OSError, ValueError, RuntimeError):  # a name that no file can have, or a loop of links
            return ""

    def value(self, name: str, key: str) -> Any:
        """Return the value at a dotted key in a JSON or TOML file, or None.

        A broken file is an error, unless it is a test's data or a template, which may be broken on purpose.
        """
        text = self.text(name)
        try:
            value = json.loads(text or "{}") if name.endswith(".json") else tomllib.loads(text)
        except ValueError as error:
            if is_side_folder(posixpath.dirname(join(self.folder, name))):
                return None
            path = self.root / self.folder / name
            raise BadInput(f"{path} cannot be read: {error}", code="file-unreadable") from error
        for part in filter(None, key.split(".")):
            value = value.get(part) if isinstance(value, dict) else None
        return value

    def yaml(self, name: str) -> dict[str, Any]:
        """Return a YAML file's keys. Every scalar stays text, so that version 3.10 does not become 3.1."""
        text = self.text(name)
        if len(text) > _MAX_YAML_KB * 1024:
            raise UnreadableYaml(f"{join(self.folder, name)} is larger than {_MAX_YAML_KB} KB")
        # The forges accept a tab at the end of a line, and ruamel.yaml does not.
        text = "\n".join(line.rstrip(" \t") for line in text.splitlines())
        try:
            documents = list(YAML(typ="base", pure=True).load_all(f"{text}\n"))
        except (YAMLError, ValueError, TypeError, OverflowError, AssertionError, RecursionError) as error:
            mark = getattr(error, "problem_mark", None)
            where = f" at line {mark.line + 1}" if mark else ""
            raise UnreadableYaml(f"{join(self.folder, name)} is not valid YAML{where}") from error
        return as_table(documents[0] if documents else None)


def _own_files(paths: Iterable[str]) -> tuple[str, ...]:
    return tuple(path for path in paths if path and "node_modules/" not in path)


def join(folder: str, path: str) -> str:
    return posixpath.normpath(posixpath.join(folder, path))


def is_side_folder(folder: str) -> bool:
    """Return whether a folder holds tests, examples, templates or tools, and not the product itself."""
    return bool(_SIDE_FOLDER.search(folder))


def is_within(path: str, folder: str) -> bool:
    """Return whether `path` is `folder` or lies below it."""
    return folder in (".", path) or path.startswith(f"{folder}/")


def relative(path: str, folder: str) -> str:
    """Return the way from `folder` to `path`. Both start at the repository's root."""
    return posixpath.relpath(f"/{path}", f"/{folder}")


def as_table(value: object) -> dict[str, Any]:
    """Return a mapping with YAML's `<<` key merged in, or an empty one for any other value."""
    if not isinstance(value, dict):
        return {}
    merged = [each for each in as_list(value.get("<<")) if isinstance(each, dict)]
    pairs = (pair for table in (*merged, value) for pair in table.items())
    return {key: item for key, item in pairs if isinstance(key, str) and key != "<<"}


def as_list(value: object) -> list[Any]:
    """Return a list as it is, and a single value as a list of one."""
    if isinstance(value, list):
        return value
    return [value] if value else []


def as_text(value: object) -> str:
    return value if isinstance(value, str) else ""


def as_texts(value: object) -> list[str]:
    return [item for item in as_list(value) if isinstance(item, str)]
