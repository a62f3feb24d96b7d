"""Validators for each kind of text value in a spec, such as a label, a glob or a cron schedule."""

import posixpath
import re
from datetime import date

from lockstep.diagnostics import Fault, quoted, suggest
from lockstep.files import is_outside
from lockstep.spec.shapes import FLAGS, Command, Glob, Text, Word
from lockstep_runtime.outputs import all_tools

_MCP_TOOL = r"[A-Za-z][A-Za-z0-9-]*__[\w-]+"
_CRON_FIELDS = (
    ("minute", 0, 59, ""),
    ("hour", 0, 23, ""),
    ("day", 1, 31, ""),
    ("month", 1, 12, "JAN FEB MAR APR MAY JUN JUL AUG SEP OCT NOV DEC"),
    ("weekday", 0, 6, "SUN MON TUE WED THU FRI SAT"),
)


def _visible(text: str) -> str:
    """Reject invisible characters, which come with text pasted from a web page and stop it from matching."""
    if found := re.search("[\xa0\u200b\u202f\u2060\ufeff]", text):
        raise Fault(
            f"this holds the invisible character U+{ord(found[0]):04X}",
            "retype it",
            code="invisible-character",
        )
    return text


def _one_line(text: str) -> str:
    if re.search(r"[\x00-\x1f\x7f-\x9f\u2028\u2029]", text):
        raise Fault(
            "this must be one line, with no control character",
            "retype it on one line",
            code="invisible-character",
        )
    return _visible(text)


def _literal(text: str) -> str:
    """Reject text that holds a workflow expression."""
    if "${{" in text:
        fix = "write the value itself; a secret that `setup` needs goes under `setup-secrets`"
        raise Fault("`${{ … }}` is never evaluated here", fix, code="expression-not-allowed")
    return text


def _short_name(text: str) -> str:
    if len(text) > 50:
        raise Fault(f"this name has {len(text)} characters", "shorten it to 50", code="value-too-long")
    return _literal(_one_line(text))


def _label(text: str) -> str:
    if re.fullmatch(r"ai-parked|ai-attempt-\d+", text, re.IGNORECASE):
        raise Fault(f"lockstep reserves the label {quoted(text)}", "choose another", code="reserved-name")
    return _short_name(text)


def _trigger_label(text: str) -> str:
    if FLAGS.get(text.lower()):
        raise Fault(
            f"{quoted(text)} would be the label's name",
            "name the label, such as `ai-generated`",
            code="invalid-value",
        )
    return _label(text)


def _path(text: str) -> str:
    if "\\" in _one_line(text):
        raise Fault(f"{quoted(text)} holds a backslash", "separate folders with `/`", code="invalid-path")
    return text


def _inside(text: str) -> str:
    """Return the normalised path, and reject a path outside the repository."""
    if is_outside(path := posixpath.normpath(_literal(_path(text)))) or path.startswith("~"):
        raise Fault(
            f"{quoted(text)} is outside the repository",
            "give a path from the repository's root",
            code="invalid-path",
        )
    return path


def _glob(text: str) -> str:
    if re.search(r"\{.*,.*\}", _path(text)):
        raise Fault(
            "globs are those of .gitignore, which has no `{a,b}`",
            "list each glob on its own",
            code="invalid-glob",
        )
    if text[0] == "#" or ".." in text.split("/") or not text.strip("!/."):
        raise Fault(
            f"{quoted(text)} matches no file",
            "write a glob as in .gitignore; `**` is everything",
            code="invalid-glob",
        )
    if "[" in text and not _has_valid_brackets(text):
        fix = "close them, and run ranges forwards, as in `[a-z]`; `?` matches a bracket itself"
        raise Fault(f"the brackets in {quoted(text)} match nothing", fix, code="invalid-glob")
    return re.sub(r"^(!?)\./", r"\1/", text)


def _has_valid_brackets(glob: str) -> bool:
    """Return whether the jobs' own matcher accepts the glob, both as written and in lower case.

    The jobs compare protected paths in lower case.
    """
    # pathspec is slow to import, and most compiles do not need it.
    from pathspec import GitIgnoreSpec

    try:
        patterns = GitIgnoreSpec.from_lines([glob, glob.casefold()]).patterns
    except (re.error, ValueError):
        return False
    return all(pattern.include is not None for pattern in patterns)


def _writable(text: str) -> str:
    """Check a glob in a `write` list, and reject a keyword that was put in the list by mistake.

    `tests` is accepted, because as a glob it means much the same as the keyword.
    """
    if (word := text.lower()) in ("none", "source", "any"):
        fix = f"write `write: {word}` with no list, or `{text}/` for a folder of that name"
        raise Fault(
            f"in a list, {quoted(text)} would be a glob and not a kind of file", fix, code="invalid-glob"
        )
    return _glob(text)


def _protected_glob(text: str) -> str:
    if text.startswith("!"):
        raise Fault(
            "`!` would lift a protection, and rules only tighten",
            "remove it, and list narrower globs",
            code="invalid-glob",
        )
    return _glob(text)


def _report_glob(text: str) -> str:
    if _path(text).startswith(("/", "~")):
        raise Fault(
            f"{quoted(text)} is outside the repository",
            "give a glob that starts at `dir`",
            code="invalid-path",
        )
    return text.removeprefix("./")


def _readable(text: str) -> str:
    """Normalise a path under `sandbox.read`, and reject a path that could expose the job's secrets."""
    if not _literal(_path(text)).startswith(("/", "~/")):
        raise Fault(f"{quoted(text)} is not a full path", "start it with `/` or `~/`", code="invalid-path")
    path = posixpath.normpath(re.sub("^/+", "/", text))
    if ".." in text.split("/") or path in ("/", "~") or re.match(r"/(proc|sys|dev)(/|$)", path):
        raise Fault(
            f"{quoted(text)} could show the job's secrets",
            "name the one folder, such as `~/.m2`",
            code="path-too-broad",
        )
    return path


def _tool(text: str) -> str:
    if text not in all_tools() and not re.fullmatch(_MCP_TOOL, text, re.ASCII):
        raise Fault(f"{quoted(text)} is not a tool", suggest(text, all_tools()), code="unknown-tool")
    return text


def _strategy_name(text: str) -> str:
    owners = {"check": "the workflow that checks for drift", "ledger": "the branch that holds the records"}
    if text in owners:
        raise Fault(f"the name `{text}` belongs to {owners[text]}", "choose another", code="reserved-name")
    return text


def _cron(text: str) -> str:
    fields = text.upper().split()
    if len(fields) != len(_CRON_FIELDS):
        fix = 'give minute, hour, day, month and weekday in UTC, such as "17 3 * * 1"'
        raise Fault(f"{quoted(text)} is not a cron schedule", fix, code="invalid-schedule")
    for field, (what, low, high, names) in zip(fields, _CRON_FIELDS, strict=True):
        values = {spelt: n for n in range(low, high + 1) for spelt in (str(n), f"{n:02}")}
        values |= {name: n for n, name in enumerate(names.split(), low)}
        for part in field.split(","):
            found = re.fullmatch(r"(?:\*|(\w+)(?:-(\w+))?)(?:/[1-9][0-9]?)?", part)
            ends = [values.get(end, -1) for end in found.groups() if end] if found else [-1]
            if -1 in ends or ends != sorted(ends):
                raise Fault(
                    f"{quoted(part)} is not a {what} in a schedule",
                    f"use {low} to {high}, or `*`",
                    code="invalid-schedule",
                )
    return " ".join(fields)


def _pinned_action(text: str) -> str:
    if not re.fullmatch(r"\w[\w.:/-]*@[0-9a-f]{40}|docker://\w[\w.:/-]*@sha256:[0-9a-f]{64}", text, re.ASCII):
        fix = "write OWNER/NAME@ and the commit's 40 digits; `git ls-remote URL TAG` prints them"
        raise Fault(f"the action {quoted(text)} is not pinned to a commit", fix, code="action-not-pinned")
    return text


def _branch(text: str) -> str:
    if not re.fullmatch(r"\w[\w+./-]*", text) or re.search(r"\.\.|/[/.]|\.lock(/|$)|[/.]$|^refs/", text):
        raise Fault(
            f"{quoted(text)} cannot name a branch",
            "write the name alone, such as `develop`",
            code="invalid-value",
        )
    return text


def _branch_prefix(text: str) -> str:
    if not re.fullmatch(r"(\w[\w-]*/)*(\w[\w-]*)?", text) or text.startswith(("refs/", "lockstep/ledger/")):
        raise Fault(
            f"{quoted(text)} cannot start a branch's name", "write one such as `bot/`", code="invalid-value"
        )
    return text


def _title(text: str) -> str:
    known = ("{title}", "{strategy}", "{ticket}")
    for found in re.findall(r"\{\w*\}", _literal(_one_line(text))):
        if found not in known:
            raise Fault(
                f"{quoted(found)} is not a known placeholder", suggest(found, known), code="unknown-choice"
            )
    if len(text) > 100:
        raise Fault(f"this pattern has {len(text)} characters", "shorten it to 100", code="value-too-long")
    return text


def _workflow_name(text: str) -> str:
    if text.lower().startswith("lockstep "):
        raise Fault(
            "lockstep's own runs would start new runs",
            "name the workflow that runs your tests",
            code="invalid-workflow-name",
        )
    if text.endswith((".yml", ".yaml")) and "/" not in text:
        raise Fault(
            f"{quoted(text)} is a file's name",
            "write what the workflow has as its `name`, such as CI",
            code="invalid-workflow-name",
        )
    return _literal(_one_line(text))


def _input_name(text: str) -> str:
    if text in ("ticket", "campaign", "lockstep-request"):
        raise Fault(
            f"every manual run has the input `{text}` already",
            "remove it, or choose another name",
            code="reserved-name",
        )
    return text


def _answer_field(text: str) -> str:
    if text == "summary":
        raise Fault("every answer has a `summary` already", "remove it", code="reserved-name")
    return text


def _after_script(text: str) -> str:
    if "${{" in text:
        fix = "read the run from the file $LOCKSTEP_RESULT, and list secrets under `secrets`"
        raise Fault("`${{ … }}` is never evaluated in this script", fix, code="expression-not-allowed")
    return _visible(text)


def _after_variable(text: str) -> str:
    if "${{" in re.sub(r"\$\{\{ *vars\.[A-Za-z_]\w* *\}\}", " ", text, flags=re.ASCII):
        fix = "write a fixed value or `${{ vars.NAME }}`, and list secrets under `secrets`"
        raise Fault("this expression is not allowed here", fix, code="expression-not-allowed")
    return text


def _day(text: str) -> str:
    try:
        return date.fromisoformat(text).isoformat()
    except ValueError as error:
        raise Fault(f"{quoted(text)} is not a day", "write it as 2027-03-31", code="invalid-value") from error


TEXT = Text()
DAY = Text(_day)
REPOSITORIES = Word(
    r"[\w.*?\[\]!-]+(/[\w.*?\[\]!-]+)?",
    "a glob for repositories",
    'write NAME or OWNER/NAME, as in "pay-*"',
    str.lower,
)
WORKFLOW = Text(_workflow_name)
PLAIN_LINE = Text(lambda text: _literal(_one_line(text)), verbatim=True)
INPUT = Word(
    r"[a-z_][a-z0-9_-]{0,39}", "an input's name", "use lower-case letters, digits, `-` and `_`", _input_name
)
SLASH_COMMAND = Word(r"[/@!]\w[\w-]*( \w[\w-]*)*", "a command", "write one such as `/lockstep`")
TAG = Word(r"[\w*.\[\]/-]+", "a glob for tags", 'write one such as "v*"')
LOGIN = Word(
    r"@?\w[\w.-]*(\[bot\])?",
    "a login",
    'write one such as "dependabot[bot]"',
    lambda text: text.removeprefix("@"),
)
BRANCH = Text(_branch)
BRANCH_PREFIX = Text(_branch_prefix)
TITLE = Text(_title)
PERSON = Word(r"[^<>\n]+ <[^<>\s]+@[^<>\s]+>", "a name and an address", "write `true`, or NAME <ADDRESS>")
REVIEWER = Word(
    r"@?\w[\w.-]*(/\w[\w.-]*)?",
    "a login or a team",
    "write LOGIN or ORGANISATION/TEAM",
    lambda text: text.removeprefix("@"),
)
VERBATIM = Text(verbatim=True)
LINE = Text(_one_line)
SCRIPT = Command()
COMMAND = Command(lambda text: _literal(_visible(text)))
LITERAL = Text(_literal, verbatim=True)
NAME = Text(_short_name)
LABEL = Text(_label)
TRIGGER_LABEL = Text(_trigger_label)
SOURCE = Text(_path)
FOLDER = Text(_inside)
GLOB = Glob(_glob)
WRITABLE = Glob(_writable)
PROTECTED = Glob(_protected_glob)
REPORT = Glob(_report_glob)
READABLE = Text(_readable)
TOOL = Text(_tool)
CRON = Text(_cron)
ACTION = Text(_pinned_action)
STRATEGY_NAME = Word(
    r"[a-z][a-z0-9_-]{0,39}",
    "a name that files, branches and jobs can carry",
    "use up to 40 lower-case letters, digits, `-` and `_`, and start with a letter",
    _strategy_name,
)
ANSWER_FIELD = Word(
    r"[A-Za-z_][\w-]{0,63}", "a field's name", "use letters, digits, `-` and `_`", _answer_field
)
ANSWER_CHOICE = Text(_one_line)
# A forge ignores the case of a job's id.
AFTER_NAME = Word(r"[a-z][a-z0-9_-]{0,39}", "a job's name", "use lower-case letters, digits, `-` and `_`")
AFTER_SCRIPT = Command(_after_script)
AFTER_VARIABLE = Text(_after_variable, verbatim=True)
IDENTIFIER = Word(r"[A-Za-z_][\w-]{0,63}", "a usable name", "use letters, digits, `-` and `_`")
SERVER = Word(r"[A-Za-z][A-Za-z0-9-]{0,29}", "a server's name", "use up to 30 letters, digits and `-`")
SERVER_TOOL = Word(r"[\w-]{1,64}", "a tool's name", "name each tool; there are no wildcards")
MCP_TOOL = Word(_MCP_TOOL, "an MCP tool", "write SERVER__TOOL, with two underscores and no wildcard")
VARIABLE = Word(r"[A-Za-z_]\w*", "a variable's name", "use letters, digits and `_`")
# Both forges ignore the case of a secret's name.
SECRET = Word(r"[A-Za-z_]\w*", "a secret's name", "write the name alone, such as NPM_TOKEN", str.upper)
MODEL = Word(r"[\w][\w.:/@+-]*", "a model's id", "write the exact id; there are no wildcards")
ACTION_NAME = Word(r"\w[\w.:/@-]*", "an action's name", "write OWNER/NAME; there are no wildcards")
ACTION_REPOSITORY = Word(
    r"\w[\w.-]*/\w[\w.-]*", "an action's repository", "write OWNER/NAME, with no host, version or wildcard"
)
MIRROR = Word(
    r"(https?://\w[\w.-]*(:[0-9]{1,5})?/)?\w[\w.-]*/\w[\w.-]*/?",
    "a mirror's name",
    "write OWNER/NAME or https://HOST/OWNER/NAME, with no `@`; lockstep keeps the commit",
    lambda text: text.removesuffix("/").removesuffix(".git"),
)
SETTING = Word(r"[\w][\w.:/@+=,-]*", "a plain id", "write the value itself, with no spaces or expression")
RUNNER = Word(r"[\w][\w .:/@+=-]*", "a runner's label", "write the label itself, with no expression")
HOST = Word(
    r"[A-Za-z0-9]([A-Za-z0-9.-]{0,251}[A-Za-z0-9])?(:[1-9][0-9]{0,4})?",
    "a host",
    "write HOST or HOST:PORT, with no scheme, path or wildcard",
    str.lower,
)
SHA256 = Word(
    r"[0-9a-fA-F]{64}", "a SHA-256 digest", "write the 64 digits that `sha256sum` prints", str.lower
)
URL = Word(
    r"https?://[\w.:\[\]-]+(/[\w.~%+=&?:@,/-]*)?",
    "a plain web address",
    "write https://HOST/PATH, with no user or password",
)
