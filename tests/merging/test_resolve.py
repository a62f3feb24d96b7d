"""`resolve`, from a writer's comment to its merge commit or its reply. The model is scripted."""

import json

import pytest

from lockstep.scripted import ScriptedModel
from support.bug import answer, call
from support.everyday import FAILING_TEST, Team
from support.merges import BILL, FIXED, RESOLVING_TURNS, REWORDED, conflicting_pull, parents_of
from support.repos import git, lockstep

pytestmark = pytest.mark.slow

OLD_TESTS = (
    "from bill import split\n\n\ndef test_one_person_pays_all():\n    assert split(1000, 1) == [1000]\n"
)


def resolve(team, number, turns=(), **options):
    return team.run(team.command_event(number, "/resolve"), turns, **options)


def with_test(name):
    return f"{OLD_TESTS}\n\ndef test_{name}():\n    assert split(4, 2) == [2, 2]\n"


def test_the_merge_commit_is_pushed_and_the_bases_changes_are_not_held_against_it(forge_repo, tmp_path):
    team = Team(forge_repo, "resolve:\n  limits: {files: 1}\n")
    from_base = {"CODEOWNERS": "* @maintainer\n", "a.txt": "a\n", "tests/test_bill.py": OLD_TESTS}
    number = conflicting_pull(team, from_base)
    parents = [forge_repo.head("feature"), forge_repo.head()]

    result = resolve(team, number, RESOLVING_TURNS, meanwhile=lambda: forge_repo.push({"later.txt": "1\n"}))

    assert (result.ending, result.record.proof) == (("succeeded", ""), "kept")
    assert parents_of(forge_repo, "feature", tmp_path / "clone") == parents
    for path, text in (from_base | FIXED | FAILING_TEST).items():
        assert forge_repo.read(path, "feature") == text.encode()
    (comment,) = team.bot_comments(number)
    assert f"Pushed {forge_repo.head('feature')}" in comment
    assert "resolved conflicts in these files:\n\n- `bill.py`\n\nEvery other file is exactly" in comment


@pytest.mark.parametrize("place", ["body", "line"])
def test_the_command_works_in_a_review(github_repo, place):
    team = Team(github_repo, "resolve:\n")
    number = team.pull(FIXED | FAILING_TEST)
    command = "/resolve\r\nKeep the remainder."
    review = (command, []) if place == "body" else ("", [("tests/test_sum.py", 1, command)])
    for event in team.review_events(number, *review):
        team.dispatch("relay", event)
    (event,) = team.dispatched()
    github_repo.push(REWORDED)  # GitHub would have run no relay for a pull request that had a conflict

    result = team.run(event, RESOLVING_TURNS)

    assert (result.ending, result.record.commit) == (("succeeded", ""), github_repo.head("feature"))
    assert "Keep the remainder." in result.first_prompt


def test_a_head_that_moved_is_left_alone_and_the_merge_gets_its_own_branch(github_repo, tmp_path):
    team = Team(github_repo, "resolve:\n")
    number = conflicting_pull(team)
    parents = [github_repo.head("feature"), github_repo.head()]

    result = resolve(team, number, RESOLVING_TURNS, meanwhile=lambda: github_repo.push({"a": "1"}, "feature"))

    assert result.ending == ("succeeded", "")
    assert parents_of(github_repo, "feature", tmp_path / "a") == parents[:1]
    assert parents_of(github_repo, result.record.branch, tmp_path / "b") == parents
    assert f"git pull --no-rebase origin {result.record.branch}" in team.bot_comments(number)[-1]


def test_a_head_that_was_rewritten_leaves_the_merge_in_the_ledger(github_repo, tmp_path):
    team = Team(github_repo, "resolve:\n")
    number = conflicting_pull(team)
    before = github_repo.head("feature")
    github_repo._push(f"{before}:refs/heads/copy")

    def rewrite():
        github_repo._push(f"+{github_repo.push(FIXED | {'bill.py': BILL + '#'}, 'other')}:refs/heads/feature")

    result = resolve(team, number, RESOLVING_TURNS, meanwhile=rewrite)

    assert (result.record.status, result.record.kept_change, result.record.head) == ("blocked", True, before)
    assert github_repo.head("feature") == github_repo.head("other")


def test_the_model_may_drop_neither_sides_test_nor_add_an_edit_of_its_own(github_repo):
    team = Team(github_repo, "resolve:\n", {"tests/test_bill.py": OLD_TESTS})
    number = team.pull({"tests/test_bill.py": with_test("ours")})
    github_repo.push({"tests/test_bill.py": with_test("theirs")})
    both = with_test("theirs") + with_test("ours").removeprefix(OLD_TESTS)
    turns = [
        call("write_file", path="tests/test_bill.py", content=with_test("theirs")),
        answer("Took the base's side."),
        call("write_file", path="tests/test_bill.py", content=both),
        call("write_file", path="README.md", content="Something else.\n"),
        answer("Kept both."),
        call("restore_file", path="README.md"),
        answer("Kept both."),
    ]

    result = resolve(team, number, turns)

    assert "test_ours passes on one side of the merge" in json.dumps(result.requests[2]["messages"][-1])
    assert "README.md had no conflict" in json.dumps(result.requests[5]["messages"][-1])
    assert (result.ending, result.record.proof) == (("succeeded", ""), "kept")
    assert github_repo.read("tests/test_bill.py", "feature") == both.encode()


def test_a_failure_that_only_the_merge_has_must_be_fixed_even_outside_the_conflict(github_repo):
    files = {"words.py": "def hello():\n    return 'hello'\n", "NEWS": "0\n"}
    team = Team(github_repo, "resolve:\n", files)
    test = "from greet import greet\n\n\ndef test_greet():\n    assert greet() == 'hello'\n"
    greet = "import words\n\n\ndef greet():\n    return words.hello()\n"
    number = team.pull({"greet.py": greet, "tests/test_greet.py": test, "NEWS": "ours\n"})
    github_repo.push({"words.py": files["words.py"].replace("hello()", "greeting()"), "NEWS": "theirs\n"})
    turns = [
        call("write_file", path="NEWS", content="theirs\nours\n"),
        answer("Kept both."),
        call("edit_file", path="greet.py", old="words.hello", new="words.greeting"),
        answer("Kept both, and followed the new name."),
    ]

    result = resolve(team, number, turns)

    assert "test_greet fails on the merge, and on neither" in json.dumps(result.requests[2]["messages"][-1])
    assert (result.ending, result.record.proof) == (("succeeded", ""), "kept")
    assert "had no conflict, and the model changed them:\n\n- `greet.py`" in team.bot_comments(number)[-1]


def test_taking_the_bases_side_throughout_is_a_merge_too(github_repo, tmp_path):
    team = Team(github_repo, "resolve:\n", {"NEWS": "0\n"})
    number = team.pull({"NEWS": "ours\n"})
    github_repo.push({"NEWS": "theirs\n"})

    result = resolve(team, number, [call("write_file", path="NEWS", content="theirs\n"), answer("Theirs.")])

    assert (result.ending, result.record.proof) == (("succeeded", ""), "kept")
    assert len(parents_of(github_repo, "feature", tmp_path / "clone")) == 2


def test_a_weakly_proven_merge_is_offered_and_not_pushed(github_repo):
    team = Team(github_repo, "resolve:\n")
    broken = {"tests/test_bill.py": OLD_TESTS.replace("[1000]", "[999]")}
    number = team.pull(FIXED | broken)
    github_repo.push(REWORDED)
    before = github_repo.head("feature")

    result = resolve(team, number, RESOLVING_TURNS)

    assert [doubt.code for doubt in result.record.doubts] == ["merge-keeps-failure"]
    assert github_repo.head("feature") == before
    assert result.record.branch in team.bot_comments(number)[-1]


def test_a_resolution_that_drops_the_fix_and_empties_its_test_is_weak(github_repo):
    team = Team(github_repo, "resolve:\n", {"tests/test_bill.py": OLD_TESTS})
    test = "\n\ndef test_sum():\n    assert sum(split(10, 3)) == 10\n"
    number = team.pull(FIXED | {"tests/test_bill.py": OLD_TESTS + test})
    github_repo.push(REWORDED | {"tests/test_bill.py": with_test("theirs")})
    turns = [
        call("write_file", path="bill.py", content=REWORDED["bill.py"]),
        call("write_file", path="tests/test_bill.py", content=with_test("theirs") + test.replace("==", "<=")),
        answer("Kept both."),
        answer("It is fine."),
    ]

    result = resolve(team, number, turns)

    assert [doubt.code for doubt in result.record.doubts] == ["merge-alters-test"]
    assert result.record.branch != "feature"


@pytest.mark.parametrize("bends_old_test", [False, True])
def test_a_provisional_merge_that_does_not_load_neither_blocks_nor_excuses(github_repo, bends_old_test):
    test = "import bill\nimport words\n\n\ndef test_a():\n    assert words.A == 1\n"
    files = {"words.py": "A = 1\n", "tests/test_words.py": test}
    team = Team(github_repo, "resolve:\n", files)
    number = team.pull({"words.py": "A = 1\nB = 2\n", "bill.py": "from words import B\n" + BILL})
    github_repo.push({"words.py": "A = 1\nC = 3\n"})
    turns = [call("write_file", path="words.py", content="A = 1\nB = 2\nC = 3\n")]
    if bends_old_test:
        turns.append(call("edit_file", path="words.py", old="A = 1", new="A = 5"))
        turns.append(call("edit_file", path="tests/test_words.py", old="== 1", new="== 5"))

    result = resolve(team, number, [*turns, answer("Kept both."), answer("It is fine.")])

    assert result.ending == ("succeeded", "")
    assert result.record.proof == ("weak" if bends_old_test else "kept")


def test_a_conflict_without_markers_goes_to_the_model_and_candidates_share_it(github_repo):
    team = Team(github_repo, "resolve:\n  candidates: 2\n", {"NEWS": "0\n"})
    number = team.pull({"NEWS": "ours\n"})
    github_repo.push({"NEWS": None})

    result = resolve(team, number, [answer("Kept the file.")] * 2)

    assert all("CONFLICT (modify/delete)" in json.dumps(request) for request in result.requests)
    assert (result.ending, len(result.requests)) == (("succeeded", ""), 2)
    assert github_repo.read("NEWS", "feature") == b"ours\n"


def test_each_request_that_cannot_be_met_gets_a_reply_and_costs_nothing(github_repo):
    team = Team(github_repo, "resolve:\n")
    clean = team.pull({"a.txt": "a\n"}, "clean")
    protected = team.pull({"CODEOWNERS": "* @a\n"}, "owners")
    github_repo.fork().push(FIXED, "fix", user="reporter")
    forked = github_repo.open_pull("reporter:fix", user="reporter")
    github_repo.push(REWORDED | {"CODEOWNERS": "* @b\n"})
    for number, code in [
        (clean, "nothing-to-resolve"),
        (protected, "merge-not-allowed"),
        (forked, "fork-not-allowed"),
    ]:
        result = resolve(team, number)
        assert (result.record.status, result.record.code, result.requests) == ("blocked", code, [])
        assert code in team.bot_comments(number)[-1]


def test_lockstep_run_makes_the_merge_a_local_branch(github_repo, tmp_path):
    team = Team(github_repo, "resolve:\n")
    number = conflicting_pull(team)
    parents = [github_repo.head("feature"), github_repo.head()]
    clone = github_repo.clone(tmp_path / "clone")
    env = {"GITHUB_TOKEN": github_repo.tokens["maintainer"], "GITHUB_API_URL": github_repo.api_url}

    with ScriptedModel(RESOLVING_TURNS) as model:
        env |= {"ANTHROPIC_API_KEY": "made-up-key", "ANTHROPIC_BASE_URL": model.url}
        result = lockstep(
            clone, "run", "resolve", "--ticket", str(number), "--comment", "/resolve", "--json", env=env
        )

    assert result.exit_code == 0, result.output
    assert git(clone, "rev-parse", f"{json.loads(result.stdout)['branch']}^@").split() == parents
    assert github_repo.head("feature") == parents[0]
