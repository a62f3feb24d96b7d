"""The rule that a change leaves no conflict unresolved. Both the work job and the write job check it."""

import re

from lockstep_runtime.git.merge import Merge, undisplaced
from lockstep_runtime.git.repository import Git

# A merge with several common ancestors nests one conflict in another, with longer markers.
_MARKER = re.compile(rb"(?m)^(?:<{7,}|\|{7,}|>{7,})(?: .*)?\r?$")
# This one is also how some documents underline a heading, so it counts only in a file that had a conflict.
_DIVIDER = re.compile(rb"(?m)^={7}\r?$")


def conflict_problems(source: Git, merge: Merge, git: Git, tree: str) -> list[str]:
    """Return a message for each file of `tree` that still shows a conflict.

    `source` holds the commits of `merge`, and `git` holds `tree` and the merged tree. A file may keep the
    lines that look like markers and that were there before, as in a page about git.
    """
    edited = (file.path for file in git.change_between(merge.tree, tree))
    paths = list(dict.fromkeys([*merge.conflicts, *edited]))
    problems = []
    for path, content in zip(paths, git.blobs(f"{tree}:{path}" for path in paths), strict=True):
        if content is None:
            continue
        if path in merge.conflicts:
            patterns, earlier = [_MARKER, _DIVIDER], [merge.ours, merge.theirs]
        else:
            patterns, earlier = [_MARKER], [merge.tree]
        before = b"\n".join(each or b"" for each in source.blobs(f"{name}:{path}" for name in earlier))
        if any(len(pattern.findall(content)) > len(pattern.findall(before)) for pattern in patterns):
            problems.append(f"{path} still has conflict markers")
        elif path in merge.conflicts and undisplaced(path) != path:
            problems.append(f"{path} is git's temporary name for a file; move it or delete it")
    return problems
