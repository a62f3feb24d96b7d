"""The steps before and after the site's generator. `make docs` runs the generator itself."""

import pytest

from manual import site_check
from manual.site_sources import Sources
from support.repos import write_files

INDEX = """\
# Manual

## Reference

### Files

- [The spec](reference/spec.md) is one file.

## The project

- [Changelog](../CHANGELOG.md)
"""


def test_files_outside_the_manual_become_pages_and_code_is_left_alone(tmp_path):
    code = "`[a](../../specs/floor.yml)`\n\n```text\n[a](../../specs/floor.yml)\n```\n"
    files = {
        "docs/index.md": INDEX,
        "docs/reference/spec.md": f"[`floor`](../../specs/floor.yml) [up](../index.md#files)\n{code}",
        "CHANGELOG.md": "[spec](docs/reference/spec.md#keys) [CI](.github) ![](docs/a.png)",
        "docs/a.png": "picture",
        ".github/ci.yml": "on: push",
        "specs/floor.yml": "name: floor",
    }
    write_files(tmp_path / "repo", files)
    site = tmp_path / "site"
    sources = Sources(tmp_path / "repo", site)
    sources.write()

    assert (site / "reference/spec.md").read_text() == (
        f"[`floor`](../repository/specs/floor.yml.md) [up](../index.md#files)\n{code}"
    )
    assert (site / "repository/CHANGELOG.md").read_text() == (
        "[spec](../reference/spec.md#keys) [CI](github.md) ![](../a.png)"
    )
    assert "yml\nname: floor\n```" in (site / "repository/specs/floor.yml.md").read_text()
    assert "on: push" in (site / "repository/github/ci.yml.md").read_text()
    assert (site / "a.png").read_text() == "picture"
    assert sources.navigation() == [
        {"Contents": "index.md"},
        {"Reference": [{"Files": [{"The spec": "reference/spec.md"}]}]},
        {"The project": [{"Changelog": "repository/CHANGELOG.md"}]},
    ]


def test_a_bar_in_a_tables_code_loses_its_backslash(tmp_path):
    write_files(tmp_path, {"docs/index.md": r"| `a \| b` | c \| d |"})
    Sources(tmp_path, tmp_path / "site").write()
    assert (tmp_path / "site/index.md").read_text() == r"| `a | b` | c \| d |"


@pytest.mark.parametrize(
    ("html", "problem"),
    [
        ('<a href="b/#here"></a><a href="/b/index.html"></a><a href="https://example.com/"></a>', None),
        ('<a href="c.html"></a>', "c.html leads to no file"),
        ('<img src="c.png">', "c.png leads to no file"),
        ('<a href="../outside.html"></a>', "../outside.html leads to no file"),
        ('<a href="b/index.html#gone"></a>', "b/index.html#gone leads to no anchor"),
        ('<a href="#here"></a>', "#here leads to no anchor"),
        ('<script src="//example.com/a.js"></script>', "it loads //example.com/a.js from another host"),
        ('<link href="https://example.com/a.css">', "it loads https://example.com/a.css from another host"),
    ],
)
def test_the_check_finds_broken_links_and_files_from_other_hosts(tmp_path, html, problem):
    write_files(tmp_path, {"site/a.html": html, "site/b/index.html": '<h1 id="here">', "outside.html": ""})
    assert site_check.problems(tmp_path / "site") == ([f"a.html: {problem}"] if problem else [])


def test_the_check_finds_a_font_from_another_host(tmp_path):
    write_files(tmp_path, {"a.html": "", "a.css": "@font-face{src:url('https://example.com/a.woff')}"})
    assert site_check.problems(tmp_path) == ["a.css: it loads https://example.com/a.woff from another host"]
