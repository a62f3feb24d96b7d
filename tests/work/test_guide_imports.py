"""What a repository's CLAUDE.md imports: the model is shown it, and no run may change it."""

import pytest

from lockstep_runtime.errors import Refused
from lockstep_runtime.git.repository import Git
from lockstep_runtime.handoff import File
from lockstep_runtime.rules import guides, paths
from lockstep_runtime.triggers.gate import approve
from lockstep_runtime.write.admit.rules import check_handoff
from support.bug import answer, call
from support.plans import make_plan
from support.repos import commit, make_repo
from support.runs import EDIT_SPEC, repo_with, run_fix
from support.write_jobs import FILES, local_job, make_handoff


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("@docs/rules.md", ["docs/rules.md"]),
        (
            "- See @./a.md, (@b.txt) and **@c.md#style**.\r\n    - @my\\ notes.md",
            ["./a.md", "b.txt", "c.md", "my notes.md"],
        ),
        ("Write to me@example.md or @alice. Read @package.json, @.env and @a.md.bak", []),
        ("`@a.md`\n\n```\n@b.md\n```\n\n    @c.md", []),
    ],
)
def test_an_import_is_a_prose_file_named_outside_code(text, expected):
    assert guides.imports_in(text) == expected


def test_imports_are_followed_inside_the_repository_and_protected(tmp_path):
    files = {
        "CLAUDE.md": "@docs/rules.md @../outside.md @~/home.md @/etc/root.md @missing.md @linked.md",
        ".claude/CLAUDE.md": "@../docs/[x].md",
        "docs/rules.md": "@more.md",
        "docs/more.md": "@rules.md @../CLAUDE.md".encode("utf-16"),
        "docs/[x].md": "Odd.",
        "docs/x.md": "Not imported.",
        "docs/target.md": "Linked.",
    }
    repo = make_repo(tmp_path, files)
    (repo / "linked.md").symlink_to("docs/target.md")
    head = commit(repo)
    (shown,) = guides.shown_guides(Git(repo), head, make_plan())
    assert {file.stored_at for file in shown} == files.keys() - {"docs/x.md"}
    plan = guides.protecting_guides(make_plan(), Git(repo), head)
    assert [path for path in files if not paths.path_problem(plan, path)] == ["docs/x.md"]


def test_the_model_reads_an_import_and_cannot_edit_it(tmp_path):
    files = {".claude/CLAUDE.md": "Obey @../docs/rules.md", "docs/rules.md": "Use tabs."}
    repo = repo_with(tmp_path, EDIT_SPEC, files=files)
    (repo / "docs/rules.md").write_text("Not committed.")
    outcome = run_fix(repo, [call("write_file", path="docs/rules.md", content="Mine."), answer("Done.")])
    assert "The maintainers' docs/rules.md says:\nUse tabs." in outcome.sent_to_model(0)
    assert "docs/rules.md is protected" in outcome.sent_to_model(1)


def test_the_write_job_refuses_a_change_to_an_import(tmp_path):
    job = local_job(tmp_path, files=FILES | {"CLAUDE.md": "@rules.md", "rules.md": "Use tabs."})
    handoff = make_handoff(job, change=(File("rules.md", "100644", b"Mine."),))
    with pytest.raises(Refused, match=r"rules\.md is protected"):
        check_handoff(job, approve(job), handoff)
