"""What git makes of a pick or a merge, which commits a pull request landed, and what counts as unresolved."""

from datetime import datetime

import pytest

from lockstep_runtime.errors import Refused
from lockstep_runtime.forge.interface import PullCommit
from lockstep_runtime.git.merge import cherry_pick, merge_commits
from lockstep_runtime.git.repository import Git, Remote
from lockstep_runtime.handoff import File
from lockstep_runtime.job.merged_pull import commit_before
from lockstep_runtime.rules.conflicts import conflict_problems
from support.repos import git

LINES = "".join(f"line {number}\n" for number in range(20))


@pytest.fixture
def store(tmp_path):
    (tmp_path / "store").mkdir()
    git(tmp_path / "store", "init", "-q", "--bare")
    return Git(tmp_path / "store")


def files_of(files):
    return tuple(File(path, text and "100644", (text or "").encode()) for path, text in files.items())


def commit(store, parents, files, message="change"):
    tree = store.tree_with(parents[0] if parents else store.text("mktree"), files_of(files))
    return store.commit(tree, parents, message)


def listed(store, *commits):
    rows = (store.text("show", "-s", "--format=%ae %aI %B", each).split(" ", 2) for each in commits)
    return [
        PullCommit(each, message, email, datetime.fromisoformat(date))
        for each, (email, date, message) in zip(commits, rows, strict=True)
    ]


def two_sides(store, first, ours, theirs):
    root = commit(store, [], first)
    return commit(store, [root], ours), commit(store, [root], theirs)


def text_of(store, tree, path):
    return store.blobs([f"{tree}:{path}"])[0].decode()


def test_a_pick_follows_a_file_that_has_another_name_on_the_branch(store):
    old = commit(store, [], {"old.py": LINES})
    renamed = commit(store, [old], {"old.py": None, "new.py": LINES})
    fixed = commit(store, [renamed], {"new.py": LINES.replace("line 3", "fixed")})
    merge = cherry_pick(store, old, renamed, fixed)
    assert (merge.conflicts, list(store.files(merge.tree))) == ((), ["old.py"])
    assert "fixed" in text_of(store, merge.tree, "old.py")


def test_the_provisional_merge_takes_only_the_conflicting_hunks_from_the_incoming_side(store):
    ours = LINES.replace("line 2\n", "ours\n").replace("line 15", "only ours")
    sides = two_sides(store, {"a b": LINES}, {"a b": ours}, {"a b": LINES.replace("line 2\n", "theirs\n")})
    merge = merge_commits(store, None, *sides)
    assert merge.conflicts == ("a b",) and "Merge conflict in a b" in merge.messages
    assert text_of(store, merge.work_base, "a b") == ours.replace("\nours\n", "\ntheirs\n")


def test_no_setting_or_merge_driver_of_the_clone_changes_a_merge(store):
    sides = two_sides(store, {"a": "0\n"}, {"a": "1\n"}, {"a": "2\n"})
    plain = merge_commits(store, None, *sides)
    git(store.path, "config", "merge.default", "union")
    (store.path / "info").mkdir(exist_ok=True)
    (store.path / "info/attributes").write_text("* merge=union\n")
    assert merge_commits(store, None, *sides) == plain and plain.conflicts


@pytest.mark.slow
def test_a_shallow_clone_is_deepened_until_it_finds_the_same_merge(store, tmp_path):
    ours, theirs = two_sides(store, {"a": "0\n"}, {"a": "1\n"}, {"a": "2\n"})
    for number in range(110):
        theirs = store.commit(f"{theirs}^{{tree}}", [theirs], str(number))
    git(store.path, "branch", "ours", ours)
    git(store.path, "branch", "theirs", theirs)
    git(tmp_path, "clone", "-q", "--depth=1", "--branch=theirs", store.path.as_uri(), "clone")
    merge = merge_commits(Git(tmp_path / "clone"), Remote(store.path.as_uri()), ours, theirs)
    assert merge == merge_commits(store, None, ours, theirs)


def test_commits_with_no_common_history_are_refused(store):
    with pytest.raises(Refused) as raised:
        merge_commits(store, None, commit(store, [], {"a": "1"}), commit(store, [], {"a": "2"}))
    assert raised.value.code == "no-common-history"


@pytest.mark.parametrize(
    ("ours", "theirs", "resolution", "problem"),
    [
        ({"a": "1\n"}, {"a": "2\n"}, {}, "a still has conflict markers"),
        ({"a": "1\n"}, {"a": "2\n"}, {"a": "1\n=======\n2\n"}, "a still has conflict markers"),
        ({"a": "1\n"}, {"a": "2\n"}, {"a": "1\r\n>>>>>>> incoming\r\n"}, "a still has conflict markers"),
        ({"a": "1\n"}, {"a": "2\n"}, {"a": None, "b": "<<<<<<< current\n"}, "b still has conflict markers"),
        ({"a": "1\n"}, {"a": "2\n"}, {"a": "3\n"}, None),
        ({"a": "Heading\n=======\n"}, {"a": "2\n"}, {"a": "Heading\n=======\n2\n"}, None),
        ({"a": "1\n"}, {"a": None}, {}, None),
        ({"a": "1\0"}, {"a": "2\0"}, {}, None),
        ({"b": "1\n"}, {"b/c": "2\n"}, {}, "b~current is git's temporary name"),
        ({"b": "1\n"}, {"b/c": "2\n"}, {"b~current": None, "b/d": "1\n"}, None),
    ],
)
def test_what_counts_as_an_unresolved_conflict(store, ours, theirs, resolution, problem):
    merge = merge_commits(store, None, *two_sides(store, {"a": "0\n"}, ours, theirs))
    found = conflict_problems(store, merge, store, store.tree_with(merge.tree, files_of(resolution)))
    assert merge.conflicts
    assert [each.startswith(problem) for each in found] == ([True] if problem else [])


def test_a_rebase_is_recognised_although_the_forge_reworded_its_last_commit(store):
    root = commit(store, [], {"a": "0"})
    base = commit(store, [root], {"other": "1"}, "Other work")
    first = commit(store, [root], {"a": "1"}, "First")
    commits = listed(store, first, commit(store, [first], {"a": "2"}, "Second"))
    moment = {"GIT_AUTHOR_DATE": commits[0].authored.isoformat(), "GIT_AUTHOR_EMAIL": commits[0].author_email}
    names = {"GIT_AUTHOR_NAME": "a", "GIT_COMMITTER_NAME": "b", "GIT_COMMITTER_EMAIL": "b@example.invalid"}
    copy = store.commit(store.tree_with(base, files_of({"a": "1"})), [base], "First", moment | names)
    rebased = commit(store, [copy], {"a": "2"}, "Second (#7)")
    squashed = commit(store, [base], {"a": "2"}, "First")
    assert commit_before(store, None, rebased, commits) == base
    assert commit_before(store, None, squashed, commits) == base


def test_a_fast_forward_leaves_out_what_the_pull_request_merged_from_its_base(store):
    own, base = two_sides(store, {"a": "0"}, {"a": "1"}, {"other": "1"})
    head = commit(store, [own, base], {"other": "1"})
    assert commit_before(store, None, head, listed(store, own, head)) == base
