"""Enough of a repository on a forge for `init` to draft its first spec."""

import functools
import posixpath
import tomllib

from lockstep.bundled import DATA
from lockstep.org.clone import Clone
from lockstep_runtime.git import Git


@functools.cache
def _telling_names() -> frozenset[str]:
    toolchains = tomllib.loads((DATA / "specs/toolchains.toml").read_text(encoding="utf-8"))["toolchain"]
    conditions = (rule["if"] for toolchain in toolchains for rule in toolchain.get("rules", ()))
    return frozenset(posixpath.basename(condition.partition(":")[0]) for condition in conditions)


def lay_out(clone: Clone) -> Git:
    """Give a clone an index, and the few files that `init` reads. Git refuses a path that leads out."""
    clone.git.run("read-tree", "refs/base")
    paths = [p for p in clone.under(".") if p.count("/") < 4 and posixpath.basename(p) in _telling_names()]
    clone.prefetch(paths)
    for path in paths:
        (clone.git.path / path).parent.mkdir(parents=True, exist_ok=True)
        (clone.git.path / path).write_bytes(clone.read(path) or b"")
    return clone.git
