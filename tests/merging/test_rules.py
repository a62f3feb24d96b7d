"""What the compiler and the write job require of a backport and of a merge commit."""

import dataclasses
from datetime import UTC, datetime

import pytest
from msgspec.structs import replace

from lockstep.changes.compare import between
from lockstep.reporting.patch import patch_from_handoff
from lockstep_runtime.errors import Refused
from lockstep_runtime.forge.interface import Comment, Pull, Ticket
from lockstep_runtime.formats import encode
from lockstep_runtime.handoff import File, Proof
from lockstep_runtime.record import Receipt
from lockstep_runtime.triggers.gate import approve
from lockstep_runtime.triggers.merging import with_merge
from lockstep_runtime.write.admit import admit
from support.specs import TOP, assert_refused, errors_of, plan_of
from support.write_jobs import SECRET, local_job, make_handoff

# Every output that release 0.1.0 had.
OLD_POLICY = (
    "name: acme\nallow-outputs: [pull-request, ticket, comment, labels, review, push, release-notes]\n"
)
OUTPUTS = {"backport": "backport", "resolve": "merge-commit"}
RESOLVED = File("app.py", "100644", b"both\n")


def spec(entry, top=""):
    return f"{TOP}{top}strategies:\n  {entry}\n"


def file(path, text):
    return File(path, "100644", text.encode())


@pytest.mark.parametrize("name", OUTPUTS)
def test_an_earlier_policy_that_lists_its_outputs_refuses_the_new_power(name):
    governed = spec(f"‸{name}:", "policy: acme.yml\n")
    assert_refused(governed, f"does not allow the output `{OUTPUTS[name]}`", {"acme.yml": OLD_POLICY})
    assert plan_of(governed, {"acme.yml": OLD_POLICY.replace("push,", f"{OUTPUTS[name]},")})


@pytest.mark.parametrize("name", OUTPUTS)
def test_the_other_keys_of_an_earlier_policy_bind_it(name):
    governed = spec(f"‸{name}:", "policy: acme.yml\n")
    assert_refused(governed, "the trigger `command`", {"acme.yml": "name: acme\nallow-triggers: [label]\n"})
    policy = "name: acme\nmode: shadow\nnetwork: none\nprotect: [db/]\nlimits: {files: 3, max-open: 2}\n"
    plan = plan_of(governed, {"acme.yml": policy})
    assert (plan.mode, plan.limits.files, plan.limits.max_open) == ("shadow", 3, 2)
    assert "db/" in plan.protect and not plan.sandbox.branch_setup


@pytest.mark.parametrize(("old", "new"), [("pull-request", "backport"), ("push", "merge-commit")])
def test_diff_calls_the_new_output_looser_than_its_nearest_relative(old, new):
    before, after = (plan_of(spec(f"backport: {{outputs: [{each}]}}")) for each in (old, new))
    assert ("outputs", "looser") in [(each.key, each.direction) for each in between(before, after)]


@pytest.mark.parametrize(
    "entry",
    [
        "resolve: {on: {label: resolve}}",
        "resolve: {outputs: [merge-commit, push]}",
        "backport: {use: backport, stages: [{prompt: Go., write: any}]}",
        "resolve: {use: resolve, stages: [{prompt: Go., write: any, until: tests-mended}]}",
        "resolve: {use: resolve, stages: [{prompt: Go., write: any, until: tests-pass, change: optional}]}",
    ],
)
def test_an_entry_that_could_not_use_the_output_does_not_compile(entry):
    assert [each.code for each in errors_of(spec(entry))] == ["merge-output-misused"]


def job_for(folder, name, comment=None):
    """Return a job about a pull request whose `app.py` conflicts with that of the branch `other`."""
    job = local_job(folder, plan_of(spec(f"{name}:")))
    git, root = job.git, job.event.head
    head = git.commit(git.tree_with(root, (file("app.py", "ours\n"),)), [root], "ours")
    from_base = (file("app.py", "theirs\n"), file("CODEOWNERS", "* @a\n"))
    git.run("branch", "other", git.commit(git.tree_with(root, from_base), [root], "theirs"))
    is_merged = name == "backport"
    pull = Pull(1, None, "feature", head, "other", merged=is_merged, merge_commit=head if is_merged else None)
    job.forge.pull_commits = lambda number: []
    now = datetime.now(UTC)
    command = Comment("dev", comment or f"/{name} other", now, now)
    event = replace(job.event, ticket=Ticket(1, "Fix", "", is_pull=True), pull=pull, comment=command)
    return dataclasses.replace(job, event=event)


def claim(job, change, level="kept", parents=2, **overrides):
    """Return a hand-off that claims a proven change, with the receipts of so many of the parents."""
    approval = with_merge(job, approve(job))
    tree = job.git.tree_with(approval.work_base, change)
    tested = [approval.base, approval.merged_with or approval.base][:parents]
    receipts = [
        Receipt("base", job.git.resolve(f"{each}^{{tree}}"), "pytest", 0, passed=1) for each in tested
    ]
    proof = Proof(level, receipts=(*receipts, Receipt("green", tree, "pytest", 0, passed=1)))
    fields = {"tree": tree, "proof": proof, "model": job.plan.model, "merged_with": approval.merged_with}
    return make_handoff(job, change, **fields | overrides)


@pytest.mark.slow
@pytest.mark.parametrize("name", OUTPUTS)
def test_the_write_job_checks_markers_paths_and_secrets_again(tmp_path, name):
    job = job_for(tmp_path, name)
    assert admit(job, encode(claim(job, (RESOLVED,))), None).status == "succeeded"
    for change, words in [
        ((file("app.py", "<<<<<<< current\nours\n"),), "app.py still has conflict markers"),
        ((RESOLVED, file("CODEOWNERS", "* @b\n")), "CODEOWNERS is protected"),
        ((file("app.py", SECRET),), "holds the secret"),
        ((RESOLVED, File("link", "120000", b"/")), "symlinks and submodules are refused"),
    ]:
        verdict = admit(job, encode(claim(job, change)), None)
        assert verdict.admitted is None and words in verdict.reason


@pytest.mark.slow
def test_the_write_job_refuses_a_merge_that_is_not_what_it_claims(tmp_path):
    job = job_for(tmp_path, "resolve")
    stranger = job.git.commit(f"{job.event.head}^{{tree}}", [job.event.head], "on no branch")
    for handoff, words in [
        (claim(job, (RESOLVED, file("extra.py", "1\n"))), "it edits extra.py, which had no conflict"),
        (claim(job, (RESOLVED,), parents=1), "both parents"),
        (claim(job, (RESOLVED,), level="strong"), "a merge can only keep"),
        (claim(job, (RESOLVED,), merged_with=stranger), "base branch does not have"),
        (claim(job, (RESOLVED,), merged_with="--all"), "base branch does not have"),
    ]:
        verdict = admit(job, encode(handoff), None)
        assert verdict.admitted is None and words in verdict.reason


def test_a_plan_without_the_output_cannot_be_made_to_merge(tmp_path):
    job = local_job(tmp_path)
    verdict = admit(job, encode(make_handoff(job, merged_with=job.event.head)), None)
    assert (verdict.admitted, verdict.kept) == (None, None)


def test_recover_prints_a_merge_as_a_diff_from_the_pull_requests_head(tmp_path):
    job = job_for(tmp_path, "resolve")
    (tmp_path / "handoff.json").write_bytes(encode(claim(job, (RESOLVED,))))
    _, patch = patch_from_handoff(job.git, tmp_path / "handoff.json")
    assert b"-ours\n+both\n" in patch and b"+* @a\n" in patch


@pytest.mark.slow
def test_a_word_that_is_not_one_branchs_name_is_refused(tmp_path):
    job = job_for(tmp_path, "backport")
    for words in (
        "",
        "other trunk",
        "oth*",
        "other~1",
        "--all",
        "/other",
        "a/../other",
        "lockstep/ledger",
        "\0",
    ):
        comment = replace(job.event.comment, body=f"/backport {words}")
        asked = dataclasses.replace(job, event=replace(job.event, comment=comment))
        with pytest.raises(Refused) as raised:
            with_merge(asked, approve(asked))
        assert raised.value.code == "backport-branch-invalid"


def test_the_branch_may_be_in_backticks_and_followed_by_a_hint(tmp_path):
    job = job_for(tmp_path, "backport", "/Backport  `other`\r\nMind the old API.")
    assert approve(job).branch == "other"
