"""Sanitizing the model's text, so that a forge does not act on it or render it as our own."""

import re
import subprocess
import sys
import time
from html import unescape

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from lockstep_runtime.handoff import NewTicket
from lockstep_runtime.work.scanner import scan
from lockstep_runtime.write import sanitize
from support.repos import make_repo
from support.runs import EDIT_SPEC
from support.write_jobs import JobFactory, finish

HOSTILE = """Ping @triager, (@triager) and @**triager** or &#64;triager or \\@triager.
Closes: #1, fixed {repo}#1, resolves **#1**, fixes GH-1, closes !1, closes {web}/{repo}/issues/1
![x](http://127.0.0.1:9/x.png) <img src="http://127.0.0.1:9/y.png"> [[z.png]] [link][r]

[r]: http://127.0.0.1:9/
::error::forged and ##[error]forged <!-- lockstep:run --> [skip ci]

### Proof
| `a|<img src=x>` |
|---|

```mermaid
Closes #1
<!-- lockstep:run -->
::error::forged
"""
MARKDOWN = MarkdownIt("commonmark").enable(["table", "strikethrough"])
HARMLESS = {"p", "em", "strong", "s", "code", "pre", "ul", "ol", "li", "blockquote", "br", "hr"}
ACTIVE_ANYWHERE = re.compile(
    r"(?im)##\[|^\s*::|<!--\s*lockstep|(close[sd]?|fix(e[sd])?|resolve[sd]?):?\s+([\w/]*[#!]\d|GH-\d|https?:)"
)
PIECES = [
    *"`~@#![]()<>\\|*_-:&$ \n\t\r1x\u200b\u2028\0",
    *("```", "``", "~~~", "    ", "\n\n", "> ", "- ", "1. ", "---", "::", "Closes ", "fix: ", "GH-1", "#1"),
    *("<img src=x>", "![a](b)", "<!--", " lockstep:", "-->", "http://h/i", "www.h", "&#64;", "@team", "o/r"),
]
TEXTS = st.lists(st.sampled_from(PIECES), max_size=25).map("".join)


def assert_inert(markdown):
    html = MARKDOWN.render(f"{markdown}\n\n# Ours")
    assert html.endswith("<h1>Ours</h1>\n"), "it swallowed what follows"
    html = html.removesuffix("<h1>Ours</h1>\n")
    assert set(re.findall(r"<([^\s/>]+)", html)) <= HARMLESS
    words = unescape(re.sub(r"<[^>]*>", "", re.sub(r"(?s)<code.*?</code>", " ", html)))
    assert not re.search(r"(?<![A-Za-z0-9])@\w|[#!]\d|GH-\d|\[\[|http://\w", words)
    assert not ACTIVE_ANYWHERE.search(markdown)


@pytest.mark.slow
@settings(max_examples=400)
@given(TEXTS, st.integers(60, 300))
def test_any_text_is_inert_and_within_its_limit(text, limit):
    for markdown in (sanitize.prose(text, limit), sanitize.block(text, limit)):
        assert len(markdown) <= limit
        assert_inert(markdown)
    assert_inert(f"Ours: {sanitize.line(text)} and {sanitize.code(text)}")
    title = sanitize.plain(text, 40)
    assert len(title.encode()) <= 40
    assert not re.search(r"\n|(?<![A-Za-z0-9])@\w|[#!]\d", title)
    assert not ACTIVE_ANYWHERE.search(title)


def test_hostile_prose_is_inert_without_anything_hidden():
    text = HOSTILE.format(repo="o/r", web="https://forge.example")
    assert_inert(sanitize.prose(text, 5000))
    assert "mermaid" not in sanitize.prose(text, 5000)
    assert "[skip ci]" not in sanitize.plain(text, 5000)
    assert not scan(sanitize.prose("Ask @team about #1.", 100), "body")


@pytest.mark.parametrize(
    "text",
    [
        "The **parser** dropped `List<T>` and `@cached`.\n\n- snake_case_name\n- mail a@b.example",
        "Naïve 文字 👩\u200d💻 \u0645\u06cc\u200c\u0631\u0648\u0645",
        "```python\n@cached\ndef f(a: list[int]) -> int:  # 1\n    return a[0] < 2\n```",
    ],
)
def test_ordinary_prose_is_left_as_it_is(text):
    assert sanitize.prose(text, 1000) == text


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("## Cause\n> # Said\n- ### 1. Item", "Cause\n> Said\n- 1. Item"),
        ("a\n===\nb\n* * *\n`c|d`\n:-:", "a\n\nb\n\n`c|d`"),
        ("> ~~~py\n> @a\n> ~~~\nb", "```py\n@a\n```\n\nb"),
        ("Run ```a `b` c``` http://h/i`d`", "Run `` a `b` c `` `http://h/i` `d`"),
    ],
)
def test_headings_rules_and_tables_are_dropped_and_code_is_kept(text, shown):
    assert sanitize.prose(text, 200) == shown


@pytest.mark.parametrize("text", ["# # a", "# - # a", "a\n# ===", f"{'> ' * 25}# a", "- ```\n  ```\n\t# a"])
def test_no_heading_survives_sanitizing_or_is_created_by_it(text):
    shown = sanitize.prose(text, 200)
    assert_inert(shown)
    assert not re.search("[#=]", shown)


@pytest.mark.parametrize(
    "text",
    [
        f"{'- ' * 11}## ## H",
        f"# {'- ' * 10}a",
        f"- {'>' * 16}- a",
        "\n".join("\t" * (depth // 2) + "  " * (depth % 2) + "- a" for depth in range(12)),
    ],
)
def test_a_deep_list_does_not_swallow_what_follows(text):
    assert_inert(sanitize.prose(text, 500))


def test_text_that_cutting_does_not_shorten_is_rendered_only_a_few_times(monkeypatch):
    rendered, blocks = [], sanitize._blocks
    monkeypatch.setattr(sanitize, "_blocks", lambda *given: rendered.append(given) or blocks(*given))
    assert len(sanitize.prose(f"{'&' * 399}aa\n#{' ' * 5000}b", 2000)) <= 2000
    assert len(rendered) < 15


def test_compiling_does_not_import_the_markdown_parser(tmp_path):
    repo = make_repo(tmp_path, {"lockstep.yml": EDIT_SPEC})
    command = [sys.executable, "-X", "importtime", "-c", "from lockstep.cli import main; main()", "compile"]
    loaded = subprocess.run(command, cwd=repo, capture_output=True, text=True, check=True).stderr
    assert "lockstep.build" in loaded and "markdown_it" not in loaded


def test_names_in_code_are_changed_only_after_a_closing_keyword():
    assert sanitize.code("TestFixer/empty#01") == "`TestFixer/empty#01`"
    for text in ("Closes someone#1", f"fixes:{' ' * 50}o/r#2"):
        assert "#" not in sanitize.block(text, 200)


def test_brackets_that_only_emphasis_separates_are_kept_apart():
    assert_inert(sanitize.prose("a[*[*x.png]]", 100))


@pytest.mark.parametrize(
    "text",
    ["*GH*-1", "G*H*-1", "GH-*1*", "ht*tp://h*", "http:*//h*", "http:/*/h*", f"#{'*' * 22}1{'*' * 22}"],
)
def test_emphasis_cannot_split_a_reference_or_an_address(text):
    assert_inert(sanitize.prose(text, 200))


def test_only_a_split_address_is_altered():
    assert sanitize.prose("ww*w.h*", 100) == f"ww*w{sanitize.STOP}h*"
    assert sanitize.plain("See https://h/i or www.h") == "See https://h/i or www.h"


def test_escaped_markup_renders_as_it_was_typed():
    typed = r"a[0] < b && c | d costs $5 in C:\tmp"
    assert unescape(MARKDOWN.renderInline(sanitize.line(typed))) == typed


@pytest.mark.parametrize("piece", ["`", "` ", "<", "[", "@", "fix ", "#", "- ", "\n", "www.", "```\n", "é"])
def test_long_text_is_cut(piece):
    assert len(sanitize.prose(piece * 100_000, 8000)) <= 8000
    assert len(sanitize.block(piece * 100_000, 8000)) <= 8000


@pytest.mark.e2e
def test_on_gitea_sanitized_text_mentions_closes_and_loads_nothing(forgejo_repo, tmp_path):
    repo, ci = forgejo_repo, JobFactory(forgejo_repo, tmp_path)
    bystander = repo.open_ticket("Unrelated")
    text = HOSTILE.format(repo=repo.name, web=repo.site.direct_url)
    job = ci.labelled(repo.open_ticket("Closes #1 for @triager"))

    record = finish(job, summary=text, tickets=(NewTicket(text, text),))
    repo.merge(record.pull_request)

    def mentioned():
        return [
            issue["number"]
            for issue in repo.api("maintainer", "GET", "/issues?state=all&mentioned_by=triager")
        ]

    def rendered(body):
        fields = {"Text": body, "Mode": "comment", "Context": f"/{repo.name}"}
        return repo.forge().api.request("POST", f"{repo.forge().path}/markdown", body=fields).text

    assert not repo.ticket(2).is_open
    assert repo.ticket(bystander).is_open
    assert mentioned() == []
    for body in (repo.pulls()[0].body, repo.tickets()[-1].body):
        assert not re.search(r"<img|mention|mermaid|href=\"http://127.0.0.1:9/", rendered(body))
    # A ticket may keep its tables and references.
    assert not re.search(r"<table|issues/1\"", rendered(repo.pulls()[0].body))
    # Without sanitizing, the same text does load images and mention people.
    assert "<img" in rendered(text)
    raw = repo.open_ticket("Raw", text)
    assert eventually(lambda: mentioned() == [raw])


def eventually(ready):
    return any(ready() or time.sleep(0.2) for _ in range(100))


DOCUMENT = sanitize.Report(None, is_document=True)
NOTES = """# 2.0

Breaking
--------

### Fixed

* [The `--all` flag](https://docs.example/cli?a=1&b=2#all) works again, which fixes #12.
* See [the guide](docs/upgrade.md), [this](https://example.org/A_(b)) and <https://example.org/x>.

- [ ] Run the migration
  1. [x] Back up first

---
"""


def test_a_document_keeps_its_headings_links_and_check_boxes():
    assert sanitize.prose(NOTES, 5000, DOCUMENT) == NOTES.strip()
    assert sanitize.prose("At https://example.org/a.", 100, DOCUMENT) == "At <https://example.org/a>."


def assert_loads_nothing(text):
    page = MARKDOWN.render(sanitize.prose(text, 5000, DOCUMENT))
    headings = {f"h{level}" for level in range(1, 7)}
    assert set(re.findall(r"<(\w+)", page)) <= HARMLESS | headings | {
        "a",
        "table",
        "thead",
        "tbody",
        "tr",
        "th",
        "td",
    }
    assert "<!--" not in page and not re.search(r'href="(?!https?://)[^"/#]*:', page)


def test_a_document_shows_no_image_and_no_html():
    assert_loads_nothing(
        HOSTILE + "\n```\n[![a](http://h/a.png)](http://h) ![`b`](b.png) [c](javascript:alert(1))"
    )


@settings(max_examples=150, deadline=None)
@given(
    st.lists(st.sampled_from([*PIECES, "[a](http://h/i)", "](http://h/i)", "- [x] "]), max_size=25).map(
        "".join
    )
)
def test_no_document_loads_anything(text):
    assert_loads_nothing(text)
