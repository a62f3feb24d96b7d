"""`lockstep inspect`, which shows what a strategy could do without running it."""

import json

import pytest

from lockstep.spec.strategy import built_ins
from support import shop
from support.bug import answer, call
from support.repos import commit, git, lockstep, make_repo, write_files
from support.runs import scripted

POLICY = "name: acme\nlimits: {turns: 12}\nmode: shadow\ndeny-tools: [run]\nprotect: [docs/legal/]\n"
SPEC = "forge: github\npolicy: ./policy.yml\nstrategies:\n"


def inspected(folder, *args, exit_code=0):
    result = lockstep(folder, "inspect", *args, "--json")
    assert result.exit_code == exit_code, result.output
    return json.loads(result.stdout)


def test_a_short_strategy_from_another_repository_is_inspected_pinned_and_run(tmp_path):
    assert len(shop.DOCS.splitlines()) < 15
    shared = make_repo(tmp_path / "shared", {"docs/strategy.yml": shop.DOCS})
    source, first = f"file://{shared}//docs@trunk", git(shared, "rev-parse", "HEAD")
    app = make_repo(tmp_path / "app", {"docs/a.md": "teh end, teh start\n"})

    found = inspected(app, source)
    assert (found["commit"], found["on"]["label"], found["on"]["strangers"]) == (first, "ai-docs", False)
    assert (found["runs"]["any-command"], found["writes"]["files"]) == (True, {"edit": ["docs/"]})
    assert "! grep -r teh docs" in found["runs"]["commands"]
    assert git(app, "status", "--porcelain", "--ignored") == ""

    write_files(app, {"lockstep.yml": f"forge: github\nstrategies:\n  docs:\n    use: {source}\n"})
    assert lockstep(app, "compile").exit_code == 0
    commit(app)
    later = commit(shared, {"docs/strategy.yml": shop.DOCS.replace("[docs/]", "any")})
    found = inspected(app, source)
    assert (found["commit"], found["pinned"], found["writes"]["files"]) == (later, first, {"edit": "any"})

    turns = [
        call("write_file", path="app.py", content="outside the pinned strategy's paths"),
        call("edit_file", path="docs/a.md", old="teh end", new="the end"),
        answer("Corrected."),
        call("edit_file", path="docs/a.md", old="teh start", new="the start"),
        answer("Corrected both."),
    ]
    write_files(tmp_path, {"ticket.md": "A typo"})
    result = scripted(app, turns, "run", "docs", "--ticket-file", tmp_path / "ticket.md")
    assert "the check `! grep -r teh docs` exited with 1" in result.sent_to_model(3)
    assert (result.changed(), result.proposed("docs/a.md")) == (["docs/a.md"], "the end, the start")


def test_a_setup_that_other_strategies_need_is_not_called_unused(tmp_path):
    write_files(tmp_path, {"lockstep.yml": f"{shop.TOP}setup: pip install -e .\nstrategies:\n  fix:\n"})
    assert inspected(tmp_path, "review")["diagnostics"] == []


@pytest.mark.parametrize("name", built_ins())
def test_a_built_in_needs_no_repository(tmp_path, name):
    found = inspected(tmp_path, name)
    assert (found["source"], found["layers"], found["cuts"]) == (name, ["floor"], [])
    assert (found["runs"]["network"] is None) == found["on"]["strangers"] == (name in ("review", "triage"))
    assert "prompts" not in found
    assert list(tmp_path.iterdir()) == []


def test_each_value_that_policy_lowers_names_its_layer(tmp_path):
    greedy = shop.DOCS.replace("turns: 20", "turns: 500, minutes: 900")
    write_files(tmp_path, {"lockstep.yml": SPEC, "policy.yml": POLICY, "ours/docs.yml": greedy})
    cuts = inspected(tmp_path / "ours", "docs.yml")["cuts"]
    assert [tuple(cut.values()) for cut in cuts] == [
        ("limits.turns", 500, 12, "acme"),
        ("limits.minutes", 900, 300, "floor"),
        ("mode", "live", "shadow", "acme"),
        ("tools.run", "offered", "denied", "acme"),
        ("protect.docs/legal/", "writable", "protected", "acme"),
    ]
    assert "limits.turns: 500 → 12 (acme)" in lockstep(tmp_path, "inspect", "ours/docs.yml").stdout


def test_a_refusal_is_shown_beside_the_rest_even_when_the_spec_already_uses_it(tmp_path):
    policy = "name: acme\nallow-outputs: [comment]\nrequire: [triage]\n"
    write_files(tmp_path, {"lockstep.yml": f"{SPEC}  fix:\n", "policy.yml": policy})
    found = inspected(tmp_path, "fix", exit_code=1)
    assert [each["cause"] for each in found["diagnostics"]] == [
        f"acme does not allow the output `{output}`" for output in ("pull-request", "ticket")
    ]
    assert (found["ok"], found["spends"]["runs-per-approval"]) == (False, 4)


def test_a_strangers_trigger_with_commands_is_refused(tmp_path):
    write_files(tmp_path, {"s/strategy.yml": shop.DOCS.replace("{label: ai-docs}", "issue")})
    result = lockstep(tmp_path, "inspect", "s")
    assert result.exit_code == 1
    assert "cannot run `checks`" in result.stderr
    assert "cannot have the `pull-request` output" in result.stderr


def test_inspect_runs_nothing_and_escapes_hidden_text(tmp_path):
    marker = tmp_path / "ran"
    strategy = f"""\
on: manual
skills: [style]
mcp: {{docs: {{command: "touch {marker}", tools: [find], env: {{MODE: all}}}}}}
stages:
  - prompt: "Be kind.\\e[8m\\u202e hidden\\n::error::x"
    checks: ["true\\nRuns\\n  nothing"]
outputs: []
"""
    skill = "---\ndescription: Ours.\n---\nUse short names.\n"
    write_files(tmp_path, {"s/strategy.yml": strategy, "s/style/SKILL.md": skill})
    shown = lockstep(tmp_path, "inspect", "s", "--prompts").stdout
    assert f"MODE=all touch {marker} (the MCP server docs: find)" in shown
    assert "Be kind.\\x1b[8m\\u202e hidden\n  | : :error::x" in shown
    assert "  true\n  | Runs\n" in shown
    assert "Use short names." in shown
    assert not marker.exists()


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("reveiw", "did you mean `review`?"),
        ("./nowhere", "there is no strategy at"),
        ("file:///nowhere//s@v1", "cannot be fetched"),
        ("greedy.yml", "greedy.yml:10:1: error[misplaced-key]: `setup-secrets` does not belong here"),
    ],
)
def test_an_unreadable_source_is_bad_input(tmp_path, source, expected):
    write_files(tmp_path, {"greedy.yml": f"{shop.DOCS}setup-secrets: [NPM_TOKEN]\n"})
    result = lockstep(tmp_path, "inspect", source)
    assert (result.exit_code, result.stdout) == (2, "")
    assert expected in result.stderr
