"""A private npm prefix for `npm install --global`, Corepack, and the reporter that Node loads."""

import json
import os
import shlex
import shutil
from collections.abc import Mapping
from dataclasses import dataclass
from importlib import resources
from pathlib import Path

from lockstep_runtime.languages.language import Installation
from lockstep_runtime.languages.selection import shim_text

_REPORTER = "reporter.cjs"
_LOADED_BY_REPORTER = ("selector.cjs", "jasmine.cjs")


@dataclass(frozen=True)
class PrivatePrefix:
    """The `Environment` for Node: an npm prefix that belongs to this run."""

    folder: Path
    job_path: str
    advice: str = ""

    @property
    def readable(self) -> tuple[Path, ...]:
        return (self.folder,)

    def env(self, path: str) -> dict[str, str]:
        return {"PATH": f"{self.folder}/bin:{path}", "npm_config_prefix": str(self.folder)}

    def repair(self) -> bool:
        return False

    def finish(self, tracked: list[str]) -> None:
        for name in (_REPORTER, *_LOADED_BY_REPORTER):
            (self.folder / name).write_bytes((resources.files(__package__) / name).read_bytes())
        # Bun loads no script for lockstep, so a shim stands in for it.
        if bun := shutil.which("bun", path=self.env(self.job_path)["PATH"]):
            self._bun_shim.parent.mkdir(exist_ok=True)
            self._bun_shim.write_text(f"#!/usr/bin/env bash\nreal={shlex.quote(bun)}\n{shim_text('bun.sh')}")
            self._bun_shim.chmod(0o755)

    @property
    def _bun_shim(self) -> Path:
        return self.folder / "shims/bun"

    def sandbox_env(self, env: Mapping[str, str]) -> dict[str, str]:
        quoted = json.dumps(str(self.folder / _REPORTER), ensure_ascii=False)
        needed = {"NODE_OPTIONS": f"{env.get('NODE_OPTIONS', '')} --require {quoted}".lstrip()}
        if self._bun_shim.exists():
            needed["PATH"] = f"{self._bun_shim.parent}:{env.get('PATH', os.defpath)}"
        return needed


def create(installation: Installation) -> PrivatePrefix:
    """Create the prefix's folders and return the prefix."""
    folder = installation.folder / "node"
    for part in ("bin", "lib"):
        (folder / part).mkdir(parents=True)
    return PrivatePrefix(folder, installation.env.get("PATH", os.defpath))
