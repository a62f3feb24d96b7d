"""Sanitizes text from a model or a ticket before it is published.

Sanitized text cannot mention a user, close a ticket, load an image or give a bot a command. Active characters
are replaced by look-alikes. These are visible, so nothing is hidden from a reader or the scanner, and they
are as harmless in a title or a commit message as in Markdown.
"""

import re
import unicodedata
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import zip_longest

from markdown_it import MarkdownIt

from lockstep_runtime.text.truncate import cut, cut_bytes, cut_middle

AT = "\N{FULLWIDTH COMMERCIAL AT}"
HASH = "\N{FULLWIDTH NUMBER SIGN}"
BANG = "\N{FULLWIDTH EXCLAMATION MARK}"
HYPHEN = "\N{NON-BREAKING HYPHEN}"
SLASH = "\N{FULLWIDTH SOLIDUS}"
COLON = "\N{FULLWIDTH COLON}"
STOP = "\N{FULLWIDTH FULL STOP}"
CUT = " […]"

_JOINERS = "\N{ZERO WIDTH JOINER}\N{ZERO WIDTH NON-JOINER}"
_NOT_PLAIN = re.compile(r"[^\n\t -~]")
_LINE_BREAK = re.compile(r"\r\n?|[\x85\u2028\u2029]")

_KEYWORD = r"(?i)((?:clos(?:e[sd]?)|fix(?:e[sd])?|resolve[sd]?|reopen(?:s|ed)?)[\s:]++)"
_Rules = tuple[tuple[re.Pattern[str], str], ...]
_CLOSING: _Rules = (
    (re.compile(_KEYWORD + r"([\w./-]{0,200})#(?=\d)"), rf"\1\2{HASH}"),
    (re.compile(_KEYWORD + r"([\w./-]{0,200})!(?=\d)"), rf"\1\2{BANG}"),
    (re.compile(_KEYWORD + r"(GH)-(?=\d)"), rf"\1\2{HYPHEN}"),
    (re.compile(_KEYWORD + r"(?=https?://)"), r"\1→ "),
)
_FORGED_MARKERS: _Rules = (
    (re.compile(r"##\["), "## ["),
    (re.compile(r"(?m)^([^\S\n]*):(?=:)"), r"\1: "),
    (re.compile(r"(?i)<!--(?=\s*lockstep)"), "<!- -"),
)
# These patterns are replaced even inside code, since a body can become a commit message or a log line.
_ANYWHERE = _CLOSING + _FORGED_MARKERS
# Bots read a post's raw lines, code blocks included, and obey one that starts with their command.
_LINE_START = r"(?im)^((?:[^\S\n]|>|(?:[*+-]|\d{1,9}[.)])(?=[^\S\n]))*+)"
_COMMAND_NAME = r"(?=[a-z][\w-]*+(?!/|\.\w))"  # not the start of a path
_BOT_PHRASES = (
    r"bors[: ]+(?:r[+=-]|p=|d[+=]|(?:merge|try|retry|delegate|cancel)\b)",
    r"(?:atlantis|digger) +(?:plan|apply|unlock|import|state|approve_policies)\b",
    r"\.(?:deploy|noop|lock|unlock)(?!\S)",
    r"(?:recheck|reverify|regate|retrigger)[^\S\n]*+$",
)
_COMMANDS = (
    (re.compile(rf"{_LINE_START}/{_COMMAND_NAME}"), rf"\1{SLASH}"),
    (re.compile(rf"{_LINE_START}!{_COMMAND_NAME}"), rf"\1{BANG}"),
    (re.compile(rf"{_LINE_START}@(?=[\w-]++:?[^\S\n]++[\w/])"), rf"\1{AT}"),
    (re.compile(rf"{_LINE_START}(?={'|'.join(_BOT_PHRASES)})"), r"\1→ "),
)
# Emphasis marks disappear in rendering, which joins the characters on either side of them.
_MARKS = r"[*_~]*+"
_SPLIT_SCHEME = "|".join(_MARKS.join(scheme) for scheme in ("http", "https", "ftp"))
_OUTSIDE_CODE = (
    (re.compile(r"(?<![A-Za-z0-9])@"), AT),
    (re.compile(rf"#(?={_MARKS}\d)"), HASH),
    (re.compile(rf"!(?={_MARKS}\d)"), BANG),
    (re.compile(rf"(?i)(G{_MARKS}H{_MARKS})-(?={_MARKS}\d)"), rf"\1{HYPHEN}"),
    # A whole address becomes code instead.
    (
        re.compile(rf"(?i)(?!(?:https?|ftp)://)((?:{_SPLIT_SCHEME}){_MARKS}):(?={_MARKS}/{_MARKS}/)"),
        rf"\1{COLON}",
    ),
    (re.compile(rf"(?i)(?!www\.)({_MARKS.join('www')}{_MARKS})\."), rf"\1{STOP}"),
    (re.compile(rf"\[(?={_MARKS}\[)"), "[ "),  # Forgejo turns [[x.png]] into an image after rendering
)
# An image, or a tag with an attribute. A forge may offer a commit's message as a pull request's body.
_LOADS_CONTENT = re.compile(r"!(?=\[)|<(?=[A-Za-z][\w-]*+[\s/])")
_SKIP_CI = re.compile(r"(?i)\[((?:skip|no) (?:ci|actions)|(?:ci|actions) skip)\]")

# Only the rules that find what we rewrite. All other markup is escaped unread.
_MARKDOWN = MarkdownIt("zero").enable(["fence", "heading", "list", "blockquote", "backticks"])
# A quote ends at the first line without `>`. Looking further for its end takes quadratic time.
_MARKDOWN.block.ruler.push("unquoted", lambda *_: True, {"alt": ["blockquote"]})
_LANGUAGES = frozenset(
    {"python", "py", "js", "javascript", "ts", "typescript", "go", "rust", "java", "kotlin", "c", "cpp"}
    | {"ruby", "php", "sh", "bash", "console", "diff", "json", "yaml", "toml", "sql"}
)
_ADDRESS = re.compile(r"(?i)((?:(?:https?|ftp)://|www\.)[^\s`<>]*[^\s`<>.,;:!?)\]*_])")
_MARKUP = str.maketrans(
    {"&": "&amp;", "<": "&lt;", "[": "&lbrack;", "\\": "&bsol;", "`": "&grave;", "|": "\\|", "$": "\\$"}
)
# Headings, rules and tables would let prose pass for lockstep's own sections. These hold for a line
# wherever it stands, since a forge may nest the lines otherwise than our parser does.
_SECTION_MARKUP = (
    (re.compile(r"^([\s>*+\d.)-]*+)#(?=#{0,5}+(?!\S))"), rf"\1{HASH}"),
    (re.compile(r"^[\s>]*+[-=:*_][-=:*_\s]*+$"), ""),
)
# A renderer may drop all that follows a list ten deep, and our own sections with it.
_TOO_DEEP = re.compile(r"[ >*+\d.)-]{18,}?(?:>|[*+.)-](?!\S))")


_NEAR_KEYWORD = r"(?i)((?:clos(?:e[sd]?)|fix(?:e[sd])?|resolve[sd]?|reopen(?:s|ed)?)[\s:*_~>]++)"
_BEFORE_A_REFERENCE = (
    (re.compile(_NEAR_KEYWORD + r"#(?=\d)"), rf"\1{HASH}"),
    (re.compile(_NEAR_KEYWORD + r"(?=\[|<?https?://)"), r"\1→ "),
)
_TABLE_RULE = re.compile(r"(?=.*\|) {0,3}\|?(?: *+:?-++:? *+(?:\||$))++ *+")
MAX_COLUMNS = 20

# Stands in for a code span while links are looked for. `visible` has removed it from the text itself.
_CODE_SPAN = "\0"
_URL_PART = r"[^\s\0<>()\[\]\\`\"|]"
_URL = rf"https?://(?:{_URL_PART}|\({_URL_PART}{{0,200}}\)){{1,2000}}"
_ANY_REFERENCE = re.compile(
    rf'\[(?P<words>[^\[\]]{{1,300}})\]\((?P<target>{_URL}|(?!//)[\w./#-]{{1,500}})(?: "[^"\0]{{0,200}}")?\)'
    rf"|(?<![^\s(])(?:<?(?P<address>{_URL}(?<![.,;:!?*_]))>?|#\d{{1,9}}\b)"
)
_ESCAPED_CHECK_BOX = re.compile(r"^([\s>]*+(?:[*+-]|\d{1,9}[.)]) ++)&lbrack;(?=[ xX]\] )")


@dataclass(frozen=True)
class Report:
    """Options for sanitizing a report, which keeps tables, `#1` references and links below `home`.

    `home` is the repository's web page. With `suggests`, `suggestion` code blocks are kept too.
    With `is_document`, so are headings, rules, check boxes and links to any site. That is only for a text
    that a person reads before it is published.
    """

    home: str | None
    suggests: bool = False
    is_document: bool = False

    @property
    def kept(self) -> re.Pattern[str]:
        """The pattern for the links and ticket references that stay active."""
        if self.is_document:
            return _ANY_REFERENCE
        own = rf"{re.escape(self.home)}(?:/(?!\.\.)[\w.+-]*[\w+-])*+/?(?:#[\w-]+)?" if self.home else "(?!)"
        return re.compile(
            rf"\[(?P<words>[^\[\]]{{1,200}})\]\((?P<target>{own})\)"
            rf"|(?<![^\s(])(?:(?P<address>{own})(?=[.,;:!?)]*(?!\S))|#\d{{1,9}}\b)",
            re.ASCII,
        )


def visible(text: str) -> str:
    """Remove control characters, and characters that hide or reorder the text around them."""

    def shown(match: re.Match[str]) -> str:
        # Emoji and Persian need the joiners. After an ASCII character, a joiner can only hide something.
        joins = match[0] in _JOINERS and match.string[match.start() - 1 : match.start()] > "\x7f"
        return match[0] if joins or unicodedata.category(match[0]) not in ("Cc", "Cf", "Cs") else ""

    return _NOT_PLAIN.sub(shown, _LINE_BREAK.sub("\n", text))


def _apply(rules: _Rules, text: str) -> str:
    for pattern, replacement in rules:
        text = pattern.sub(replacement, text)
    return text


def _rules_for(report: Report | None) -> _Rules:
    """Return the rules for all of a text. A document closes no ticket, so it may say "fixes #1"."""
    return _FORGED_MARKERS if report and report.is_document else _ANYWHERE


def _one_line(text: str) -> str:
    return " ".join(visible(text).split())


def plain(text: str, max_bytes: int = 200) -> str:
    """Sanitize `text` as one line for a title or a commit message, where Markdown escapes do not work."""
    text = _SKIP_CI.sub(
        r"(\1)", _apply(_ANYWHERE + _OUTSIDE_CODE + _COMMANDS, _one_line(text)[: max_bytes + 1])
    )
    return cut_bytes(text, max_bytes)


def commit_paragraph(text: str, max_bytes: int) -> str:
    """Sanitize a paragraph of a commit message, and also break any image or HTML tag with attributes."""
    return _LOADS_CONTENT.sub(r"\g<0> ", plain(text, max_bytes))


def _ticks(text: str, least: int) -> str:
    """Return at least `least` backticks, and more than any run of backticks in `text`."""
    return "`" * max(least, 1 + max(map(len, re.findall("`+", text)), default=0))


def code(text: str, limit: int = 200) -> str:
    """Format a name or a path as a code span. Do not use it in a table cell, which a `|` would end."""
    text = _apply(_ANYWHERE, cut(_one_line(text), limit, CUT)) or " "
    ticks = _ticks(text, 1)
    pad = " " if "`" in text else ""
    return f"{ticks}{pad}{text}{pad}{ticks}"


def block(text: str, limit: int, language: str = "text") -> str:
    """Format `text` as a fenced code block that it cannot close, in at most `limit` characters."""
    text = _apply(_ANYWHERE + _COMMANDS, cut_middle(visible(text), limit, count=False).strip("\n"))
    ticks = _ticks(text, 3)
    fenced = f"{ticks}{language}\n{text}\n{ticks}"
    if len(fenced) <= limit or len(text) < 20:
        return fenced
    return block(
        cut_middle(text, min(len(text) - 10, len(text) * limit // len(fenced)), count=False), limit, language
    )


def line(text: str, limit: int = 500) -> str:
    """Sanitize `text` as inline Markdown, for use inside a line that lockstep writes."""
    return _fitted(lambda fitting: _apply(_COMMANDS, _inline(fitting)), _one_line(text), limit)


def prose(text: str, limit: int, report: Report | None = None) -> str:
    """Sanitize Markdown, keeping its paragraphs, lists, emphasis and code."""
    return _fitted(partial(_blocks, report), visible(text).strip(), limit, _rules_for(report))


def _fitted(render: Callable[[str], str], text: str, limit: int, rules: _Rules = _ANYWHERE) -> str:
    """Render `text`, truncating the source until the result fits in `limit` characters.

    Escaping makes text longer, and truncating the result could split an escape and make the text active
    again.
    """
    room = min(limit, len(text))
    step = 1
    while len(result := render(_apply(rules, cut(text, room, CUT)))) > limit and room:
        # The step doubles, since cutting what is dropped anyway makes the result no shorter.
        room = max(min(room * limit // len(result), room - step), 0)
        step *= 2
    return result


def _blocks(report: Report | None, text: str) -> str:
    """Sanitize multi-line Markdown: flatten headings, rebuild code blocks and tables, and escape the rest."""
    is_document = report is not None and report.is_document
    text = _apply(_BEFORE_A_REFERENCE, text) if report and not is_document else text
    languages = _LANGUAGES | {"suggestion"} if report and report.suggests else _LANGUAGES
    rows = text.split("\n")
    fences = []
    for token in _MARKDOWN.parse(text):
        start, end = token.map or (0, 0)
        if token.type == "heading_open" and not is_document:
            before, _, title = rows[start].partition(token.markup)
            rows[start] = before + title.lstrip()
        elif token.type == "fence":
            # Other languages, such as mermaid and suggestion, make a forge do more than show the text.
            language = token.info.strip() if token.info.strip() in languages else "text"
            if language == "suggestion" and _apply(_COMMANDS, token.content) != token.content:
                language = "text"  # one click would commit the look-alike characters
            fences.append((start, end, block(token.content, 4 * len(token.content) + 100, language)))
    tables = (
        _tables(rows, {at for start, end, _ in fences for at in range(start, end)}, report) if report else []
    )
    rows = [_row(row, report) for row in rows]
    for start, end, whole in sorted(fences + tables, reverse=True):
        rows[start:end] = [f"\n{whole}\n"]
    return "\n".join(rows).strip("\n")


def _row(row: str, report: Report | None) -> str:
    """Sanitize one line of Markdown that is not part of a code block or a table."""
    if report and report.is_document:
        shown = _ESCAPED_CHECK_BOX.sub(r"\1[", _inline(_shallow(row), report))
    else:
        shown = _inline(_shallow(_apply(_SECTION_MARKUP, row)), report)
    return _apply(_rules_for(report) + _COMMANDS, shown)


def _tables(rows: list[str], taken: set[int], report: Report) -> list[tuple[int, int, str]]:
    """Return the start row, end row and sanitized text of each table outside the `taken` rows.

    Each table is rebuilt from its cells, so that no `|` in a cell ends a code span early.
    """

    def cells(row: str) -> list[str]:
        return row.replace("\\|", "\N{FULLWIDTH VERTICAL LINE}").strip().strip("|").split("|")[:MAX_COLUMNS]

    tables = []
    end = 0
    for start in range(len(rows) - 1):
        if start < end or {start, start + 1} & taken or "|" not in rows[start]:
            continue
        if _TABLE_RULE.fullmatch(rows[start + 1]):
            end = next(
                (at for at in range(start + 2, len(rows)) if at in taken or "|" not in rows[at]), len(rows)
            )
            head, *body = (
                [_apply(_rules_for(report), _inline(cell.strip(), report)) for cell in cells(row)]
                for row in (rows[start], *rows[start + 2 : end])
            )
            rule = [
                *(re.sub("-+", "---", cell.strip()) for cell in cells(rows[start + 1])),
                *["---"] * len(head),
            ]
            lines = (f"| {' | '.join(row[: len(head)])} |" for row in (head, rule, *body))
            tables.append((start, end, "\n".join(lines)))
    return tables


def _shallow(row: str) -> str:
    """Prefix a too deeply nested line with a no-break space, so that it renders as plain text."""
    return f"\N{NO-BREAK SPACE}{row}" if _TOO_DEEP.match(row.expandtabs(4)) else row


def _inline(text: str, report: Report | None = None) -> str:
    """Sanitize one line: keep code spans, format URLs as code, and escape all other markup."""
    tokens = _MARKDOWN.parseInline(text)[0].children or ()
    spans = (token.content for token in tokens if token.type == "code_inline")
    text = "".join(_CODE_SPAN if token.type == "code_inline" else token.content for token in tokens)
    shown = ""
    at = 0
    for found in report.kept.finditer(text) if report else ():
        shown = _with_text(shown, text[at : found.start()], spans)
        shown = re.sub("!$", BANG, shown) + _reference(found, spans)
        at = found.end()
    return _with_text(shown, text[at:], spans)


def _reference(found: re.Match[str], spans: Iterator[str]) -> str:
    if found["target"]:
        return f"[{_with_text('', found['words'], spans)}]({found['target']})"
    return f"<{found['address']}>" if found["address"] else found[0]


def _with_text(shown: str, text: str, spans: Iterator[str]) -> str:
    """Append `text` to `shown`, with the next of `spans` in the place of each `_CODE_SPAN`."""
    first, *others = text.split(_CODE_SPAN)
    shown = _with_words(shown, first)
    for words in others:
        shown = _with_words(_with_code(shown, next(spans)), words)
    return shown


def _with_words(shown: str, text: str) -> str:
    """Append `text` to `shown`, with its markup escaped and its URLs formatted as code."""
    parts = _ADDRESS.split(text)
    for words, address in zip_longest(parts[::2], parts[1::2]):
        shown = _with_code(shown + _words(words), address)
    return shown


def _with_code(shown: str, span: str | None) -> str:
    """Append `span` to `shown` as code. Adjacent spans get a space, or their backticks would merge."""
    if not span:
        return shown
    separator = " " if shown.endswith("`") else ""
    return shown + separator + code(span, len(span))


def _words(text: str) -> str:
    return _apply(_OUTSIDE_CODE, text).translate(_MARKUP).replace("~~~", r"\~\~\~")
