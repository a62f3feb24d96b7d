"""Finds a repository's guides for agents, such as CLAUDE.md, and the files that they import.

The model is told that the maintainers wrote these files, so no run may change any of them. The floor protects
the guides by name. What they import or link to depends on the commit, so each job adds that to its plan.
"""

import os
import posixpath
import re
from collections import deque
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from markdown_it import MarkdownIt
from msgspec.structs import replace

from lockstep_runtime.git.repository import LINK, SUBMODULE, Git
from lockstep_runtime.plan import Plan
from lockstep_runtime.text.decoding import decode_text
from lockstep_runtime.text.globs import escape_glob

# In each folder, the model is shown the first of these groups that has any text.
GROUPS = (("AGENTS.md",), ("CLAUDE.md", ".claude/CLAUDE.md"))
MAX_HOPS = 5
MAX_FILES = 50
SEARCHED_CHARACTERS = 100_000

# Only prose is imported. Importing `package.json` would protect it, and so refuse every dependency update.
_IMPORT = re.compile(
    r"(?i)(?<![^\s(*])@((?:\\ |[^\s\\@]){1,500}?\.(?:mdx?|markdown|txt|rst|adoc))"
    r"(?:#[\w-]*)?(?=[.,;:!?)*]*(?!\S))"
)
_MARKDOWN = MarkdownIt("zero").enable(["code", "fence", "list", "blockquote", "backticks"])


class GuideFile(NamedTuple):
    path: str
    text: str
    stored_at: str  # differs from `path` if that is a symlink


def shown_guides(git: Git, commit: str, plan: Plan) -> Iterator[list[GuideFile]]:
    """Yield the files that the model is shown for each folder: its guide, and then the guide's imports."""
    for folder in _folders(plan):
        groups = (_with_imports(git, commit, folder, names) for names in GROUPS)
        yield next(filter(None, ([file for file in group if file.text] for group in groups)), [])


def protecting_guides(plan: Plan, git: Git, *commits: str) -> Plan:
    """Return `plan` with every file protected that a guide in one of `commits` imports or links to.

    That includes a guide which the model is not shown, because other agents read it.
    """
    paths = {
        file.stored_at
        for commit in dict.fromkeys(commits)
        for folder in _folders(plan)
        for names in GROUPS
        for file in _with_imports(git, commit, folder, names)
    }
    globs = ("/" + escape_glob(path) for path in sorted(paths))
    return replace(plan, protect=(*plan.protect, *globs))


def imports_in(text: str) -> list[str]:
    """Return the paths that `text` imports with `@path`. Code spans and code blocks import nothing."""
    if "@" not in text:
        return []
    lines = (token.children or () for token in _MARKDOWN.parse(text[:SEARCHED_CHARACTERS]))
    words = (token.content for line in lines for token in line if token.type == "text")
    return [path.replace("\\ ", " ") for each in words for path in _IMPORT.findall(each)]


def _folders(plan: Plan) -> list[str]:
    return list(dict.fromkeys([".", *(project.dir for project in plan.all_projects)]))


def _with_imports(git: Git, commit: str, folder: str, names: Sequence[str]) -> list[GuideFile]:
    """Return the named guides in `folder` that exist, followed by their imports, the nearest first."""
    found: dict[str, GuideFile] = {}
    waiting = deque((posixpath.normpath(f"{folder}/{name}"), 0) for name in names)
    tried: set[str] = set()
    while waiting and len(tried) < MAX_FILES:
        path, hops = waiting.popleft()
        if path in tried:
            continue
        tried.add(path)
        if (file := _read(git, commit, path)) is None:
            continue
        found.setdefault(file.stored_at, file)
        for reference in imports_in(file.text) if hops < MAX_HOPS else ():
            if imported := _beside(file.stored_at, reference):
                waiting.append((imported, hops + 1))
    return list(found.values())


def _read(git: Git, commit: str, path: str) -> GuideFile | None:
    """Read a file from the commit, following one symlink inside the repository."""
    entry = git.files(commit, path).get(path)
    if entry is None or entry.mode == SUBMODULE:
        return None
    content = git.blobs([entry.id])[0] or b""
    if entry.mode != LINK:
        return GuideFile(path, decode_text(content).strip(), path)
    target = _beside(path, os.fsdecode(content))
    entry = git.files(commit, target).get(target) if target else None
    if target is None or entry is None or entry.mode in (LINK, SUBMODULE):
        return None
    return GuideFile(path, decode_text(git.blobs([entry.id])[0] or b"").strip(), target)


def _beside(path: str, reference: str) -> str | None:
    """Resolve `reference` against the folder of `path`. Return None if it leaves the repository."""
    target = posixpath.normpath(posixpath.join(posixpath.dirname(path), reference))
    is_outside = target.split("/")[0] in ("", ".", "..") or reference.startswith("~")
    # Git would read a leading colon as the start of a pattern.
    return None if is_outside or target.startswith(":") or not target.isprintable() else target
