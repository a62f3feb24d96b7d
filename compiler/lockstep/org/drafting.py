"""Enough of a repository on a forge for `init` to draft its first spec."""

import posixpath

from lockstep.org.clone import Clone
from lockstep_runtime.git import Git
from lockstep_runtime.languages import STARTERS

_TELLING = {name for each in STARTERS for name in each.reads}


def lay_out(clone: Clone) -> Git:
    """Give a clone an index, and the few files that `init` reads. Git refuses a path that leads out."""
    clone.git.run("read-tree", "refs/base")
    paths = [p for p in clone.under(".") if p.count("/") < 4 and posixpath.basename(p) in _TELLING]
    clone.prefetch(paths)
    for path in paths:
        (clone.git.path / path).parent.mkdir(parents=True, exist_ok=True)
        (clone.git.path / path).write_bytes(clone.read(path) or b"")
    return clone.git
