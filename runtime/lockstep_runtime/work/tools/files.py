"""Tools that read and edit files. They run outside the sandbox, on paths that dispatch has resolved."""

import contextlib
import os
import stat
from collections.abc import Iterator
from typing import BinaryIO

from lockstep_runtime.git import Git
from lockstep_runtime.plan import Skill
from lockstep_runtime.rules.secrets import mask_problem
from lockstep_runtime.work.ending import Deadline
from lockstep_runtime.work.state import State
from lockstep_runtime.work.tools.lines import rewritten, shown
from lockstep_runtime.work.tools.tool import Tool, ToolError, from_function
from lockstep_runtime.work.workspace import Workspace

MAX_FILE_BYTES = 10_000_000
PAGE_CHARACTERS = 19_000
SEARCH_SECONDS = 30
LINE_CHARACTERS = 300


def tools(
    workspace: Workspace, state: State, deadline: Deadline, skills: tuple[Skill, ...]
) -> dict[str, Tool]:
    return {
        **{
            each.__name__: from_function(each, workspace)
            for each in (read_file, write_file, edit_file, delete_file)
        },
        "list_files": from_function(list_files, workspace.git, state),
        "search": from_function(search, workspace.git, state, deadline),
        "read_skill": from_function(read_skill, skills),
    }


def read_file(workspace: Workspace, path: str, start_line: int = 1, end_line: int | None = None) -> str:
    """Read a text file, or a range of its lines. Each line is shown after its number and a tab."""
    content = _read(workspace, path)
    if b"\0" in content:
        return f"{path} is a binary file of {len(content):,} bytes."
    lines = [line.decode("utf-8-sig", errors="replace") for line in content.splitlines()]
    first, last = max(start_line, 1), min(end_line or len(lines), len(lines))
    page: list[str] = []
    size = 0
    for number in range(first, last + 1):
        line = f"{number}\t{lines[number - 1]}"
        size += len(line) + 1
        if size > PAGE_CHARACTERS and page:
            page.append(f"[{len(lines)} lines in all; go on with start_line={number}]")
            break
        page.append(line)
    return "\n".join(page) or f"{path} has {len(lines)} lines."


def list_files(git: Git, state: State, path: str = ".") -> str:
    """List the repository's files, or those under one folder. Ignored files are left out."""
    listed = "".join(f"{name}\n" for name in git.files(state.tree, path))
    return os.fsencode(listed).decode(errors="replace") or "No files there."


def search(git: Git, state: State, deadline: Deadline, pattern: str, path: str = ".") -> str:
    """Find the lines that match a Perl-style regular expression, in every file or under one path."""
    tree = state.tree
    found = git.run(
        *("grep", "-n", "-I", "-P", "-z", "--no-color", "-e", pattern, tree, "--", path),
        timeout=min(SEARCH_SECONDS, deadline.left()),
        fine=(0, 1),
    )
    lines = (line.removeprefix(f"{tree}:") for line in found.decode(errors="replace").split("\n") if line)
    return "\n".join(line.replace("\0", ":")[:LINE_CHARACTERS] for line in lines) or "No match."


def write_file(workspace: Workspace, path: str, content: str) -> str:
    """Create a file, or replace all of one. To change part of a file, edit_file is cheaper."""
    old = _read(workspace, path) if (workspace.root / path).exists() else b""
    _write(workspace, path, old, rewritten(path, old, content))
    return f"Wrote {path}."


def edit_file(workspace: Workspace, path: str, old: str, new: str, replace_all: bool = False) -> str:
    """Replace `old` by `new` in a file. `old` must match exactly, without line numbers, and only once
    unless replace_all is set."""
    content = _read(workspace, path)
    if b"\0" in content:
        raise ToolError(f"{path} is a binary file, or in UTF-16. Change it with a command.")
    text, before = shown(content), shown(old.encode())
    matches = text.count(before) if before else 0
    if matches == 0:
        raise ToolError(f"`old` is not in {path}. Read the file, and copy the text exactly.")
    if matches > 1 and not replace_all:
        raise ToolError(f"`old` is in {path} {matches} times. Include more of the text around it.")
    _write(workspace, path, content, rewritten(path, content, text.replace(before, new)))
    return f"Edited {path}."


def delete_file(workspace: Workspace, path: str) -> str:
    """Delete a file."""
    with _folder_of(workspace, path) as (folder, name):
        os.unlink(name, dir_fd=folder)
    workspace.wrote(workspace.root / path)
    return f"Deleted {path}."


def read_skill(skills: tuple[Skill, ...], name: str, file: str = "SKILL.md") -> str:
    """Read one of the skills listed in the system prompt, or another file that its SKILL.md mentions."""
    skill = next((skill for skill in skills if skill.name == name), None)
    if skill is None:
        raise ToolError(f"There is no such skill. There are: {', '.join(s.name for s in skills)}.")
    if file not in skill.files:
        raise ToolError(f"{name} has no such file. It has: {', '.join(skill.files)}.")
    return skill.files[file]


def _read(workspace: Workspace, path: str) -> bytes:
    with _opened(workspace, path, os.O_RDONLY) as file:
        content = file.read(MAX_FILE_BYTES + 1)
    if len(content) > MAX_FILE_BYTES:
        raise ToolError(f"{path} is larger than {MAX_FILE_BYTES:,} bytes.")
    return content


def _write(workspace: Workspace, path: str, old: bytes, new: bytes) -> None:
    if problem := mask_problem(path, old, new):
        raise ToolError(f"Refused: {problem}.")
    with _opened(workspace, path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC) as file:
        file.write(new)
    workspace.wrote(workspace.root / path)


@contextlib.contextmanager
def _opened(workspace: Workspace, path: str, flags: int) -> Iterator[BinaryIO]:
    with _folder_of(workspace, path, create=bool(flags & os.O_CREAT)) as (folder, name):
        descriptor = os.open(name, flags | os.O_NOFOLLOW | os.O_NONBLOCK, 0o644, dir_fd=folder)
    if not stat.S_ISREG(os.fstat(descriptor).st_mode):
        os.close(descriptor)
        raise ToolError(f"{path} is not a plain file.")
    with os.fdopen(descriptor, "wb" if flags & os.O_WRONLY else "rb") as file:
        yield file


@contextlib.contextmanager
def _folder_of(workspace: Workspace, path: str, create: bool = False) -> Iterator[tuple[int, str]]:
    """Walk down without following links: a sandboxed server could have planted one since dispatch looked."""
    *folders, name = path.split("/")
    with contextlib.ExitStack() as stack:
        current = os.open(workspace.root, os.O_RDONLY | os.O_DIRECTORY)
        stack.callback(os.close, current)
        for folder in folders:
            if create:
                with contextlib.suppress(FileExistsError):
                    os.mkdir(folder, dir_fd=current)
            current = os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=current)
            stack.callback(os.close, current)
        yield current, name
