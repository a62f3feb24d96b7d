"""`after` jobs under act, from the event to the effect. Loopback servers stand in for outside services."""

import json
import subprocess
import sys
import time

import pytest

from lockstep.local import gallery
from support import act, shop
from support.everyday import CI, FAILING_TEST, FIX_EDIT, Team
from support.http_server import Reply, Server
from support.repos import lockstep, write_files

pytestmark = pytest.mark.e2e

HOSTILE = (
    "$(touch pwned) `touch pwned`; \"quoted\" 'too'\n::set-env name=A::b\n${{ secrets.PAGER_URL }} $PAGER_URL"
)


def closing(summary, **fields):
    return {"text": json.dumps({"summary": summary, **fields})}


@pytest.fixture
def service():
    with Server(lambda call: Reply(200, {})) as server:
        yield server


def added(repo, name, folder, files=None, edit=lambda spec: spec, forge=None):
    """Install what `lockstep add` writes, and return the team that uses it."""
    top = shop.TOP.replace("github", forge or ("github" if repo.kind == "github" else "gitea"))
    write_files(folder, {"lockstep.yml": f"{top}strategies: {{}}\n"})
    assert lockstep(folder, "add", name).exit_code == 0
    written = {str(path.relative_to(folder)): path.read_text() for path in folder.rglob("*.*")}
    act.install(repo, shop.FILES | written | (files or {}), edit(written["lockstep.yml"]))
    return Team(repo, name)


def test_tell_chat_posts_an_urgent_issue_and_mentions_nobody(forgejo_repo, service, tmp_path):
    repo = forgejo_repo
    added(repo, "tell-chat", tmp_path)
    number = repo.open_ticket("Nobody can pay")
    turns = [closing("Urgent.", urgent=True, reason="Größe: <!channel> @all orders fail.")]
    event = repo.event("reporter", number, action="opened")
    ran = act.run_workflow(repo, "tell-chat", event, turns, {"CHAT_WEBHOOK_URL": f"{service.url}/hook"})

    assert set(ran.results.values()) == {"success"}, ran.log
    (call,) = service.calls
    link = f"{repo.web_url}/{repo.name}/issues/{number}"
    assert call.json == {"text": f"Urgent: {link}\nGröße: &lt;!channel&gt; @\u200ball orders fail."}


def test_file_in_tracker_files_the_models_report(forgejo_repo, service, tmp_path):
    repo = forgejo_repo
    added(repo, "file-in-tracker", tmp_path)
    number = repo.open_ticket("A cent is lost")
    turns = [closing("Written up.", title="@all split() loses a cent", report="See bill.py.\n/close")]
    secrets = {"TRACKER_URL": f"{service.url}/issues", "TRACKER_TOKEN": "made-up-tracker-token"}
    ran = act.run_workflow(repo, "file-in-tracker", repo.label(number, "ai-track"), turns, secrets)

    assert set(ran.results.values()) == {"success"}, ran.log
    (call,) = service.calls
    assert (call.method, call.headers["authorization"]) == ("POST", "Bearer made-up-tracker-token")
    assert call.json == {
        "title": "@\u200ball split() loses a cent",
        "description": f"From {repo.web_url}/{repo.name}/issues/{number}\n\n    See bill.py.\n    /close",
    }
    assert "made-up-tracker-token" not in ran.log + json.dumps(ran.requests)


FIXING_TURNS = [FIX_EDIT, closing("Share the remainder")]


def require_ci(repo):
    rule = {"rule_name": "trunk", "enable_status_check": True, "status_check_contexts": ["required"]}
    repo.api("maintainer", "POST", "/branch_protections", rule)


def merges_once_ci_passes(repo, number, commit):
    assert not repo.api("maintainer", "GET", f"/pulls/{number}")["merged"]
    repo.api("maintainer", "POST", f"/statuses/{commit}", {"context": "required", "state": "success"})
    deadline = time.monotonic() + 60
    while not repo.api("maintainer", "GET", f"/pulls/{number}")["merged"]:
        if time.monotonic() > deadline:
            return False
        time.sleep(0.2)
    return True


def test_auto_merge_is_turned_on_at_the_proven_commit(forge_repo, tmp_path):
    repo = forge_repo
    # The test's Gitea has no account for a dependency bot.
    bot = "dependabot[bot]" if repo.kind == "github" else "maintainer"
    files = {".gitea/workflows/ci.yml": CI}
    team = added(repo, "auto-merge", tmp_path, files, lambda spec: spec.replace("[renovate]", f"[{bot}]"))
    # The job must run the default branch's script, and not this one.
    number = team.pull(FAILING_TEST | {"ci/auto_merge.py": "raise SystemExit('the change ran')\n"}, "bump")
    if not team.is_github:
        require_ci(repo)
    event = team.failed("bump", "AssertionError in test_sum", actor=bot)
    ran = act.run_workflow(repo, "auto-merge", event, FIXING_TURNS, {"MERGE_TOKEN": repo.tokens["bot"]})

    assert set(ran.results.values()) == {"success"}, ran.log
    (record,) = act.records(repo)
    assert (record.proof, record.commit) == ("strong", repo.head("bump"))
    if team.is_github:
        assert team.github_state.issues[number].pull.auto_merge == ("SQUASH", record.commit)
    else:
        assert merges_once_ci_passes(repo, number, record.commit)
        assert b"cents % people" in repo.read("bill.py")


def test_forgejos_auto_merge_entry_starts_on_a_command(forgejo_repo, tmp_path):
    repo = forgejo_repo
    team = added(repo, "auto-merge", tmp_path, forge="forgejo")
    number = team.pull(FAILING_TEST, "bump")
    require_ci(repo)
    event = team.command_event(number, "/fix-and-merge")
    ran = act.run_workflow(repo, "auto-merge", event, FIXING_TURNS, {"MERGE_TOKEN": repo.tokens["bot"]})
    assert (ran.results.pop("relay"), set(ran.results.values())) == ("skipped", {"success"}), ran.log
    assert merges_once_ci_passes(repo, number, repo.head("bump"))


def test_the_auto_merge_script_leaves_a_weak_or_moved_pull_request_alone(forgejo_repo, tmp_path):
    repo = forgejo_repo
    proven = repo.push({"a.txt": "proven"}, "bump")
    latest = repo.push({"a.txt": "later"}, "bump")
    number = repo.open_pull("bump")
    require_ci(repo)

    def run(proof, commit, token="MERGE_TOKEN"):
        result = tmp_path / "result.json"
        result.write_text(json.dumps({"record": {"proof": proof, "commit": commit, "pull_request": number}}))
        env = {"GITHUB_API_URL": repo.api_url, "GITHUB_REPOSITORY": repo.name, token: repo.tokens["bot"]}
        script = gallery.FOLDER / "auto-merge/ci/auto_merge.py"
        done = subprocess.run(
            [sys.executable, "-I", script], env=env | {"LOCKSTEP_RESULT": result}, capture_output=True
        )
        return f"{done.returncode}: {(done.stdout + done.stderr).decode()}"

    assert "0: This run put no strongly proven" in run("weak", latest)
    assert "1: Store the token" in run("strong", latest, token="GITHUB_TOKEN")
    assert "left alone" in run("strong", proven)
    assert not any(call.path.endswith("/merge") for call in repo.calls)
    assert "Auto-merge is on" in run("strong", latest)
    assert "Auto-merge is on" in run("strong", latest), "the job can be run again"
    assert merges_once_ci_passes(repo, number, latest)


JOBS = """\
classify:
  on: {label: classify}
  deny-tools: [run, run_tests]
  stages: [{prompt: Say how urgent this is.}]
  answer: {severity: [low, high], reason: text}
  outputs: [comment]
  after:
    page:
      secrets: [PAGER_URL]
      run: |
        cp "$LOCKSTEP_RESULT" "$KEPT/seen.json"
        env > "$KEPT/env"
        ls > "$KEPT/files"
    broken:
      run: exit 3
    mourn:
      when: [failed, blocked]
      run: cp "$LOCKSTEP_RESULT" "$KEPT/seen.json"
"""


def test_an_answer_reaches_a_job_as_plain_data_and_a_failing_job_changes_nothing(forgejo_repo):
    repo = forgejo_repo
    Team(repo, JOBS)
    number = repo.open_ticket()
    turns = [closing("Urgent.", severity="high", reason=f"{HOSTILE} {act.KEY}")]
    ran = act.run_workflow(
        repo, "classify", repo.label(number, "classify"), turns, {"PAGER_URL": "made-up-pager"}
    )

    jobs = [ran.results[name] for name in ("write", "after-page", "after-broken", "after-mourn")]
    assert jobs == ["success", "success", "failure", "skipped"], ran.log
    seen = json.loads((ran.kept / "seen.json").read_bytes())
    assert seen["record"]["answer"] == {
        "severity": "high",
        "reason": f"{HOSTILE} [redacted:ANTHROPIC_API_KEY]",
    }
    env = (ran.kept / "env").read_text()
    assert "PAGER_URL=made-up-pager" in env and act.KEY not in env and "LOCKSTEP_TOKEN" not in env
    # act logs the write job's summary page too, which shows the answer.
    log = ran.log.partition("[after-page]")[2]
    assert "result.json: OK" in log and "pwned" not in env + log + (ran.kept / "files").read_text()
    (record,) = act.records(repo)
    assert (record.status, record.answer) == ("succeeded", seen["record"]["answer"])


def test_a_job_can_follow_a_failed_run(github_repo):
    repo = github_repo
    Team(repo, JOBS)
    event = repo.label(repo.open_ticket(), "classify")
    ran = act.run_workflow(repo, "classify", event, [closing("No fields.")] * 3)
    jobs = [ran.results[name] for name in ("write", "after-page", "after-mourn")]
    assert jobs == ["failure", "skipped", "success"], ran.log
    assert json.loads((ran.kept / "seen.json").read_bytes())["record"]["code"] == "answer-invalid"


def test_a_failed_job_starts_no_strategy_that_watches_every_workflow(github_repo):
    team = Team(github_repo, 'mend:\n  on: {ci-failed: "*"}\n')
    team.pull(FAILING_TEST)
    as_github_names_it = team.failed("feature") | {"workflow": {"name": "lockstep classify"}}
    result = team.run(as_github_names_it)
    assert (result.record.code, result.requests) == ("ci-failure-ignored", [])


def test_on_gitea_too_a_failed_job_starts_no_strategy(forgejo_repo):
    files = {".gitea/workflows/lockstep-classify.yml": CI.replace("CI", "lockstep classify")}
    team = Team(forgejo_repo, 'mend:\n  on: {ci-failed: "*"}\n', files)
    team.pull(FAILING_TEST)
    result = team.run(team.failed("feature"))
    assert "lockstep's own" in result.record.reason and result.requests == []
