"""The generated workflows: snapshots, linters, permissions and secrets."""

import re
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest
from msgspec.structs import replace
from syrupy.extensions.single_file import SingleFileSnapshotExtension, WriteMode

from lockstep.local import gallery
from lockstep.workflow import access, archive, render
from lockstep_runtime import __version__, formats
from lockstep_runtime.errors import BadInput
from lockstep_runtime.forge.registry import FORGES
from support import parts
from support.everyday import example
from support.plans import make_plan
from support.specs import TOP, plan_of
from support.workflows import CASES, SHAPES, parsed, shaped, text_of

KINDS = ("github", "forgejo")


class AsYaml(SingleFileSnapshotExtension):
    _write_mode = WriteMode.TEXT
    file_extension = "yml"


def without_hashes(text, plan):
    """Mask the archive's name and hash and the plan's digest, which any edit to the runtime changes."""
    text = text.replace(archive.digest(), "ARCHIVE").replace(
        archive.PATH, archive.PATH.replace(__version__, "V")
    )
    return text.replace(formats.digest(formats.encode(plan)), "PLAN")


@pytest.mark.parametrize(("forge", "shape"), CASES)
def test_workflow(forge, shape, snapshot):
    plan = shaped(forge, shape)
    assert without_hashes(text_of(plan), plan) == snapshot(extension_class=AsYaml)


@pytest.mark.parametrize("forge", KINDS)
def test_check(forge, snapshot):
    plan = shaped(forge, "app" if forge == "github" else "bot")
    text = text_of(plan, render.CHECK_WORKFLOW)
    assert "secrets." not in text
    assert without_hashes(text, plan) == snapshot(extension_class=AsYaml)


@pytest.fixture(scope="module")
def github_workflows(tmp_path_factory):
    folder = tmp_path_factory.mktemp("lint") / ".github/workflows"
    folder.mkdir(parents=True)
    for shape in SHAPES:
        (folder / f"{shape}.yml").write_text(text_of(shaped("github", shape)))
    for file in gallery.FOLDER.glob("*.yml"):
        plan = plan_of(f"{TOP}strategies:\n{textwrap.indent(example(file.stem), '  ')}")
        (folder / f"example-{file.name}").write_text(text_of(plan))
    (folder / "check.yml").write_text(text_of(make_plan(), render.CHECK_WORKFLOW))
    return sorted(folder.iterdir())


def finds_nothing(*command):
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_zizmor_finds_nothing(github_workflows):
    zizmor = Path(sys.executable).with_name("zizmor")
    flags = ("--offline", "--pedantic", "--no-config", "--strict-collection", "--format=json")
    assert finds_nothing(zizmor, *flags, *github_workflows).strip() == "[]"
    for text in map(Path.read_text, github_workflows):
        explained = [" has secrets; but", "on: # zizmor: ignore[dangerous-triggers]"]
        found = re.findall(r" has secrets; but|.*(?:zizmor|shellcheck|actionlint).*", text)
        has_dangerous_trigger = "workflow_run:" in text or "issue_comment:" in text
        assert found == (explained if has_dangerous_trigger else [])


@pytest.mark.slow
def test_the_workflow_schema_finds_nothing(github_workflows):
    schema = ("--builtin-schema", "vendor.github-workflows")
    finds_nothing(sys.executable, "-m", "check_jsonschema", *schema, *github_workflows)


@pytest.mark.e2e
def test_actionlint_with_shellcheck_finds_nothing(github_workflows):
    finds_nothing(parts.require("actionlint"), "-shellcheck", parts.require("shellcheck"), *github_workflows)


@pytest.mark.parametrize("forge", KINDS)
@pytest.mark.parametrize("shape", ["fix", "lowered", "bot", "codex"])
def test_fix_is_at_most_160_lines(forge, shape):
    assert len(text_of(shaped(forge, shape)).splitlines()) <= 160


READS = {"contents": "read", "issues": "read", "pull-requests": "read"}
FIXES = {"contents": "write", "issues": "write", "pull-requests": "write", "actions": "write"}
PROPOSES = {"contents": "write", "issues": "read", "pull-requests": "write"}
# The permissions of the work and write jobs, written out so that a change in how they are derived fails.
PERMISSIONS = {
    **dict.fromkeys(("fix", "implement", "lowered", "compatible", "codex"), (READS, FIXES)),
    **dict.fromkeys(("app", "bot", "pinned-runtime", "surroundings", "services", "after"), (READS, FIXES)),
    **dict.fromkeys(("remote-mcp", "mirrors"), (READS, FIXES)),
    **dict.fromkeys(("federation", "bedrock", "vertex"), (READS | {"id-token": "write"}, FIXES)),
    **dict.fromkeys(("improve", "review", "review-by-label"), (READS, PROPOSES)),
    "triage": ({"contents": "read", "issues": "read"}, {"contents": "write", "issues": "write"}),
    "by-hand": (READS, {"contents": "write", "issues": "write", "pull-requests": "write"}),
    **dict.fromkeys(("mend", "respond"), (READS | {"actions": "read"}, dict.fromkeys(READS, "write"))),
    **dict.fromkeys(("backport", "resolve"), (READS, dict.fromkeys(READS, "write"))),
    "shadow": (READS, READS | {"contents": "write"}),
}
KEY = "ANTHROPIC_API_KEY"
SECRETS = dict.fromkeys(SHAPES, ([KEY], [])) | {
    **dict.fromkeys(("federation", "bedrock", "vertex"), ([], [])),
    "compatible": (["GATEWAY_KEY"], []),
    "codex": (["OPENAI_API_KEY"], []),
    "remote-mcp": ([KEY, "TRACKER_TOKEN"], []),
    "app": ([KEY], ["APP_KEY"]),
    "bot": ([KEY], ["BOT_TOKEN"]),
    "surroundings": ([KEY, "NPM_TOKEN", "REGISTRY_TOKEN"], []),
}


@pytest.mark.parametrize(("forge", "shape"), CASES)
def test_each_job_gets_exactly_the_permissions_and_secrets_that_it_needs(forge, shape):
    plan = replace(shaped(forge, shape), after=())  # a team's own jobs get what their spec lists
    text, optional = re.subn(r"(?m)^ +LOCKSTEP_READ_TOKEN: .*\n", "", text_of(plan))
    assert optional == (0 if forge == "github" else 3)
    jobs = parsed(text)["jobs"]
    relays = {}
    if plan.on.command:
        assert "secrets." not in str(jobs.pop("relay"))
        relays = {"relay": {"contents": "read", "pull-requests": "read", "actions": "write"}}
    assert list(jobs) == ["start", "work", "write"]
    start = jobs.pop("start")
    assert "secrets." not in str(start)
    named = {name: sorted(re.findall(r"secrets\.(\w+)", str(job))) for name, job in jobs.items()}
    assert named == access.secrets(plan) == dict(zip(jobs, SECRETS[shape], strict=True))
    assert len(re.findall(r"secrets\.\w", text)) == len(named["work"] + named["write"])
    assert not set(named["work"]) & set(named["write"])
    expected = dict(zip(jobs, PERMISSIONS[shape], strict=True))
    if forge != "github":
        expected["write"] = {"actions": "read"} | expected["write"]
    tickets = {
        scope: "write" if shape in ("respond", "backport", "resolve") else "read"
        for scope in READS
        if scope in expected["work"]
    }
    starts = tickets | {"contents": "write"}
    if forge != "github":
        starts["actions"] = "read"
    assert access.permissions(plan) == {"start": starts} | expected | relays
    if forge == "github":
        assert start["permissions"] == starts
        assert {name: job["permissions"] for name, job in jobs.items()} == expected
    assert {scope for scope, level in expected["work"].items() if level == "write"} <= {"id-token"}
    assert jobs["work"]["timeout-minutes"] >= plan.limits.minutes + 10


def test_shadow_mode_can_write_only_the_ledger_and_gets_no_identity():
    plan = replace(shaped("github", "app"), mode="shadow")
    assert access.permissions(plan)["write"] == {
        "contents": "write",
        "issues": "read",
        "pull-requests": "read",
    }
    assert access.secrets(plan)["write"] == []
    assert "workflow_dispatch" not in text_of(plan)


def test_the_workflow_pins_the_plan_and_the_archive():
    plan = make_plan()
    made = render.files({"fix": plan}, FORGES[plan.forge])
    env = parsed(made[".github/workflows/lockstep-fix.yml"])["env"]
    assert env["LOCKSTEP_PLAN_SHA256"] == formats.digest(formats.encode(plan))
    assert env["LOCKSTEP_WHEEL_SHA256"] == formats.digest(made[env["LOCKSTEP_WHEEL"].removeprefix("./")])


def test_a_long_prompt_with_an_expression_never_enters_the_workflow():
    plain = make_plan()
    stage = replace(plain.stages[0], prompt="${{ secrets.X }} " + "x" * 22_000)
    wordy = replace(plain, stages=(stage, plain.stages[1]), instructions="${{ secrets.Y }}")
    assert without_hashes(text_of(wordy), wordy) == without_hashes(text_of(plain), plain)


def test_a_pinned_runtime_needs_no_archive():
    assert sorted(render.files({"fix": shaped("forgejo", "pinned-runtime")}, FORGES["gitea"])) == [
        ".gitea/workflows/lockstep-check.yml",
        ".gitea/workflows/lockstep-fix.yml",
        ".lockstep/.gitattributes",
    ]


def test_generated_files_are_distinguished_from_handwritten_ones():
    made = render.files({"fix": make_plan()}, FORGES["github"])
    assert len(made) == 4
    assert all(map(render.is_generated, made.values()))
    text = made[".github/workflows/lockstep-fix.yml"]
    assert render.is_generated(b"\xef\xbb\xbf" + text.replace(b"\n", b"\r\n"))
    assert not any(map(render.is_generated, [b"", b"name: ours\n" + text, b"PK\x03\x04 another wheel"]))


def test_a_strategy_cannot_take_the_check_workflows_name():
    with pytest.raises(BadInput, match="another name"):
        render.files({"check": make_plan(strategy="check")}, FORGES["github"])
