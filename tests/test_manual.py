"""The manual is accurate: its links resolve, and each page is in its place."""

import re
from pathlib import Path

import pytest

from manual import contents

ROOT = Path(__file__).parents[1]
PAGES = [
    *sorted(ROOT.glob("*.md")),
    *sorted(ROOT.glob("docs/**/*.md")),
    *ROOT.glob("specs/examples/*/README.md"),
]
FENCE = re.compile(r"^```(\w*)\n(.*?)^```", re.DOTALL | re.MULTILINE)


def read(page):
    return (ROOT / page).read_text(encoding="utf-8")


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
