"""Error codes: the catalogue matches the source, and `lockstep explain` finds what users paste."""

import ast
import errno
import json
import re
from collections import Counter
from pathlib import Path

import pytest

from lockstep import error_catalogue
from lockstep_runtime.errors import Refused, code_of, is_code, with_code
from support.repos import lockstep

ROOT = Path(__file__).parents[1]


def literals(node):
    """Yield the strings that an expression can give."""
    match node:
        case ast.Constant(value=str(text)) if text:
            yield text
        case ast.IfExp():
            yield from literals(node.body)
            yield from literals(node.orelse)
        case ast.BoolOp() | ast.Dict():
            for value in node.values:
                yield from literals(value)
        case ast.Call(func=ast.Name(id="field")):
            for keyword in node.keywords:
                yield from literals(keyword.value)


def codes_in(source):
    """Yield the strings that are passed as `code=`, or assigned to `code`, `*_CODE` or `*_CODES`."""
    for node in ast.walk(ast.parse(source)):
        match node:
            case ast.keyword(arg="code"):
                yield from literals(node.value)
            case ast.Assign(targets=[ast.Name(id=name)]) | ast.AnnAssign(target=ast.Name(id=name)):
                # A table such as `HINT_BY_CODE` has codes as its keys, not as its values.
                if re.fullmatch(r"code|\w*(?<!BY)_CODES?", name):
                    yield from literals(node.value)


@pytest.mark.slow
def test_the_source_and_the_catalogue_have_the_same_codes():
    files = [*ROOT.glob("compiler/**/*.py"), *ROOT.glob("runtime/**/*.py")]
    used = {code for file in files for code in codes_in(file.read_bytes())}
    explained = {each.code for each in error_catalogue.load()}
    assert sorted(used - explained) == [], "add these codes to a file in specs/errors/"
    assert sorted(explained - used) == [], "nothing raises these codes"


def test_every_finding_of_doctor_that_is_not_ok_has_a_code():
    # mypy cannot require this, because a finding that is `ok` has no code.
    without_code = []
    for file in ROOT.glob("compiler/lockstep/doctor/*.py"):
        for node in ast.walk(ast.parse(file.read_bytes())):
            if isinstance(node, ast.Call) and ast.unparse(node.func) == "Diagnosis":
                given = dict(enumerate(node.args)) | {each.arg: each.value for each in node.keywords}
                status = given.get(0) or given["status"]
                if list(literals(status)) != ["ok"] and "code" not in given:
                    without_code.append(f"{file.name}:{node.lineno}")
    assert without_code == []


def test_each_code_is_explained_once_in_full_sentences():
    explanations = error_catalogue.load()
    assert [code for code, count in Counter(each.code for each in explanations).items() if count > 1] == []
    assert [each.code for each in explanations if not is_code(each.code)] == []
    assert [each.code for each in explanations if each.cause[-1:] != "." or each.fix[-1:] != "."] == []


@pytest.mark.parametrize(
    "typed",
    [
        ["setup-failed"],
        ["SETUP_FAILED"],
        ["[setup-failed]"],
        ["`setup-failed`."],
        ["setup", "failed"],
        ["blocked[setup-failed]:"],
        ["[12:00] [work] blocked[setup-failed]: `setup` failed with exit code 1."],
        ["Error code `setup-failed`. To see what to do, run `lockstep explain setup-failed`."],
    ],
)
def test_explain_accepts_a_code_as_it_is_pasted(tmp_path, typed):
    result = lockstep(tmp_path, "explain", *typed)
    assert result.exit_code == 0
    assert result.stdout.startswith(
        "setup-failed\n\nCause: The `setup` command exited with an error.\n\nFix: "
    )


@pytest.mark.parametrize(
    ("typed", "hint"),
    [
        ("error[setup-faild]", "`setup-faild`; did you mean `setup-failed`?"),
        ("yaml", "did you mean one of `yaml-syntax`, `yaml-unsupported`?"),
        ("curly", "did you mean `curly-quotes`?"),
        ("zzzz", "`lockstep explain` lists the codes"),
        ("", "`lockstep explain` lists the codes"),
    ],
)
def test_an_unknown_code_gets_a_suggestion(tmp_path, typed, hint):
    result = lockstep(tmp_path, "explain", typed, "--json")
    assert (result.exit_code, result.stdout) == (2, "")
    assert result.stderr.startswith("error[unknown-code]: ")
    assert hint in result.stderr


def test_explain_lists_every_code(tmp_path):
    listed = re.findall(r"(?m)^  (\S+)", lockstep(tmp_path, "explain").stdout)
    as_json = json.loads(lockstep(tmp_path, "explain", "--json").stdout)
    assert listed == [each["code"] for each in as_json] == [each.code for each in error_catalogue.load()]


def test_explain_prints_one_code_as_json(tmp_path):
    assert json.loads(lockstep(tmp_path, "explain", "not-utf8", "--json").stdout) == {
        "code": "not-utf8",
        "area": "Any command or job",
        "cause": "A file that must be text is not encoded as UTF-8.",
        "fix": "Save the file as UTF-8.",
    }


@pytest.mark.parametrize(
    ("error", "code"),
    [
        (Refused("no", code="setup-failed"), "setup-failed"),
        (OSError(errno.ENOSPC, "No space left on device"), "disk-full"),
        (OSError("no number"), "system-error"),
        (KeyboardInterrupt(), "interrupted"),
        (ZeroDivisionError(), "internal-error"),
    ],
)
def test_every_exception_has_a_code(error, code):
    assert code_of(error) == code


@pytest.mark.parametrize("text", ["", "Setup-Failed", "a\n", "a]\x1b[2J", "a--b", "a" * 49])
def test_text_that_is_not_a_code_is_never_shown(text):
    assert with_code("error", text) == "error"
