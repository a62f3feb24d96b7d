"""Each example in the gallery, from its workflow's event to its effect on the forge."""

import os
import re

import pytest

from lockstep.local import gallery
from support import shop
from support.bug import answer, call
from support.everyday import CI, FAILING_TEST, FIX_EDIT, Team, example
from support.repos import lockstep, make_repo, write_files
from support.workflows import parsed

EXAMPLES = sorted(file.stem for file in gallery.FOLDER.glob("*.yml"))
SWEEP = os.environ.get("LOCKSTEP_SWEEP") == "all"
# These use Gitea where it has the feature. The fake GitHub is quicker, and enforces each job's permissions.
on_gitea = pytest.mark.e2e


def team_of(repo, name, files=None, under_act=False):
    team = Team(repo, example(name), files)
    team.under_act = under_act or SWEEP
    assert set(team.workflow["jobs"]["work"]["permissions"].values()) == {"read"}
    return team


def merged(team, branch, title):
    team.repo.push({f"{branch}.txt": title}, branch)
    team.repo.merge(number := team.repo.open_pull(branch, title))
    return number


def test_the_gallery_has_short_examples():
    assert len(EXAMPLES) >= 13
    for name in EXAMPLES:
        text = re.sub(r"(?m)^( +)(- )?prompt: \|\n(\1 .*\n)+", "prompt\n", example(name))
        assert len(text.splitlines()) <= 20


@on_gitea
def test_coverage_example_proposes_a_test_and_reports_the_new_figure(forgejo_repo):
    team = team_of(forgejo_repo, "coverage", {"Makefile": "coverage:\n\t@ls tests/*.py | wc -l\n"})
    content = "from bill import split\n\n\ndef test_one():\n    assert split(10, 1) == [10]\n"
    test = call("write_file", path="tests/test_one.py", content=content)
    result = team.run(team.scheduled(), [test, answer("Test one person")])
    assert (result.ending, result.record.proof) == (("succeeded", ""), "strong")
    assert "from **1** to **2**" in forgejo_repo.pulls()[0].body
    again = team.run(team.scheduled())
    assert (again.record.status, again.requests) == ("blocked", [])
    assert "`max-open` is 1" in again.record.reason


@pytest.mark.slow
def test_address_review_example_pushes_the_requested_fix(forge_repo):
    team = team_of(forge_repo, "address-review")
    number = team.pull({"notes.txt": "teh end\n"})
    forge_repo.review(number, "One thing.", [("notes.txt", 1, "A typo.")])
    fix = call("edit_file", path="notes.txt", old="teh", new="the")
    result = team.run(team.command_event(number, "/address"), [fix, answer("Mend a typo")])
    assert result.ending == ("succeeded", "") and "notes.txt:1:\nA typo." in result.first_prompt
    assert forge_repo.read("notes.txt", "feature") == b"the end\n" and len(forge_repo.pulls()) == 1
    assert f"Pushed {forge_repo.head('feature')}." in team.bot_comments(number)[0]


@on_gitea
def test_flaky_test_example_proposes_a_fix_that_passes_repeatedly(forgejo_repo):
    flaky = "from luck import lucky\n\n\ndef test_luck():\n    assert lucky()\n"
    luck = "import random\n\n\ndef lucky():\n    return random.random() < 0.5\n"
    team = team_of(forgejo_repo, "flaky-test", {"luck.py": luck, "tests/test_luck.py": flaky})
    fix = call("edit_file", path="luck.py", old="< 0.5", new="< 1")
    result = team.run(
        forgejo_repo.label(forgejo_repo.open_ticket(), "ai-flaky"), [fix, answer("No more luck.")]
    )
    assert result.ending == ("succeeded", "") and "10 times in a row" in forgejo_repo.pulls()[0].body


@on_gitea
def test_mend_ci_example_pushes_a_proven_fix_to_the_failing_branch(forgejo_repo):
    team = team_of(forgejo_repo, "mend-ci", {".gitea/workflows/ci.yml": CI})
    number = team.pull(FAILING_TEST)
    result = team.run(
        team.failed("feature", "AssertionError in test_sum"), [FIX_EDIT, answer("Share the remainder")]
    )
    assert (result.ending, result.record.proof) == (("succeeded", ""), "strong")
    assert "AssertionError in test_sum" in result.first_prompt and result.record.pull_request == number
    assert (
        b"cents % people" in forgejo_repo.read("bill.py", "feature")
        and "🔴 → 🟢" in team.bot_comments(number)[0]
    )


@pytest.mark.e2e
def test_dependency_bump_example_fixes_only_dependabots_branches(github_repo):
    """The failure shows only after the branch's own `setup` has installed the new version."""
    files = {"version.txt": "1", "tests/test_dep.py": "def test_dep():\n    import app\n"}
    files |= {"app.py": "from dep import v1\n", ".gitignore": "dep.py\n"}
    team = Team(
        github_repo, example("dependency-bump"), files, 'setup: echo "v$(cat version.txt) = 0" > dep.py'
    )
    team.under_act = True
    github_repo.push({"version.txt": "2"}, "bump")
    fix = call("edit_file", path="app.py", old="v1", new="v2")
    assert team.run(team.failed("bump")).record is None
    event = team.failed("bump", "FAILED test_dep", actor="dependabot[bot]")
    result = team.run(event, [fix, answer("Use v2")])
    assert (result.ending, result.record.proof) == (("succeeded", ""), "strong"), team.log
    assert github_repo.read("app.py", "bump") == b"from dep import v2\n"
    assert "FAILED test_dep" in result.first_prompt and "Installed 200" not in result.first_prompt


@on_gitea
def test_comment_bot_example_answers_a_question(forgejo_repo):
    team, number = team_of(forgejo_repo, "comment-bot", under_act=True), forgejo_repo.open_ticket()
    forgejo_repo.comment(number, "It is about cents.")
    forgejo_repo.tick()
    event = team.command_event(number, "/ask\r\nwhere is the rounding?")
    result = team.run(event, [answer("In bill.py.")])
    assert result.ending == ("succeeded", "") and result.record.approved == "commanded:maintainer"
    assert "It is about cents." in result.first_prompt and "where is the rounding?" in result.first_prompt
    assert team.reactions(event) == ["eyes"] and team.bot_comments(number)[0].startswith("In bill.py.")


@pytest.mark.slow
def test_weekly_report_example_files_a_report_and_closes_the_previous_one(forge_repo):
    team, filed = team_of(forge_repo, "weekly-report"), []
    for day, title in (("2026-12-21", "Round up"), ("2026-12-28", "Round down")):
        number = merged(team, f"b{day}", title)
        body = f"| PR | what |\n|---|---|\n| #{number} | {title} |"
        result = team.run(
            team.scheduled(), [call("file_ticket", title=f"Weekly report {day}", body=body), answer("")]
        )
        assert (
            f"#{number} {title}" in result.first_prompt
            and "1 pull requests were merged" in result.first_prompt
        )
        filed += result.record.filed
    assert [forge_repo.ticket(each).is_open for each in filed] == [False, True]
    assert f"| #{number} | Round down |" in forge_repo.ticket(filed[1]).body


@pytest.mark.slow
def test_docs_example_proposes_a_page_only_when_the_source_changes(forge_repo):
    team = team_of(forge_repo, "docs")
    assert team.run(team.pushed({"other.txt": "x"})).requests == []
    page = call("write_file", path="docs/tip.md", content="Tips are new.\n")
    result = team.run(team.pushed({"src/tip.py": "TIP = 10\n"}, "Add tips"), [page, answer("Describe tips")])
    assert (
        result.ending == ("succeeded", "")
        and "Add tips" in result.first_prompt
        and "+TIP = 10" in result.first_prompt
    )
    assert [pull.title for pull in forge_repo.pulls()] == ["docs: Describe tips"]


@pytest.mark.slow
def test_release_notes_example_drafts_notes_since_the_previous_tag(forge_repo):
    team = team_of(forge_repo, "release-notes")
    merged(team, "old", "An old change")
    team.tagged("v1.0")
    number = merged(team, "new", "A new change")
    result = team.run(team.tagged("v1.1"), [answer(f"## New\n- [x] A change (#{number}), by @someone.")])
    assert (
        result.ending == ("succeeded", "")
        and "A new change" in result.first_prompt
        and "An old change" not in result.first_prompt
    )
    (release,) = forge_repo.api("maintainer", "GET", "/releases")
    assert (release["tag_name"], release["draft"]) == ("v1.1", True)
    assert f"(#{number})" in release["body"] and "@someone" not in release["body"]
    assert "## New\n- [x] A change" in release["body"]


@pytest.mark.slow
def test_scan_alert_example_proposes_a_fix_for_an_alert(github_repo):
    team = team_of(github_repo, "scan-alert")
    team.github_state.alerts.append(("py/lost-remainder", "bill.py", 5))
    result = team.run(team.scheduled(), [FIX_EDIT, answer("Keep the remainder")])
    assert (
        "py/lost-remainder" in result.first_prompt
        and "bill.py:5" in result.first_prompt
        and len(github_repo.pulls()) == 1
    )


@on_gitea
def test_migration_example_requires_its_inputs_and_passes_them_to_the_model(forgejo_repo):
    team = team_of(forgejo_repo, "migration", {"log.py": "import oldlog\n"})
    lacking = team.run(forgejo_repo.event("maintainer", inputs={"from": "oldlog"}))
    assert lacking.ending == ("blocked", "the input `to` needs a value")
    event = forgejo_repo.event("maintainer", inputs={"ticket": "", "from": "oldlog", "to": "${{ newlog }}"})
    result = team.run(
        event, [call("write_file", path="log.py", content="import newlog\n"), answer("Use newlog")]
    )
    assert "from: oldlog\nto: ${{ newlog }}" in result.first_prompt and len(forgejo_repo.pulls()) == 1
    assert result.record.inputs == {"from": "oldlog", "to": "${{ newlog }}"}


@pytest.mark.slow
def test_duplicates_example_labels_only_a_real_duplicate(forge_repo):
    team = team_of(forge_repo, "duplicates")
    first = forge_repo.open_ticket("A cent goes missing", "split loses the remainder")
    other = forge_repo.open_ticket("Dark mode", "Please.")
    new = forge_repo.open_ticket("Missing cent", "The remainder is lost")
    turns = [call("add_labels", labels=["duplicate"]), answer(f"The same as #{first}.")]
    result = team.run(forge_repo.event("reporter", new, action="opened"), turns)
    assert (
        f"#{first} (open) A cent goes missing" in result.first_prompt
        and "Dark mode" not in result.first_prompt
    )
    assert forge_repo.ticket(new).labels == ("duplicate",) and f"as #{first}." in team.bot_comments(new)[0]
    team.run(forge_repo.event("reporter", other, action="opened"), [answer("")])
    assert team.bot_comments(other) == []


@on_gitea
def test_stale_example_closes_the_idle_issue_that_was_never_answered(forgejo_repo):
    team, repo = team_of(forgejo_repo, "stale", under_act=True), forgejo_repo
    unlabelled, unanswered, recent, answered = (repo.open_ticket(f"Report {n}") for n in range(4))
    for number in (unanswered, recent, answered):
        repo.comment(number, "Which version?", "maintainer")
        repo.label(number, "needs-info")
    repo.comment(answered, "Version 2.")
    for number, days in ((unlabelled, 30), (unanswered, 15), (recent, 13), (answered, 30)):
        repo.site.make_idle(repo.name, number, days)

    team.dispatch("sweep", team.scheduled())
    scripts = [call("close_ticket", reason="We never learnt the version."), answer("")], [answer("Answered.")]
    first, second = (team.run(event, turns) for event, turns in zip(team.dispatched(), scripts, strict=True))

    assert first.ending == second.ending == ("succeeded", ""), team.log
    assert "Which version?" in first.first_prompt and "Version 2." in second.first_prompt
    assert [ticket.number for ticket in repo.tickets() if not ticket.is_open] == [unanswered]
    assert team.bot_comments(unanswered)[0].startswith("**Closed:** We never learnt the version.")
    assert team.bot_comments(unlabelled) == team.bot_comments(recent) == []


@pytest.mark.parametrize(
    "spec",
    [
        f"{shop.TOP}strategies:\n  fix:\n",
        f"\ufeff{shop.TOP}strategies:  # ours\n    fix:\n\n# More\nscan: warn".replace("\n", "\r\n"),
        f"{shop.TOP}strategies: {{}}\n",
    ],
)
def test_add_preserves_the_specs_formatting(tmp_path, spec):
    repo = make_repo(tmp_path, {"lockstep.yml": spec.encode()})
    for name in (*EXAMPLES, "respond"):
        assert (result := lockstep(repo, "add", name)).exit_code == 0, result.output
    text = (repo / "lockstep.yml").read_bytes().decode()
    assert set(parsed(text)["strategies"]) >= {*EXAMPLES, "respond"}
    assert text.count("\n") == text.count("\r\n") or "\r" not in spec
    assert all(line in text for line in spec.replace(" {}", "").splitlines())
    assert lockstep(repo, "compile", "--strict").exit_code == 0


@pytest.mark.parametrize(
    ("more", "name", "expected"),
    [
        ("strategies:\n  fix:\n", "fix", "already"),
        ("strategies:\n  fix:\n", "doc", "did you mean `docs`?"),
        ("strategies: {fix: {}}\n", "docs", "on one line"),
        ("allow-triggers: [label]\nstrategies:\n  fix:\n", "docs", "does not allow the trigger `push`"),
    ],
)
def test_add_writes_nothing_that_would_not_compile(tmp_path, more, name, expected):
    repo = make_repo(tmp_path, {"lockstep.yml": shop.TOP + more})
    result = lockstep(repo, "add", name)
    assert result.exit_code == 2 and expected in result.stderr
    assert (repo / "lockstep.yml").read_text() == shop.TOP + more


def test_add_prints_only_the_notes_that_the_new_entry_causes(tmp_path):
    spec = f"{shop.TOP}limits: {{turns: 15}}\nstrategies:\n  fix:\n"
    (tmp_path / "lockstep.yml").write_text(spec)
    assert "fix has limits.turns" in lockstep(tmp_path, "ls", "--json").stdout
    notes = lockstep(tmp_path, "add", "comment-bot").stderr
    assert "comment-bot asks for limits.turns 20" in notes and "fix has" not in notes


def test_add_writes_an_entrys_script_and_never_replaces_another_file(tmp_path):
    spec = f"{shop.TOP}strategies:\n  fix:\n"
    write_files(tmp_path, {"lockstep.yml": spec, "ci/auto_merge.py": "ours\n"})
    assert "exists already" in lockstep(tmp_path, "add", "auto-merge").stderr
    assert (tmp_path / "lockstep.yml").read_text() == spec
    (tmp_path / "ci/auto_merge.py").unlink()
    assert "Wrote ci/auto_merge.py" in lockstep(tmp_path, "add", "auto-merge").stdout
    assert (tmp_path / "ci/auto_merge.py").read_bytes() == gallery.files_of("auto-merge")["ci/auto_merge.py"]
    assert "the Actions secret CHAT_WEBHOOK_URL" in lockstep(tmp_path, "add", "tell-chat").stdout
