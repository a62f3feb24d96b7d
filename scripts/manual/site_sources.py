"""Prepares the site's sources from the Markdown, which is written to be read on a forge.

On a forge, a page can link to any file of the repository. The site has to stand alone, so each file outside
docs/ that a page links to becomes a page too, and the link is pointed at it.
"""

import os
import re
import shutil
from collections import deque
from pathlib import Path
from typing import Any

from manual import contents

# Code comes first in the pattern, so that text which only looks like a link is left alone.
_CODE_OR_LINK = re.compile(r"(?ms)^ *```.*?^ *```|`[^`\n]*`|\]\((?!\w+:|#)(?P<path>[^)#\s]+)")
_TABLE_ROW = re.compile(r"(?m)^\|.*\|$")
_PICTURES = (".png", ".jpg", ".svg", ".gif")
_NOT_SEARCHED = "---\nsearch:\n  exclude: true\n---\n\n"


def _without_escaped_bars_in_code(row: re.Match[str]) -> str:
    """In a table, a forge needs a backslash before a bar in code, but the site would show that backslash."""
    return re.sub(r"`[^`]*`", lambda code: code[0].replace(r"\|", "|"), row[0])


class Sources:
    """Copies the manual of the repository at `root` into `folder`."""

    def __init__(self, root: Path, folder: Path) -> None:
        self._root = root.resolve()
        self._docs = self._root / "docs"
        self._folder = folder
        self._waiting: deque[Path] = deque()

    def write(self) -> None:
        self._waiting += sorted(self._docs.rglob("*.md"))
        written = set()
        while self._waiting:
            if (file := self._waiting.popleft()) not in written:
                written.add(file)
                self._write(file)

    def navigation(self) -> list[dict[str, Any]]:
        """Return the site's `nav` setting."""
        navigation: list[dict[str, Any]] = [{"Contents": "index.md"}]
        for item in contents.read((self._docs / "index.md").read_text(encoding="utf-8")):
            level = navigation
            for heading in item.headings:
                if not level or heading not in level[-1]:
                    level.append({heading: []})
                level = level[-1][heading]
            level.append({item.title: self._place((self._docs / item.link).resolve()).as_posix()})
        return navigation

    def _place(self, file: Path) -> Path:
        """Return a file's path among the site's sources."""
        if file.is_relative_to(self._docs):
            place = file.relative_to(self._docs)
        else:
            # The generator skips hidden folders, such as .github.
            place = Path("repository", *(part.lstrip(".") for part in file.relative_to(self._root).parts))
        return place if place.suffix in (".md", *_PICTURES) else place.with_name(f"{place.name}.md")

    def _write(self, file: Path) -> None:
        target = self._folder / self._place(file)
        target.parent.mkdir(parents=True, exist_ok=True)
        if file.suffix in _PICTURES:
            shutil.copyfile(file, target)
            return
        if file.is_dir():
            names = sorted(each.name for each in file.iterdir() if each.name != "__pycache__")
            text = self._heading(file) + "".join(f"- [`{name}`]({file.name}/{name})\n" for name in names)
        elif file.suffix == ".md":
            text = file.read_text(encoding="utf-8")
        else:
            code = f"``````{file.suffix.removeprefix('.')}\n{file.read_text(encoding='utf-8')}\n``````\n"
            target.write_text(self._heading(file) + code, encoding="utf-8")
            return
        text = _TABLE_ROW.sub(_without_escaped_bars_in_code, text)
        target.write_text(_CODE_OR_LINK.sub(lambda found: self._relink(file, found), text), encoding="utf-8")

    def _heading(self, file: Path) -> str:
        return f"{_NOT_SEARCHED}# `{file.relative_to(self._root).as_posix()}`\n\n"

    def _relink(self, page: Path, found: re.Match[str]) -> str:
        if not found["path"]:
            return found[0]
        linked = (page.parent / found["path"]).resolve()
        if not linked.exists() or not linked.is_relative_to(self._root):
            return found[0]  # The check of the built site reports it.
        if (linked / "README.md").exists():
            linked /= "README.md"
        self._waiting.append(linked)
        return "](" + Path(os.path.relpath(self._place(linked), self._place(page).parent)).as_posix()
