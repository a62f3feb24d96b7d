"""compile, ls and schema, through the command line."""

import json
import re
import subprocess
import sys
from pathlib import Path

import jsonschema
import pytest
from ruamel.yaml import YAML

from lockstep import build
from lockstep.bundled import DATA
from lockstep.files import Folder
from lockstep.local import generated
from lockstep_runtime.errors import BadInput
from lockstep_runtime.formats import encode
from support.repos import commit, git, lockstep, make_repo, write_files
from support.specs import FIX, resolved

WORKFLOW, PLAN = ".github/workflows/lockstep-fix.yml", ".lockstep/plans/fix.json"
FILES = {
    "lockstep.yml": "policy: policy.yml\n" + FIX + "    limits:\n      turns: 40\n",
    "policy.yml": "name: acme\nlimits: {turns: 12}\n",
}


@pytest.fixture
def app(tmp_path):
    write_files(tmp_path / "app", FILES)
    assert lockstep(tmp_path / "app", "compile").exit_code == 0
    return tmp_path / "app"


def state(folder):
    return {
        path.relative_to(folder).as_posix(): path.is_file() and path.read_bytes()
        for path in folder.rglob("*")
    }


def replace(file, old, new):
    assert old.encode() in file.read_bytes()
    file.write_bytes(file.read_bytes().replace(old.encode(), new.encode()))


def test_the_same_input_gives_the_same_bytes_anywhere(app, tmp_path):
    write_files(tmp_path / "другой/app", FILES | {"src/deep/a.py": ""})
    assert lockstep(tmp_path / "другой/app/src/deep", "compile").exit_code == 0
    assert state(app).items() <= state(tmp_path / "другой/app").items()
    assert {WORKFLOW, PLAN, build.SCHEMA} <= state(app).keys()


def test_a_second_compile_touches_nothing(app):
    before = {path: (path.stat().st_ino, path.stat().st_mtime_ns) for path in app.rglob("*")}
    assert lockstep(app, "compile").stdout == "Up to date: fix.\n"
    assert before == {path: (path.stat().st_ino, path.stat().st_mtime_ns) for path in app.rglob("*")}


def test_check_shows_a_bumped_pin_and_the_command_that_fixes_it(app):
    pin = re.search(r"actions/checkout@\w+", (app / WORKFLOW).read_text())[0]
    replace(app / WORKFLOW, pin, "actions/checkout@bumped")
    before = state(app)
    result = lockstep(app, "compile", "--check")
    assert (result.exit_code, state(app)) == (1, before)
    assert re.search(r"^- +(- )?uses: actions/checkout@bumped", result.stdout, re.MULTILINE)
    assert re.search(rf"^\+ +(- )?uses: {pin}", result.stdout, re.MULTILINE)
    assert "Run `lockstep compile`" in result.stdout
    report = json.loads(lockstep(app, "compile", "--check", "--json").stdout)
    assert (report["ok"], report["files"]) == (False, [{"path": WORKFLOW, "action": "update"}])
    assert [lockstep(app, "compile", *flags).exit_code for flags in ([], ["--check"])] == [0, 0]


def test_crlf_is_not_drift_but_compile_restores_the_plans_line_endings(app):
    for path in (WORKFLOW, PLAN, "lockstep.yml"):
        replace(app / path, "\n", "\r\n")
    assert lockstep(app, "compile", "--check").exit_code == 0
    assert json.loads(lockstep(app, "compile", "--json").stdout)["files"] == [
        {"path": PLAN, "action": "update"}
    ]


def test_stale_generated_files_are_removed_and_the_users_files_stay(app):
    theirs = {
        ".github/workflows/lockstep-mine.yml": b"on: push\n",
        ".lockstep/plans/notes.json": b"{}",
        ".lockstep/sources/mine/a.yml": b"a: b",
        ".lockstep/policy.yml": b"name: mine",
    }
    write_files(app, theirs | {"lockstep.yml": "forge: gitea\ntest: t\nstrategies: {bugs: {use: fix}}\n"})
    assert f"{WORKFLOW} is no longer needed" in lockstep(app, "compile", "--check").stdout
    assert lockstep(app, "compile").exit_code == 0
    after = state(app)
    assert theirs.items() <= after.items()
    assert not {WORKFLOW, PLAN, ".github/workflows/lockstep-check.yml"} & after.keys()
    assert ".gitea/workflows/lockstep-bugs.yml" in after
    assert json.loads(after[".lockstep/plans/bugs.json"])["forge"] == "forgejo"

    replace(app / "lockstep.yml", "gitea", "github")
    assert lockstep(app, "compile").exit_code == 0
    assert not (app / ".gitea").exists()


@pytest.mark.parametrize(
    ("files", "words"),
    [
        ({WORKFLOW: "on: push\n"}, "did not generate this file"),
        ({"lockstep.yml": FIX + "modle: x\n"}, "did you mean"),
        ({".github/workflows/lockstep-fix.yml/a": ""}, "nothing was changed"),
        ({".github": "a file"}, "nothing was changed"),
    ],
)
def test_a_failed_compile_leaves_every_file_as_it_was(tmp_path, files, words):
    write_files(tmp_path, FILES | {PLAN: "old"} | files)
    before = state(tmp_path)
    result = lockstep(tmp_path, "compile")
    assert (result.exit_code, words in result.stderr) == (2, True), result.stderr
    assert state(tmp_path) == before


def test_a_failure_at_the_last_file_undoes_the_others(app):
    (app / "z").mkdir()
    write_files(app, {"z/kept": ""})
    before = state(app)
    edits = [
        generated.Edit(PLAN, before[PLAN], b"new"),
        generated.Edit(WORKFLOW, before[WORKFLOW], None),
        generated.Edit("new/file", None, b"new"),
        generated.Edit("z", None, b"a folder is in the way"),
    ]
    with pytest.raises(BadInput, match="z cannot be written"):
        generated.apply(app, edits)
    assert state(app) == before


@pytest.mark.parametrize("link", [".github", ".lockstep/plans", WORKFLOW])
def test_no_symlink_is_written_through(tmp_path, link):
    write_files(tmp_path / "app", FILES)
    (tmp_path / "elsewhere").mkdir()
    (tmp_path / "app" / link).parent.mkdir(parents=True, exist_ok=True)
    (tmp_path / "app" / link).symlink_to(tmp_path / "elsewhere" / ("file" if link == WORKFLOW else ""))
    result = lockstep(tmp_path / "app", "compile")
    assert (result.exit_code, f"{link} is a symlink" in result.stderr) == (2, True)
    assert state(tmp_path / "elsewhere") == {}


def test_errors_show_the_source_line_a_caret_and_a_fix(tmp_path):
    write_files(
        tmp_path, {"lockstep.yml": FIX + "    limts: {}\n    on: {label: 修正, isue: yes} # ##[error]\n"}
    )
    result = lockstep(tmp_path, "compile")
    assert (result.exit_code, result.stdout) == (2, "")
    assert result.stderr == (
        "lockstep.yml:5:5: error[unknown-key]: unknown key `limts`\n"
        "  5 |     limts: {}\n"
        "    |     ^^^^^\n"
        "    = did you mean `limits`?\n"
        "\n"
        "lockstep.yml:6:21: error[unknown-key]: unknown key `isue`\n"
        "  6 |     on: {label: 修正, isue: yes} # ## [error]\n"
        "    |                       ^^^^\n"
        "    = did you mean `issue`?\n"
        "\n"
        "2 errors; no file was changed.\n"
    )


@pytest.mark.parametrize("command", ["compile", "ls", "update"])
def test_errors_are_printed_as_json_with_the_json_flag(tmp_path, command):
    write_files(tmp_path, {"lockstep.yml": FIX + "    limts: {}\n"})
    result = lockstep(tmp_path, command, "--json")
    place = {"severity": "error", "code": "unknown-key", "file": "lockstep.yml", "line": 5, "column": 5}
    found = place | {"cause": "unknown key `limts`", "fix": "did you mean `limits`?"}
    assert (result.exit_code, json.loads(result.stdout)) == (2, {"ok": False, "diagnostics": [found]})


@pytest.mark.parametrize(
    ("files", "fix"), [({}, "lockstep init"), ({"lockstep.yaml": FIX}, "rename lockstep.yaml")]
)
def test_a_missing_spec_is_explained(tmp_path, files, fix):
    write_files(tmp_path, files | {".git/HEAD": ""})
    result = lockstep(tmp_path, "compile")
    assert (result.exit_code, fix in result.stderr) == (2, True)


@pytest.mark.parametrize(
    "entry", ["\n    uses: ./mine", " {uses: ./mine}", "\n    stage: []\n    scan: warn"]
)
def test_a_misspelt_key_causes_no_follow_up_error_and_hides_no_other(tmp_path, entry):
    write_files(tmp_path, {"lockstep.yml": f"forge: github\nstrategies:\n  fixx:\n  mine:{entry}\n"})
    first, second = json.loads(lockstep(tmp_path, "compile", "--json").stdout)["diagnostics"]
    assert (first["fix"], second["cause"][:11]) == ("did you mean `fix`?", "unknown key")


def test_strict_also_fails_when_a_policy_lowers_a_default_value(tmp_path):
    app, policy = tmp_path / "app", "name: acme\nlimits: {turns: 12, daily-usd: 10}\n"
    write_files(tmp_path, {"app/lockstep.yml": FIX + "policy: ../policy.yml\n", "policy.yml": policy})
    result = lockstep(app, "compile", "--strict")
    assert result.exit_code == 2
    assert "[lowered-by-policy]: fix has limits.turns 60 by default; acme lowers it to 12" in result.stderr
    assert (
        "[lowered-by-policy]: fix has limits.daily-usd 50 by default; acme lowers it to 10" in result.stderr
    )
    replace(app / "lockstep.yml", "policy:", "    limits: {turns: 12, daily-usd: 10}\npolicy:")
    assert lockstep(app, "compile", "--strict").exit_code == 0
    (tmp_path / "policy.yml").unlink()
    result = lockstep(app, "compile", "--check", "--strict")
    assert (result.exit_code, "their copies" in result.stderr) == (2, True)


def test_strict_makes_a_note_an_error(tmp_path):
    write_files(tmp_path, FILES)
    result = lockstep(tmp_path, "compile", "--strict")
    assert (result.exit_code, state(tmp_path).keys()) == (2, FILES.keys())
    assert (
        "lockstep.yml:7:14: error[lowered-by-policy]: fix asks for limits.turns 40; acme lowers it to 12"
        in result.stderr
    )
    replace(tmp_path / "lockstep.yml", "40", "12")
    assert lockstep(tmp_path, "compile", "--strict").exit_code == 0


def test_check_prints_annotations_only_in_ci(app):
    def annotations(env):
        lines = lockstep(app, "compile", "--check", env=env).output.splitlines()
        return [line for line in lines if line.lstrip().startswith("::")]

    in_ci = {"GITHUB_ACTIONS": "true"}
    replace(app / PLAN, '"version": 1', '"version": 0')
    assert annotations({}) == []
    assert [line.split("::")[1] for line in annotations(in_ci)] == [
        "notice file=lockstep.yml,line=7,col=14,title=lowered-by-policy",
        f"error file={PLAN},line=2,col=14,title=generated-file-stale",
    ]
    write_files(app, {"lockstep.yml": FIX + 'scan: "50%\\n::error::x"\n'})
    assert annotations(in_ci) == [
        "::error file=lockstep.yml,line=5,col=7,title=unknown-choice::`50%25 ::error::x` is not a scan level"
        "%0Achoose from `warn`, `block`"
    ]


def test_ls_shows_the_goal_of_each_stage(app):
    assert re.search(r"^  stages.until +tests-fail → tests-pass$", lockstep(app, "ls").stdout, re.MULTILINE)


def test_ls_shows_each_value_its_layer_and_what_was_asked(app):
    fix = json.loads(lockstep(app, "ls", "--json").stdout)["strategies"]["fix"]
    assert (fix["limits"]["turns"], fix["scan"], fix["network"]) == (12, "warn", "loopback")
    assert (fix["from"]["limits.turns"], fix["asked"]) == ("acme", {"limits.turns": 40})
    assert re.search(r"^  limits.turns +12 +acme \(asked for 40\)$", lockstep(app, "ls").stdout, re.MULTILINE)


def test_ls_does_not_say_that_a_default_was_asked_for(app):
    write_files(app, {"policy.yml": "name: acme\nlimits: {budget-usd: 2, daily-usd: 20}\n"})
    shown = lockstep(app, "ls").stdout
    assert re.search(r"^  limits.budget-usd +2 +acme \(the default is 5\)$", shown, re.MULTILINE)
    assert re.search(r"^  limits.daily-usd +20 +acme \(the default is 50\)$", shown, re.MULTILINE)


def test_plan_for_is_the_compiled_plan(app):
    assert encode(build.plan_for(app, "fix")) == (app / PLAN).read_bytes()
    assert generated.drift(Folder(app), build.generate(Folder(app))) == []
    with pytest.raises(BadInput, match="did you mean `fix`"):
        build.plan_for(app, "fixx")


def validator(folder, kind):
    schema = json.loads(lockstep(folder, "schema", kind).stdout)
    jsonschema.Draft7Validator.check_schema(schema)
    return jsonschema.Draft7Validator(schema)


def test_the_schemas_accept_what_ships(app):
    validator(app, "policy").validate(YAML(typ="safe").load(DATA / "specs/floor.yml"))
    for file in (DATA / "specs/strategies").glob("*/strategy.yml"):
        validator(app, "strategy").validate(YAML(typ="safe").load(file))
    assert lockstep(app, "schema").stdout == (app / build.SCHEMA).read_text()


@pytest.mark.parametrize(
    "line",
    [
        "modle: x",
        "    limits: {turns: 0}",
        "    limits: {turns: 1.5}",
        "    outputs: [merge]",
        "  Bad: {}",
        "    sandbox: {network: all}",
    ],
)
def test_the_schema_and_the_compiler_refuse_the_same_specs(tmp_path, line):
    assert not validator(tmp_path, "spec").is_valid(YAML(typ="safe").load(FIX + line))
    with pytest.raises(BadInput):
        resolved(FIX + line)


def examples():
    for page in ("spec.md", "policy.md"):
        text = (Path(__file__).parents[2] / "docs/reference" / page).read_text()
        yield from re.findall(r"```yaml\n# (\S+)\n(.*?)```", text, re.DOTALL)


def test_the_manuals_examples_compile_and_fit_the_schemas(tmp_path):
    others = {name: text for name, text in examples() if name != "lockstep.yml"}
    specs = [text for name, text in examples() if name == "lockstep.yml"]
    assert len(specs) > 1
    for spec in specs:
        assert all(found.severity == "note" for found in resolved(spec, others).diagnostics)
        validator(tmp_path, "spec").validate(YAML(typ="safe").load(spec))


def test_a_spec_below_the_repositorys_root_is_told_that_its_workflows_will_not_run(tmp_path):
    write_files(tmp_path, {".git/HEAD": "", "web/lockstep.yml": FIX})
    assert "not at its repository's root" in lockstep(tmp_path / "web", "compile").stderr


def test_a_clone_has_every_generated_file_whatever_the_repository_ignores(tmp_path):
    app = make_repo(tmp_path / "app", FILES | {".gitignore": "*.whl\n*.json\nplans/\n"})
    assert lockstep(app, "compile").exit_code == 0
    commit(app)
    git(tmp_path, "clone", "-q", "-c", "core.autocrlf=true", app, "clone")
    assert lockstep(tmp_path / "clone", "compile", "--check").exit_code == 0


@pytest.mark.parametrize("module", ["httpx2", "lockstep_runtime.git", "subprocess"])
def test_a_compile_does_not_load_what_only_a_job_needs(module):
    code = f"import sys, lockstep.commands.compile; print('{module}' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "False\n"
