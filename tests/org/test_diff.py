"""`lockstep diff`: which changes to a plan are looser, and which are tighter."""

import json
import shutil

import msgspec
import pytest

from lockstep.changes.compare import JUDGES, between
from lockstep.changes.text import as_markdown, as_text
from lockstep.workflow import archive
from lockstep_runtime.forge.registry import FORGES
from lockstep_runtime.plan import (
    Limits,
    McpServer,
    Model,
    Plan,
    Price,
    Provider,
    SandboxRules,
    Stage,
    Triggers,
)
from support.plans import MODEL, make_plan
from support.repos import commit, git, lockstep, make_repo, write_files

SPEC = "forge: github\npolicy: ../standards/policy.yml\ntest: pytest\nstrategies:\n  fix:\n"
PLAN = ".lockstep/plans/fix.json"


def set_budget(app, usd):
    write_files(app.parent, {"standards/policy.yml": f"name: acme\nlimits: {{budget-usd: {usd}}}\n"})


@pytest.fixture
def app(tmp_path):
    app = make_repo(tmp_path / "app", {"README.md": "# App\n"})
    set_budget(app, 3)
    write_files(app, {"lockstep.yml": SPEC})
    recompile(app)
    return app


def recompile(app):
    assert lockstep(app, "compile").exit_code == 0
    commit(app)


def diff(app, *args):
    result = lockstep(app, "diff", "--json", "--fail-on-looser", *args)
    report = json.loads(result.stdout)
    assert result.exit_code == report["looser"]
    return {each["key"]: (each["direction"], each["old"], each["new"]) for each in report["changes"]}


def unclassified(kind, key):
    if isinstance(kind, msgspec.inspect.StructType) and (key not in JUDGES or key.endswith("*")):
        return [
            found_key
            for f in kind.fields
            for found_key in unclassified(f.type, f"{key}.{f.encode_name}".lstrip("."))
        ]
    if f"{key}.*" in JUDGES:
        return unclassified(getattr(kind, "item_type", None) or kind.value_type, f"{key}.*")
    return [] if key in JUDGES else [key]


def test_every_field_of_a_plan_is_classified():
    assert unclassified(msgspec.inspect.type_info(Plan), "") == []


def test_an_unclassified_plan_field_is_detected(monkeypatch):
    monkeypatch.delitem(JUDGES, "stages.*.tools")
    assert unclassified(msgspec.inspect.type_info(Plan), "") == ["stages.*.tools"]


def remote(url="https://docs.example.invalid/mcp", **more):
    return {"mcp": (McpServer("docs", tools=("find",), url=url, **more),)}


def stages(**fields):
    return {"stages": (Stage("fix", "Fix it.", **fields),)}


def long_prompts(**fields):
    return {"models": {MODEL: Model(Price(2, 10, 0.2, 2.5), long_after=1000, **fields)}}


def directions(old, new):
    return {each.key: each.direction for each in between(make_plan(**old), make_plan(**new))}


@pytest.mark.parametrize(
    ("key", "tight", "loose"),
    [
        ("limits.turns", {"limits": Limits(turns=9)}, {"limits": Limits(turns=10)}),
        ("mode", {"mode": "shadow"}, {}),
        ("permissions.write.pull-requests", {"mode": "shadow"}, {}),
        ("scan", {"scan": "block"}, {}),
        ("forge", {}, {"forge": "forgejo"}),
        ("on.issue", {}, {"on": Triggers("ai-generated", issue=True)}),
        ("outputs", {"outputs": ("comment",)}, {}),
        ("protect", {}, {"protect": (".github/",)}),
        ("deny-tools", {"deny_tools": ("run",)}, {}),
        ("policies", {"policies": ("acme",)}, {}),
        ("allow-models", {"allow_models": ()}, {}),
        ("secrets.work", {"provider": Provider(secret=None)}, {}),
        ("sandbox.network", {}, {"sandbox": SandboxRules("host")}),
        ("sandbox.read", {}, {"sandbox": SandboxRules(read=("~/.m2",))}),
        (f"models.{MODEL}.price.input", {}, {"models": {MODEL: Model(Price(0, 10, 0.2, 2.5))}}),
        (f"models.{MODEL}.long-price", long_prompts(long_factor=2), {}),
        (f"models.{MODEL}.long-price", long_prompts(long_factor=3), long_prompts(long_factor=2)),
        (
            f"models.{MODEL}.long-price",
            long_prompts(long_factor=2),
            long_prompts(long_price=Price(4, 15, 0.4, 5)),
        ),
        ("mcp.docs", {}, {"mcp": (McpServer("docs", "serve", ("find",)),)}),
        ("mcp.docs", {}, remote()),
        ("mcp.docs.secret", remote(), remote(secret="DOCS_TOKEN")),
        ("secrets.work", remote(), remote(secret="DOCS_TOKEN")),
        ("mcp.docs.allowed-until", remote(allowed_until="2027-03-31"), remote()),
        ("stages.fix.tools", stages(), stages(tools=("run",))),
        ("stages.fix.write", stages(write="tests"), stages(write="any")),
        ("stages.fix.write", stages(write=("a/",)), stages(write=("a/", "b/"))),
        ("stages.fix.until", stages(until="tests-pass"), stages()),
        ("stages.fix.checks", stages(checks=("make lint",)), stages()),
    ],
)
def test_looser_one_way_is_tighter_the_other(key, tight, loose):
    assert (directions(tight, loose)[key], directions(loose, tight)[key]) == ("looser", "tighter")


@pytest.mark.parametrize(
    ("key", "one", "other"),
    [
        ("provider.url", {}, {"provider": Provider(url="https://models.example.invalid")}),
        ("mcp.docs.url", remote(), remote(url="https://other.example.invalid/mcp")),
        ("labels", {"labels": ("a",)}, {"labels": ("b",)}),
        ("stages.fix.write", stages(write="tests"), stages(write="source")),
        ("stages.fix.write", stages(write=("a/", "!a/b")), stages(write=("a/",))),
        ("stages.reproduce", {}, stages()),
        ("stages", {}, {"stages": make_plan().stages[::-1]}),
    ],
)
def test_an_incomparable_change_is_looser_in_both_directions(key, one, other):
    assert directions(one, other)[key] == directions(other, one)[key] == "looser"


def test_the_same_price_for_long_prompts_in_another_form_is_no_change():
    assert directions(long_prompts(long_factor=2), long_prompts(long_price=Price(4, 20, 0.4, 5))) == {}


def test_new_instructions_are_neutral_and_order_or_origin_is_no_change():
    new = {"instructions": "Be brief.", "outputs": make_plan().outputs[::-1], "origins": {"scan": "acme"}}
    assert directions({}, new) == {"instructions": "changed"}


def test_an_edited_policy_outside_the_repository_shows_before_and_after_compiling(app):
    assert diff(app) == {}
    set_budget(app, 2)
    tighter = {"limits.budget-usd": ("tighter", 3, 2)}
    assert diff(app) == tighter
    assert "tighter  fix: limits.budget-usd 3 → 2" in lockstep(app, "diff").stdout
    recompile(app)
    assert diff(app, "HEAD^") == diff(app, "HEAD^", "HEAD") == diff(app, "HEAD^...") == tighter
    assert diff(app, "HEAD..HEAD^") == {"limits.budget-usd": ("looser", 2, 3)}
    assert lockstep(app, "diff", "HEAD..HEAD^").exit_code == 0


def test_a_moved_pin_shows_only_after_update(app):
    standards = make_repo(app.parent / "standards", {})
    write_files(
        app,
        {"lockstep.yml": SPEC.replace("../standards/policy.yml", f"file://{standards}//policy.yml@trunk")},
    )
    recompile(app)
    set_budget(app, 4)
    commit(standards)
    assert diff(app) == {}
    lockstep(app, "update")
    assert diff(app) == {"limits.budget-usd": ("looser", 3, 4)}


def test_adding_a_spec_is_looser_and_removing_its_workflows_is_tighter(app):
    added = diff(app, "HEAD^")
    assert added["strategy"] == ("looser", None, "fix")
    assert added["permissions.write.contents"] == ("looser", None, "write")
    assert diff(app, "HEAD", "HEAD^") == {"strategy": ("tighter", "fix", None)}
    (app / "lockstep.yml").unlink()
    assert diff(app) == {}  # the workflow still runs
    shutil.rmtree(app / ".github")
    assert diff(app) == {"strategy": ("tighter", "fix", None)}


def test_a_broken_spec_is_an_error_now_but_only_a_warning_in_the_old_revision(app):
    commit(app, {"lockstep.yml": "strategies: ["})
    broken = lockstep(app, "diff")
    assert broken.exit_code == 2 and "lockstep.yml:1" in broken.stderr
    write_files(app, {"lockstep.yml": SPEC + "    limits: {turns: 70}\n"})
    assert diff(app) == {"limits.turns": ("looser", 60, 70)}
    assert "does not compile" in lockstep(app, "diff", "--markdown").stdout


@pytest.mark.parametrize(
    ("path", "old", "new", "key"),
    [
        (PLAN, b'"turns": 60', b'"turns": 99', "limits.turns"),
        (PLAN, b'"turns": 60', b'"tuns": 99', "plan"),
        (".github/workflows/lockstep-fix.yml", b"contents: read", b"contents: write", "workflow"),
        (".github/workflows/lockstep-check.yml", b"contents: read", b"contents: write", "workflow"),
        (archive.PATH, b"Wheel-Version: 1.0", b"Wheel-Version: 1.1", "runtime"),
    ],
    ids=["plan", "unreadable", "workflow", "check", "runtime"],
)
def test_an_edit_to_a_generated_file_is_seen_although_the_spec_is_the_same(app, path, old, new, key):
    write_files(app, {path: (app / path).read_bytes().replace(old, new)})
    assert diff(app)[key][0] == "looser"
    commit(app)
    assert diff(app, "HEAD^", "HEAD")[key][0] == "looser"


def test_a_copied_generated_workflow_is_looser_and_a_handwritten_one_is_ignored(app):
    write_files(app, {".github/workflows/lockstep-mine.yml": "on: push\n"})
    assert diff(app) == {}
    shutil.copy(app / ".github/workflows/lockstep-fix.yml", app / ".github/workflows/lockstep-old.yml")
    assert diff(app) == {"workflow": ("looser", None, "edited by hand")}


@pytest.mark.parametrize("forge", FORGES)
def test_a_freshly_compiled_workflow_does_not_count_as_edited(tmp_path, forge):
    repo = make_repo(tmp_path, {"lockstep.yml": f"forge: {forge}\ntest: pytest\nstrategies:\n  fix:\n"})
    assert lockstep(repo, "compile").exit_code == 0
    assert "workflow" not in diff(repo)


def test_diff_works_before_the_first_commit_and_refuses_an_unknown_revision(tmp_path):
    git(tmp_path, "init")
    write_files(tmp_path, {"lockstep.yml": "forge: github\ntest: pytest\nstrategies: {fix: {}}\n"})
    assert diff(tmp_path)["strategy"] == ("looser", None, "fix")
    result = lockstep(tmp_path, "diff", "nope")
    assert result.exit_code == 2 and "no revision `nope`" in result.stderr


def test_users_text_stays_text_and_within_a_bodys_limit():
    hostile = "```\n@team Closes #1 ![x](http://example.invalid)\n::error::x ##[error]\x1b[2J"
    found = list(between(make_plan(), make_plan(instructions=hostile, labels=("`@team`",))))
    markdown = as_markdown(found)
    assert "adds `` `@team` ``" in markdown and "````diff\n+```\n+@team" in markdown
    assert "Closes #1" not in markdown
    assert not any(mark in markdown + as_text(found) for mark in ("##[", "\x1b[2J", "\n::"))
    long = as_markdown(found * 1000)
    assert len(long) < 65_000 and long.endswith("lists")
