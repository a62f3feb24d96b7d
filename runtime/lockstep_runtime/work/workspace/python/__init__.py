"""A private virtualenv for the project. It sees, and never changes, the packages of PATH's `python`."""

import configparser
import shlex
import shutil
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from importlib import resources
from pathlib import Path

import msgspec

from lockstep_runtime.errors import Refused
from lockstep_runtime.formats import Frozen
from lockstep_runtime.text.cutting import tail
from lockstep_runtime.work.ending import Deadline
from lockstep_runtime.work.sandbox.process import run_process
from lockstep_runtime.work.workspace.python import installs

PLUGIN = "lockstep_pytest"
# Valid as shell and as Python. A plain #! line cannot hold a space.
_SCRIPT = """#!/bin/sh
'''exec' {python} "$0" "$@"
' '''
import sys
from {module} import {first}
if __name__ == "__main__":
    sys.exit({function}())
"""


class _Interpreter(Frozen, frozen=True):
    sites: tuple[str, ...]
    prefix: str
    pip_wheels: tuple[str, ...]


@dataclass(frozen=True)
class PrivatePython:
    venv: Path
    support: Path
    inherited: tuple[Path, ...]

    def env(self, path: str) -> dict[str, str]:
        """What makes pip, uv and Poetry land here."""
        return {
            "PATH": f"{self.venv}/bin:{path}",
            "VIRTUAL_ENV": str(self.venv),
            "UV_PROJECT_ENVIRONMENT": str(self.venv),
            "UV_COMPILE_BYTECODE": "1",  # the sandbox cannot write it later
            "POETRY_VIRTUALENVS_CREATE": "true",
            "PIP_REQUIRE_VIRTUALENV": "1",
            "PIP_USER": "0",
        }

    def finish(self, root: Path, project: Path, checkout: Path, tracked: list[str]) -> None:
        """After `setup`: make every install of this project lead to the workspace's files."""
        own = [cfg.parent for folder in {root, project} for cfg in folder.glob("*/pyvenv.cfg")]
        for venv in (self.venv, *own):
            for site in _sites(venv):
                seen = (site, *self.inherited) if venv == self.venv else (site,)
                first = installs.source_folders(seen, root, checkout, tracked)
                lines = [f"import sys; sys.path.insert(0, {str(folder)!a})" for folder in first]
                (site / "lockstep.pth").write_text("\n".join([*lines, _on_path(self.support), ""]))

    @property
    def readable(self) -> tuple[Path, ...]:
        return (self.venv, self.support, *self.inherited)


def create(
    folder: Path, root: Path, project: Path, checkout: Path, env: Mapping[str, str], deadline: Deadline
) -> PrivatePython:
    venv, support = folder / "venv", folder / "support"
    _write_support(support)
    found, is_ours = _make_venv(venv, folder / "probe.py", project, env, deadline)
    inherited = () if is_ours else tuple(map(Path, found.sites))
    site = _sites(venv)[0]
    hooks = venv / "inherited"
    installs.copy_hooks(inherited, hooks, checkout, root, Path(found.prefix))
    lines = [_on_path(path) for path in (hooks, *inherited, *map(Path, found.pip_wheels))]
    lines.append(f"import site; site.addsitedir({str(hooks)!a})")
    # Files of this kind are read in the order of their names, so what `setup` installs comes first.
    (site / "zz-lockstep-inherited.pth").write_text("".join(f"{line}\n" for line in lines))
    _write_scripts(venv, site.parent.name.removeprefix("python"), inherited)
    return PrivatePython(venv, support, inherited)


def _on_path(folder: Path) -> str:
    """A line of a .pth file. Python reads those in the locale's encoding, which may be ASCII."""
    return str(folder) if str(folder).isascii() else f"import sys; sys.path.append({str(folder)!a})"


def _make_venv(
    venv: Path, probe: Path, project: Path, env: Mapping[str, str], deadline: Deadline
) -> tuple[_Interpreter, bool]:
    """With no working Python on PATH, lockstep's own interpreter serves, without its packages."""
    probe.write_bytes((resources.files(__name__) / "probe.py").read_bytes())
    on_path = [shutil.which(name, path=env.get("PATH")) for name in ("python", "python3")]
    for python, is_ours in (*((each, False) for each in on_path if each), (sys.executable, True)):
        # In the project's folder, so that a version manager reads its .python-version.
        result = run_process([python, str(probe), str(venv)], cwd=project, env=env, timeout=deadline.left())
        if result.exit_code == 0:
            return msgspec.json.decode(result.output.strip().split("\n")[-1], type=_Interpreter), is_ours
    raise Refused(f"no virtualenv could be made for the project:\n{tail(result.output)}")


def _sites(venv: Path) -> list[Path]:
    return sorted(venv.glob("lib/*/site-packages"))


def _write_support(support: Path) -> None:
    """The plugin as an installed package, which pytest finds on its path with no flag."""
    info = support / f"{PLUGIN}-1.dist-info"
    info.mkdir(parents=True)
    (info / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {PLUGIN}\nVersion: 1\n")
    (info / "entry_points.txt").write_text(f"[pytest11]\n{PLUGIN} = {PLUGIN}\n")
    (support / f"{PLUGIN}.py").write_bytes((resources.files(__name__) / "pytest_plugin.py").read_bytes())


def _write_scripts(venv: Path, version: str, inherited: tuple[Path, ...]) -> None:
    """The inherited packages' own scripts start the other Python, where `pip` would install."""
    scripts: dict[str, str] = {}
    for listing in (file for site in reversed(inherited) for file in site.glob("*-info/entry_points.txt")):
        parser = configparser.ConfigParser(delimiters=("=",), interpolation=None, strict=False)
        parser.optionxform = str  # type: ignore[method-assign, assignment]
        try:
            parser.read(listing, encoding="utf-8")
            scripts |= dict(parser.items("console_scripts"))
        except (configparser.Error, UnicodeDecodeError):
            continue
    scripts |= dict.fromkeys(("pip", "pip3", f"pip{version}"), "pip._internal.cli.main:main")
    python = shlex.quote(str(venv / "bin/python"))
    for name, target in scripts.items():
        module, _, function = (part.strip() for part in target.split("[")[0].partition(":"))
        script = venv / "bin" / name
        if function and "/" not in name and not script.exists():
            first = function.split(".")[0]
            script.write_text(_SCRIPT.format(python=python, module=module, first=first, function=function))
            script.chmod(0o755)
