"""Which files the programs on the job's PATH need. A folder is shown for what it is, never for being near."""

import functools
import os
import re
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

from lockstep_runtime.languages import LANGUAGES

# A folder that holds one of these is an installation and nothing else, so all of it is shown.
_INSTALLATIONS = [marker for each in LANGUAGES for marker in each.installations]
# What an installation still needs when it shares its folder with someone's own files.
_LIBRARIES = ("lib", "lib64", "libexec", "include", "pyvenv.cfg")
# pyenv, rbenv, asdf, mise and their like. Their folder may be a git clone, or hold settings.
_MANAGER_PARTS = ("shims", "bin", "libexec", "lib", "versions", "version", "installs", "plugins", "pyenv.d")
_STORES = {name: place for each in LANGUAGES for name, place in each.stores.items()}
_MANAGERS = {name: place for each in LANGUAGES for name, place in each.managers.items()}
_SHEBANG = re.compile(rb"#!\s*(/\S+)")

IsPrivate = Callable[[Path], bool]


def variables(env: Mapping[str, str]) -> dict[str, str]:
    home = Path(env.get("HOME") or "/nonexistent")
    places = {name: env.get(name) or str(home / usual) for name, usual in (_STORES | _MANAGERS).items()}
    found = {name: place for name, place in places.items() if os.access(place, os.X_OK)}
    if _user_packages(env):
        found["PYTHONUSERBASE"] = str(home / ".local")
    # The machine's git settings may hold a credential, and git stops at a file that it sees but cannot read.
    return found | {"GIT_CONFIG_NOSYSTEM": "1"}


def paths(env: Mapping[str, str], is_private: IsPrivate, is_written: IsPrivate) -> Iterator[Path]:
    """What to show. Some of these do not exist. Nothing that a command could have written is followed."""
    yield from (Path(place) for name, place in variables(env).items() if name in _STORES)
    yield from _user_packages(env)
    folders: set[Path] = set()
    for entry in _entries(env):
        if is_written(entry) or not os.access(entry, os.R_OK | os.X_OK) or not entry.is_dir():
            continue
        real = entry.resolve()
        if is_private(real):
            yield from (file for file in entry.iterdir() if _is_program(file))
        else:
            yield entry
        folders.add(real)
        for program in _programs_elsewhere(real, real.stat().st_mtime_ns):
            if not is_written(program):
                yield program
                folders |= {program.parent.resolve(), program.resolve().parent}
    for folder in folders:
        yield from _around(folder, is_private)


def _entries(env: Mapping[str, str]) -> list[Path]:
    return [Path(entry) for entry in dict.fromkeys(env.get("PATH", "").split(":")) if entry.startswith("/")]


def _user_packages(env: Mapping[str, str]) -> list[Path]:
    """What `pip install --user` put beside ~/.local/bin."""
    base = Path(env.get("HOME") or "/nonexistent", ".local")
    return sorted(base.glob("lib/python3*/site-packages")) if os.access(base, os.X_OK) else []


def _is_program(path: Path) -> bool:
    return os.access(path, os.X_OK) and path.is_file()


@functools.cache
def _programs_elsewhere(folder: Path, _changed: int) -> tuple[Path, ...]:
    """The folder's links that lead out of it, and its scripts' interpreters."""
    from_system = str(folder) in ("/usr/bin", "/usr/sbin")
    near = "/usr/" if from_system else f"{folder}/"
    found = set()
    for entry in os.scandir(folder):
        if entry.is_symlink() and not os.path.realpath(entry).startswith(near):
            found.add(entry.path)
        if not from_system and os.access(entry, os.R_OK | os.X_OK) and entry.is_file():
            with Path(entry).open("rb") as file:
                if shebang := _SHEBANG.match(file.read(256)):
                    found.add(os.fsdecode(shebang[1].partition(b"\0")[0]))
    return tuple(path for path in map(Path, sorted(found)) if _is_program(path))


def _around(folder: Path, is_private: IsPrivate) -> Iterator[Path]:
    """The rest of the installation that a folder of programs belongs to."""
    if "node_modules" in folder.parts:
        yield Path(*folder.parts[: folder.parts.index("node_modules") + 1])
    prefix = folder.parent if folder.name in ("bin", "sbin", "shims", "condabin", "libexec") else folder
    if not os.access(prefix, os.R_OK | os.X_OK) or str(prefix) in ("/", "/usr", "/usr/local"):
        return
    if (prefix / "shims").is_dir() and any((prefix / name).is_dir() for name in ("versions", "installs")):
        yield from (prefix / part for part in _MANAGER_PARTS)
    elif any(any(prefix.glob(marker)) for marker in _INSTALLATIONS):
        yield from [prefix / part for part in _LIBRARIES] if is_private(prefix) else [prefix]
        yield from _base_interpreter(prefix, is_private)
    elif prefix != folder and not is_private(prefix):
        yield from (prefix / part for part in _LIBRARIES)


def _base_interpreter(prefix: Path, is_private: IsPrivate) -> Iterator[Path]:
    settings = prefix / "pyvenv.cfg"
    if os.access(settings, os.R_OK):
        home = re.search(r"^home\s*=\s*(/.*?)\s*$", settings.read_text(errors="replace"), re.MULTILINE)
        base = Path(home[1]).resolve() if home else prefix
        if (
            home
            and not is_private(base)
            and not any((up / settings.name).exists() for up in (base, base.parent))
        ):
            yield Path(home[1])
            yield from _around(base, is_private)
