"""A private virtualenv for the project.

It may read the packages of PATH's `python`, but never changes them.
"""

import configparser
import shlex
import shutil
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from importlib import resources
from itertools import chain
from pathlib import Path

import msgspec

from lockstep_runtime.errors import Refused
from lockstep_runtime.formats import Frozen
from lockstep_runtime.languages.language import Installation
from lockstep_runtime.languages.python import installs, unittest_hook, versions
from lockstep_runtime.text.truncate import tail

# Files of this kind are read in the order of their names, so what `setup` installs comes first.
_INHERITED = "zz-lockstep-inherited.pth"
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
    minor: int
    pip_wheels: tuple[str, ...]


@dataclass
class PrivatePython:
    """The `Environment` for Python: a virtualenv that belongs to this run."""

    installation: Installation
    folder: Path
    support: Path
    inherited: tuple[Path, ...]
    advice: str

    def env(self, path: str) -> dict[str, str]:
        """Return the variables that make the package managers install into this virtualenv."""
        return {
            "PATH": f"{self.folder}/bin:{path}",
            "VIRTUAL_ENV": str(self.folder),
            "UV_PROJECT_ENVIRONMENT": str(self.folder),
            "UV_COMPILE_BYTECODE": "1",  # the sandbox cannot write it later
            "POETRY_VIRTUALENVS_CREATE": "true",
            "PIP_REQUIRE_VIRTUALENV": "1",
            "PIP_USER": "0",
        }

    def sandbox_env(self, env: Mapping[str, str]) -> dict[str, str]:
        """Return a PYTHONPATH on which any Python in the sandbox finds lockstep's pytest plugin."""
        return {"PYTHONPATH": ":".join(filter(None, [env.get("PYTHONPATH"), str(self.support)]))}

    def repair(self) -> bool:
        """Put pip back if uv has replaced the virtualenv, as it does to get the project's own Python."""
        sites = _sites(self.folder)
        if not sites or any((site / _INHERITED).exists() for site in sites):
            return False
        self.inherited = ()
        self.advice = ""
        (sites[0] / _INHERITED).write_text(f"{_on_path(_lend_pip(self.folder / 'lent'))}\n")
        _write_scripts(self.folder, sites[0].parent.name.removeprefix("python"), ())
        return True

    def finish(self, tracked: list[str]) -> None:
        """Make every install of this project import the workspace's files."""
        root = self.installation.root
        project = self.installation.project
        checkout = self.installation.checkout
        own = [cfg.parent for folder in {root, project} for cfg in folder.glob("*/pyvenv.cfg")]
        for venv in (self.folder, *own):
            for site in _sites(venv):
                seen = (site, *self.inherited) if venv == self.folder else (site,)
                first = installs.source_folders(seen, root, checkout, tracked)
                lines = [f"import sys; sys.path.insert(0, {str(folder)!a})" for folder in first]
                lines += [_on_path(self.support), _add_unittest_plugin(site)]
                (site / "lockstep.pth").write_text("\n".join([*lines, ""]))
        if any(project.glob("src/*/__init__.py")):  # read last, so it serves only where nothing installed it
            (_sites(self.folder)[0] / "zz-lockstep-src.pth").write_text(f"{_on_path(project / 'src')}\n")

    @property
    def readable(self) -> tuple[Path, ...]:
        return (self.folder, self.support, *self.inherited)


def create(installation: Installation, plugin: str) -> PrivatePython:
    """Create the virtualenv, with pip, the pytest plugin named `plugin`, and any inherited packages."""
    venv = installation.folder / "venv"
    support = installation.folder / "support"
    _write_support(support, plugin)
    declared = versions.declarations(installation)
    found, is_ours = _make_venv(venv, installation, declared)
    inherited = () if is_ours or not installation.inherits else tuple(map(Path, found.sites))
    site = _sites(venv)[0]
    hooks = venv / "inherited"
    installs.copy_hooks(inherited, hooks, installation.checkout, installation.root, Path(found.prefix))
    pip = [Path(wheel) for wheel in found.pip_wheels]
    if not pip and not any((folder / "pip").is_dir() for folder in inherited):
        pip = [_lend_pip(venv / "lent")]
    lines = [_on_path(path) for path in (hooks, *inherited, *pip)]
    lines.append(f"import site; site.addsitedir({str(hooks)!a})")
    (site / _INHERITED).write_text("".join(f"{line}\n" for line in lines))
    _write_scripts(venv, site.parent.name.removeprefix("python"), inherited)
    advice = next((each.advice(found.minor) for each in declared if found.minor not in each.minors), "")
    return PrivatePython(installation, venv, support, inherited, advice)


def _add_unittest_plugin(site: Path) -> str:
    """Install the plugin for unittest, and return the line for a .pth file that activates it in a test run.

    It goes among the installed packages, because `coverage run` would count it anywhere else.
    """
    hook = f"{unittest_hook.PLUGIN}_hook"
    modules = {
        hook: "unittest_hook.py",
        unittest_hook.PLUGIN: "unittest_plugin.py",
        f"{unittest_hook.PLUGIN}_django": "django_snapshot.py",
    }
    for name, source in modules.items():
        (site / f"{name}.py").write_bytes((resources.files(__package__) / source).read_bytes())
    is_test_run = f"{unittest_hook.SETTINGS_VARIABLE!r} in os.environ and sys.version_info >= (3, 7)"
    return f"import os, sys; {is_test_run} and __import__({hook!r}).watch_imports()"


def _lend_pip(folder: Path) -> Path:
    """Copy lockstep's own pip for a Python that has none. A copy shows none of lockstep's other packages."""
    shutil.copytree(str(resources.files("pip")), folder / "pip")
    return folder


def _on_path(folder: Path) -> str:
    """Return a line for a .pth file that adds `folder` to the path.

    Python reads .pth files in the locale's encoding, which may be ASCII.
    """
    return str(folder) if str(folder).isascii() else f"import sys; sys.path.append({str(folder)!a})"


def _make_venv(
    venv: Path, installation: Installation, declared: Sequence[versions.DeclaredPython]
) -> tuple[_Interpreter, bool]:
    """Create the virtualenv, with the `declared` version of Python if that is allowed and installed.

    Return the interpreter's details, and whether it is lockstep's own. lockstep's own interpreter is used,
    without its packages, only if PATH has no working Python.
    """
    probe = installation.folder / "probe.py"
    probe.write_bytes((resources.files(__package__) / "probe.py").read_bytes())
    path = installation.env.get("PATH")
    output = ""

    def create_with(python: str) -> _Interpreter | None:
        nonlocal output
        shutil.rmtree(venv, ignore_errors=True)  # what an earlier Python has left
        # In the project's folder, so that a version manager reads its .python-version.
        exit_code, output = installation.run([python, str(probe), str(venv)])
        if exit_code != 0:
            return None
        return msgspec.json.decode(output.strip().split("\n")[-1], type=_Interpreter)

    on_path = list(filter(None, (shutil.which(name, path=path) for name in ("python", "python3"))))
    for wanted in declared if installation.may_choose_version else ():
        for python in chain(on_path, versions.interpreters(wanted.minors, installation)):
            if (found := create_with(python)) and found.minor in wanted.minors:
                return found, False
    for python, is_ours in (*((each, False) for each in on_path), (sys.executable, True)):
        if found := create_with(python):
            return found, is_ours
    raise Refused(f"no virtualenv could be made for the project:\n{tail(output)}", code="virtualenv-failed")


def _sites(venv: Path) -> list[Path]:
    return sorted(venv.glob("lib/*/site-packages"))


def _write_support(support: Path, plugin: str) -> None:
    """Write the plugin as an installed package, so that pytest finds it without a flag."""
    info = support / f"{plugin}-1.dist-info"
    info.mkdir(parents=True)
    (info / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {plugin}\nVersion: 1\n")
    (info / "entry_points.txt").write_text(f"[pytest11]\n{plugin} = {plugin}\n")
    (support / f"{plugin}.py").write_bytes((resources.files(__package__) / "pytest_plugin.py").read_bytes())


def _write_scripts(venv: Path, version: str, inherited: tuple[Path, ...]) -> None:
    """Write console scripts for pip and the inherited packages that start the virtualenv's Python.

    The packages' own scripts start the other Python, and `pip` would install there.
    """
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
