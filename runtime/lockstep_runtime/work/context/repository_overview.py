"""Context about the repository itself: its AGENTS.md or CLAUDE.md, and a map of its files."""

import os
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from lockstep_runtime.job.context import Job
from lockstep_runtime.record import Finding
from lockstep_runtime.rules import guides
from lockstep_runtime.rules.guides import GuideFile
from lockstep_runtime.text.truncate import cut, pluralize
from lockstep_runtime.triggers.approval import Approval
from lockstep_runtime.triggers.gate import is_trusted
from lockstep_runtime.work.text_screen import Screen, untrusted

GUIDE_CHARACTERS = 30_000
MAP_CHARACTERS = 5_000
_CUT = "\n[read_file has the rest]"


def repository_sections(job: Job, approval: Approval, paths: Sequence[str], screen: Screen) -> Iterator[str]:
    """Yield sections of the prompt with the repository's guides and its file map.

    The guides are left out if the policy denies `read_file`, and the map if it denies `list_files`.
    """
    plan = job.plan
    # The model follows a guide's instructions, so an untrusted branch's version is not used.
    commit = approval.base if is_trusted(job, approval) else job.event.head
    if "read_file" not in plan.deny_tools:
        yield from _guide_sections(guides.shown_guides(job.git, commit, plan), screen)
    if paths and "list_files" not in plan.deny_tools:
        shown = screen.secrets.redact(os.fsencode(tree_map(paths)).decode(errors="replace"))
        if not screen.blocking(shown, "map"):
            yield f"The repository has {pluralize(len(paths), 'file')}:\n{untrusted(shown, 'map')}"


def _guide_sections(by_folder: Iterable[Sequence[GuideFile]], screen: Screen) -> Iterator[str]:
    """Yield a section for each file, once. A folder's guide shares its room with the files it imports."""
    seen: set[str] = set()
    for files in by_folder:
        room = GUIDE_CHARACTERS
        for path, text, stored_at in files:
            if stored_at in seen:
                continue
            seen.add(stored_at)
            if "\N{REPLACEMENT CHARACTER}" in text:
                advice = f"{path} has characters that cannot be read as Unicode; save it as UTF-8"
                screen.state.findings.note(Finding("context.not_unicode", where=path, text=advice))
            shown = cut(screen.secrets.redact(text), max(room, len(_CUT)), _CUT)
            # Guides often name a token or hold a comment, which would be a finding in every run.
            if not (screen.blocks and screen.blocking(shown, path)):
                room -= len(shown)
                yield f"The maintainers' {path} says:\n{shown}"


def tree_map(paths: Sequence[str]) -> str:
    """Return a map of the files with a line for each folder.

    The shallowest folders also list their files, for as long as there is room.
    """
    files: dict[str, list[str]] = {}
    for path in paths:
        folder, _, name = path.rpartition("/")
        files.setdefault(folder, []).append(name)
    depth = 1
    sizes = _sizes(files, 1)
    while True:
        deeper = _sizes(files, depth + 1)
        estimated_characters = sum(len(folder) + 14 for folder in deeper)
        if deeper == sizes or estimated_characters >= MAP_CHARACTERS / 2:
            break
        depth = depth + 1
        sizes = deeper
    lines = {folder: f"{folder or '.'}/ ({pluralize(size, 'file')})" for folder, size in sizes.items()}
    room = MAP_CHARACTERS - sum(len(line) + 1 for line in lines.values())
    for folder in sorted(
        sizes, key=lambda each: (each.startswith("."), len(each.split("/")), bool(each), sizes[each])
    ):
        own = files.get(folder, [])
        below = f" and {sizes[folder] - len(own):,} in folders" if sizes[folder] > len(own) else ""
        line = f"{folder or '.'}/: {' '.join(own)}{below}"
        if own and len(line) - len(lines[folder]) <= room:
            room = room - len(line) + len(lines[folder])
            lines[folder] = line
    return cut("\n".join(lines[folder] for folder in sorted(lines)), MAP_CHARACTERS)


def _sizes(files: dict[str, list[str]], depth: int) -> Counter[str]:
    """Count the files in each folder. A folder at `depth` includes the files of all its subfolders."""
    sizes: Counter[str] = Counter()
    for folder, names in files.items():
        sizes["/".join(folder.split("/")[:depth])] += len(names)
    return sizes
