"""The work and write jobs under the forge settings that real organisations have."""

import json

import pytest

from lockstep_runtime.ledger import halt
from lockstep_runtime.ledger.store import FALLBACK_REF
from support.act import records
from support.bug import answer, call
from support.fake_github.state import SEAL
from support.forge_repo import DISPATCHABLE
from support.http_server import Reply
from support.jobs import Jobs
from support.runs import NO_COMMANDS

EDIT, READ, DONE = (
    call("write_file", path="a.txt", content="é\r\n"),
    call("list_files"),
    answer("Wrote a.txt."),
)
TEMPLATE = "## Checklist\n\n- [ ] Docs\n\n## Description\n<!-- Say what. -->\n\n## Risks\n"
CONVENTIONS = """\
proposals:
  base: develop
  branch-prefix: bot/
  title: "fix: {title} (#{ticket})"
  commit: "fix(core): {title}"
  sign-off: Build Bot <bot@example.invalid>
  template: docs/pull_request_template.md
  labels: [automated]
  reviewers: [maintainer]
"""


@pytest.fixture
def state(github_repo):
    return github_repo.site.hub.repo_named(github_repo.name)


@pytest.mark.slow
def test_a_signing_rule_is_met_by_the_proposal_and_the_ledger(open_jobs, state):
    jobs = open_jobs(NO_COMMANDS, {"old.txt": "old\n"})
    state.settings["rules"] = {"*": ["required_signatures"]}
    binary = call("write_file", path="deep/nul.bin", content="\0")
    jobs.work([{"calls": [EDIT, binary, call("delete_file", path="old.txt")]}, DONE])
    record = jobs.write()
    assert (record.status, record.pull_request) == ("succeeded", 2)
    assert state.resolve(f"{record.branch}^{{tree}}") == jobs.handed_off().tree
    assert all(
        SEAL.encode() in state.git("cat-file", "commit", tip) for tip in (record.branch, "lockstep/ledger")
    )
    assert not state.resolve(FALLBACK_REF)


@pytest.mark.slow
@pytest.mark.parametrize(
    "rule",
    [
        "creation",
        "pull_request",
        {"type": "branch_name_pattern", "parameters": {"operator": "starts_with", "pattern": "feature/"}},
    ],
)
def test_a_rule_over_our_branches_is_found_before_any_call_and_recorded(open_jobs, state, rule):
    jobs = open_jobs(NO_COMMANDS)
    state.settings["rules"] = {"lockstep/*": [rule]}
    assert jobs.work([EDIT, DONE]).requests == []
    record = jobs.write()
    assert (record.status, record.cost_usd + record.unmeasured_usd) == ("blocked", 0)
    assert "a rule of the forge would refuse the push" in jobs.repo.comments(jobs.ticket)[0].body


@pytest.mark.slow
def test_a_rule_that_the_token_may_bypass_stops_nothing(open_jobs, state):
    jobs = open_jobs(NO_COMMANDS)
    state.settings |= {"rules": {"lockstep/*": ["creation"]}, "bypass": [jobs.repo.bot]}
    jobs.work([EDIT, DONE])
    assert jobs.write().pull_request == 2


@pytest.mark.slow
def test_required_checks_that_exempt_new_branches_do_not_block_the_run(open_jobs, state):
    jobs = open_jobs(NO_COMMANDS)
    parameters = {"do_not_enforce_on_create": True, "workflows": []}
    state.settings["rules"] = {"lockstep/fix/*": [{"type": "workflows", "parameters": parameters}]}
    jobs.work([EDIT, DONE])
    assert jobs.write().pull_request == 2


@pytest.mark.slow
def test_pull_requests_that_are_turned_off_are_found_before_any_call(open_jobs, state):
    jobs = open_jobs(NO_COMMANDS)
    state.has_pull_requests = False
    assert jobs.work([EDIT, DONE]).requests == []
    assert "pull requests are turned off" in jobs.write().reason


@pytest.mark.slow
def test_a_rule_added_during_the_run_loses_neither_the_record_nor_the_change(forge_repo, tmp_path):
    jobs = Jobs(forge_repo, tmp_path, NO_COMMANDS.replace("github", forge_repo.kind))
    jobs.work([EDIT, DONE])
    if forge_repo.kind == "github":
        forge_repo.site.hub.repo_named(forge_repo.name).settings["rules"] = {"lockstep/*": ["update"]}
    else:
        forge_repo.api("maintainer", "POST", "/branch_protections", {"rule_name": "lockstep/**"})
    record = jobs.write()
    assert (record.status, list(forge_repo.branches())) == ("blocked", ["trunk"])
    assert f"lockstep history --patch {record.run}" in forge_repo.comments(jobs.ticket)[0].body
    assert "+é" in jobs.recovered()


@pytest.mark.slow
def test_a_change_that_cannot_be_pushed_to_any_ref_is_recorded_and_left_in_the_artifact(open_jobs, state):
    jobs = open_jobs(NO_COMMANDS)
    state.settings["push-protection"] = "looks-like-a-key"
    jobs.work([call("write_file", path="a.txt", content="looks-like-a-key\n"), DONE])
    assert not jobs.write().kept_change
    assert "lockstep recover handoff.json" in jobs.repo.comments(jobs.ticket)[0].body
    assert "+looks-like-a-key" in jobs.recovered()


@pytest.mark.slow
@pytest.mark.parametrize("meanwhile", [{}, {"a.txt": "theirs\n"}], ids=["apart", "same-file"])
def test_a_workflow_that_changes_during_the_run_does_not_stop_the_proposal(open_jobs, state, meanwhile):
    jobs = open_jobs(NO_COMMANDS, {".github/workflows/ci.yml": DISPATCHABLE})
    checkout = jobs.repo.clone(jobs.folder / "write", shallow=True)
    jobs.work([EDIT, DONE])
    jobs.repo.push({".github/workflows/ci.yml": f"name: CI\n{DISPATCHABLE}", **meanwhile})
    record = jobs.write(checkout)
    assert (record.status, record.pull_request) == ("succeeded", 2)
    assert state.resolve(f"{record.branch}~1^{{tree}}") == jobs.handed_off().tree
    assert jobs.repo.read("a.txt", record.branch) == "é\r\n".encode()


@pytest.mark.slow
def test_a_proposal_follows_the_projects_conventions(forge_repo, tmp_path):
    spec = NO_COMMANDS.replace("github", forge_repo.kind) + CONVENTIONS
    jobs = Jobs(forge_repo, tmp_path, spec, {"docs/pull_request_template.md": TEMPLATE})
    develop = forge_repo.push({"only-there.txt": "x"}, "develop")
    jobs.work([EDIT, DONE])
    forge_repo.push({"later.txt": "x"}, "develop")
    record, (pull,) = jobs.write(), forge_repo.pulls()
    assert (record.status, record.head, pull.base_branch) == ("succeeded", develop, "develop")
    assert (pull.branch, pull.title) == ("bot/fix/1-42", "fix: It breaks (#1)")
    assert pull.body.index("- [ ] Docs") < pull.body.index("Wrote a.txt.") < pull.body.index("## Risks")
    message = jobs.mirror().text("log", "-1", "--format=%B", pull.branch)
    assert message.startswith("fix(core): It breaks\n")
    assert message.endswith("\nSigned-off-by: Build Bot <bot@example.invalid>")
    assert forge_repo.ticket(pull.number).labels == ("automated",)
    asked = forge_repo.api("maintainer", "GET", f"/pulls/{pull.number}")["requested_reviewers"]
    assert [user["login"] for user in asked] == ["maintainer"]


@pytest.mark.slow
def test_a_long_run_makes_few_rate_limited_api_calls(open_jobs, state):
    jobs = open_jobs(NO_COMMANDS)
    edits = [call("write_file", path="a.txt", content=f"{turn}\n") for turn in range(59)]
    jobs.work([*edits, DONE])
    by_work = jobs.repo.site.hub.counted[state]
    record = jobs.write()
    assert (record.status, record.turns) == ("succeeded", 60)
    assert by_work <= 12 and jobs.repo.site.hub.counted[state] <= 26


@pytest.mark.slow
@pytest.mark.parametrize("how", ["halt", "label"])
def test_a_stop_takes_effect_within_a_turn(open_jobs, how):
    jobs = open_jobs(NO_COMMANDS)

    def stop(_):
        if how == "halt":
            halt.set_halt(jobs.mirror(), jobs.repo.remote())
        else:
            jobs.repo.unlabel(jobs.ticket, jobs.plan.on.label)
        return EDIT

    assert len(jobs.work([READ, READ, stop, READ, DONE]).requests) == 3
    record = jobs.write()
    assert (record.status, record.kept_change) == ("halted", True)


@pytest.mark.slow
@pytest.mark.parametrize("what", ["/events", "info/refs"])
def test_a_forge_that_is_down_for_a_minute_is_waited_for(open_jobs, waits, what):
    jobs = open_jobs(NO_COMMANDS)

    def go_down(_):
        jobs.repo.fail(Reply(502, b"Bad Gateway"), what, times=6)
        return EDIT

    jobs.work([go_down, DONE])
    assert (jobs.write().status, sum(waits) > 60) == ("succeeded", True)


@pytest.mark.slow
@pytest.mark.parametrize("how", ["closed", "gone"])
def test_the_change_is_kept_when_the_ticket_is_closed_or_deleted_during_the_run(open_jobs, state, how):
    jobs = open_jobs(NO_COMMANDS)
    jobs.work([EDIT, DONE])
    if how == "closed":
        jobs.repo.close(jobs.ticket)
    else:
        state.issues[jobs.ticket].is_gone = True
    record = jobs.write()
    assert (record.kept_change, record.branch) == (True, None)
    assert "+é" in jobs.recovered()


@pytest.mark.slow
def test_a_plan_that_is_not_the_pinned_one_still_leaves_a_record(open_jobs, monkeypatch):
    jobs = open_jobs(NO_COMMANDS)
    env = jobs.env
    monkeypatch.setattr(jobs, "env", lambda *given: env(*given) | {"LOCKSTEP_PLAN_SHA256": "0" * 64})
    assert jobs.work([EDIT, DONE]).requests == []
    record = jobs.write()
    assert (record.status, "not the plan that this workflow pins" in record.reason) == ("blocked", True)


@pytest.mark.e2e
def test_a_run_cancelled_on_forgejo_is_recorded_by_the_next(forgejo_repo, tmp_path):
    jobs = Jobs(forgejo_repo, tmp_path, NO_COMMANDS.replace("github", "forgejo"))
    jobs.work([EDIT, DONE])
    now = json.loads((jobs.handoff / "handoff.json").read_bytes())["started"]
    runs = [
        {"id": 40, "workflow_id": "lockstep-fix.yml", "started": now, "commit_sha": jobs.base},
        {"id": 39, "workflow_id": "lockstep-fix.yml", "started": "1970-01-01T00:00:00Z"},
        {"id": 38, "workflow_id": "ci.yml", "started": now},
    ]
    forgejo_repo.fail(Reply(200, {"workflow_runs": runs}), "GET .*/actions/runs$")
    jobs.run_in_process("write", jobs.env("write", forgejo_repo.clone(tmp_path / "write", shallow=True)))
    found = {record.run: (record.status, record.unmeasured_usd) for record in records(forgejo_repo)}
    assert found == {"42": ("succeeded", 0), "40": ("halted", jobs.plan.limits.budget_usd)}
