"""The manual is accurate: its tutorial runs, its commands exist and its links resolve."""

import doctest
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from manual import contents
from support.repos import write_files

ROOT = Path(__file__).parents[1]
PAGES = [
    *sorted(ROOT.glob("*.md")),
    *sorted(ROOT.glob("docs/**/*.md")),
    *ROOT.glob("specs/examples/*/README.md"),
]
FENCE = re.compile(r"^```(\w*)\n(.*?)^```", re.DOTALL | re.MULTILINE)


def read(page):
    return (ROOT / page).read_text(encoding="utf-8")


def test_the_tutorial_prints_what_it_says(tmp_path):
    env = os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    merged = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "encoding": "utf-8"}
    folder, fell_short = tmp_path, []
    for kind, block in FENCE.findall(read("docs/tutorial/first-run.md")):
        if kind == "yaml":
            write_files(folder, {block.partition("\n")[0].removeprefix("# "): block})
        for command, expected in re.findall(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", block, re.MULTILINE):
            if command.startswith("cd "):
                folder /= command.removeprefix("cd ")
                continue
            done = subprocess.run(command, shell=True, cwd=folder, env=env, **merged)
            shown = re.sub(r" +\n", "\n", done.stdout)
            assert doctest.OutputChecker().check_output(expected, shown, doctest.ELLIPSIS), shown
            if done.returncode:
                fell_short.append((command.split()[1], done.returncode))
    assert fell_short == [("org", 1), ("compile", 2), ("run", 1)]


def anchors_in(page):
    headings = re.findall(r"^#+ (.*)", FENCE.sub("", read(page)), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_every_relative_link_and_anchor_resolves(page):
    broken = []
    for link in re.findall(r"\]\((?!https?:)([^)\s]+)\)", FENCE.sub("", read(page))):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in anchors_in(target)):
            broken.append(link)
    assert broken == []


def test_the_contents_list_every_page_once():
    listed = [item.link for item in contents.read(read("docs/index.md")) if not item.link.startswith("../")]
    pages = [page.relative_to(ROOT / "docs").as_posix() for page in ROOT.glob("docs/*/**/*.md")]
    assert sorted(listed) == sorted(pages), "give each page one line in docs/index.md"


def test_every_page_is_in_the_folder_for_its_kind():
    folders = {page.relative_to(ROOT / "docs").parts[0] for page in ROOT.glob("docs/**/*.md")}
    assert folders <= {"index.md", "tutorial", "guides", "reference", "explanation"}


def test_only_one_page_says_what_is_tested():
    heading = re.compile(r"(?im)^#+ (what (has been|was) run|what is tested|a trial)$")
    assert [page.name for page in PAGES if heading.search(read(page))] == ["testing.md"]
