"""A change that is too large: which files made it so, and what is left without them."""

from collections import defaultdict
from collections.abc import Callable
from pathlib import PurePosixPath

from lockstep_runtime.handoff import Change, File
from lockstep_runtime.plan import Limits
from lockstep_runtime.rules.paths import can_travel
from lockstep_runtime.text.cutting import counted, named
from lockstep_runtime.work.workspace import Workspace


def trimmed(limits: Limits, workspace: Workspace, change: Change) -> Change:
    """Without what commands strewed about, as far as that is needed, and small enough to be kept."""
    kept, strays = set(change), _strays(workspace, change)
    # The largest first, for the size; then the most numerous, for the count.
    measures: list[tuple[Callable[[list[File]], int], Callable[[], int]]] = [
        (
            _size,
            lambda: _size([file for group in strays.values() for file in group]) - limits.patch_kb * 1024,
        ),
        (len, lambda: len(kept) - limits.files),
    ]
    for weight, excess in measures:
        while strays and excess() > 0:
            kept -= set(strays.pop(max(strays, key=lambda name: weight(strays[name]))))
    rest = sorted(kept, key=lambda file: (len(file.content), file.path))
    while not can_travel(tuple(rest)):
        rest.pop()
    return tuple(sorted(rest, key=lambda file: file.path))


def culprits(workspace: Workspace, change: Change) -> str:
    largest = sorted(change, key=lambda file: -len(file.content))[:3]
    sizes = [f"{file.path} ({workspace.size_of(file.path) / 1024:,.0f} KB)" for file in largest if file.mode]
    crowds = sorted(_strays(workspace, change).items(), key=lambda pair: -len(pair[1]))[:3]
    many = [f"{counted(len(files), 'file')} as {name}" for name, files in crowds if len(files) > 1]
    made = f"commands made {named(many)}; " if many else ""
    return f"the change is too large: {made}its largest files are {named(sizes) or 'none'}"


def _strays(workspace: Workspace, change: Change) -> dict[str, list[File]]:
    """New files that no file tool wrote, by a glob for those that are alike."""
    groups = defaultdict(list)
    for file in change:
        if not workspace.is_deliberate(file.path):
            path = PurePosixPath(file.path)
            groups[workspace.new_folder_of(file.path) or str(path.with_name(f"*{path.suffix}"))].append(file)
    return dict(groups)


def _size(files: list[File]) -> int:
    return sum(len(file.content) for file in files)
