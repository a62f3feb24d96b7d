"""`action-mirrors`: every action in every workflow can come from a mirror, at the same commit."""

import re

import pytest

from lockstep import build
from lockstep.changes.compare import between
from lockstep_runtime.forge.registry import FORGES
from support.repos import lockstep, make_repo
from support.specs import FIX, assert_one, assert_refused, plan_of, resolved

COMMIT = "a" * 40
UNDER = f"policy: p.yml\n{FIX}"
CHECKOUT = "action-mirrors: {actions/checkout: ‸ours/checkout}"


def policy(rules, name="acme"):
    return f"name: {name}\n{rules}\n"


def actions_in(spec, rules):
    """Return the `uses` of every step in every generated workflow."""
    files = build.files_of(resolved(spec, {"p.yml": policy(rules)}))
    texts = [content.decode() for path, content in sorted(files.items()) if "/workflows/" in path]
    return [uses for text in texts for uses in re.findall(r'(?m)^ +(?:- )?uses: "?([^\s"]+)', text)]


@pytest.mark.parametrize("forge", FORGES)
def test_every_action_comes_from_its_mirror_at_the_same_commit(forge):
    prefix = FORGES[forge].workflow.github_action_prefix
    site = "https://git.example.invalid:3000/" if prefix else ""
    spec = f"policy: p.yml\nforge: {forge}\ntest: pytest\n"
    spec += f"before: [{{uses: '{prefix}actions/cache/restore@{COMMIT}'}}]\n"
    spec += "identity: {app-id: a, key-secret: KEY}\n" if FORGES[forge].has_apps else ""
    spec += "strategies:\n  fix:\n    after: {tell: {run: ci/tell.sh}}\n  review:\n"
    parts = [re.fullmatch(r"(?:https://[^/]+/)?([^/]+)/([^/@]+)(.*)", each) for each in actions_in(spec, "")]
    mirrors = {f"{part[1]}/{part[2]}": f"{site}ours/{part[2]}" for part in parts}
    assert len(mirrors) >= 5
    mirrored = actions_in(spec, f"action-mirrors: {mirrors}")
    assert mirrored == [f"{site}ours/{part[2]}{part[3]}" for part in parts]
    assert all(re.search(r"@[0-9a-f]{40}$", each) for each in mirrored)


@pytest.mark.parametrize(
    "mirror", ["https://git.example.invalid/ours/co.git", "https://git.example.invalid/ours/co/"]
)
def test_a_pasted_address_and_any_letter_case_work(mirror):
    used = actions_in(UNDER.replace("github", "forgejo"), f"action-mirrors: {{Actions/Checkout: '{mirror}'}}")
    assert used[0].startswith("https://git.example.invalid/ours/co@")


def test_a_mirror_of_an_unused_action_leaves_the_plan_as_it_is():
    unused = "action-mirrors: {actions/setup-go: a/b, actions/create-github-app-token: a/c}"
    assert plan_of(UNDER, {"p.yml": policy(unused)}) == plan_of(UNDER, {"p.yml": policy("")})


@pytest.mark.parametrize(
    ("rules", "words"),
    [
        ("{actions/checkout: ‸ours/checkout@v4}", "lockstep keeps the commit"),
        ("{actions/checkout: ‸'${{ vars.MIRROR }}'}", "is not a mirror"),
        ("{actions/checkout: ‸./local/checkout}", "is not a mirror"),
        ("{actions/checkout: ‸../checkout}", "is not a mirror"),
        ("{actions/checkout: ‸'https://git.example.invalid/a/b'}", "only from its own server"),
        ("{‸actions/checkout@v4: a/b}", "write OWNER/NAME"),
        ("{‸actions/*: a/b}", "write OWNER/NAME"),
    ],
)
def test_a_mistake_is_shown_where_it_is(rules, words):
    assert_refused(UNDER, words, {"p.yml": policy(f"action-mirrors: {rules}")})


def test_a_spec_cannot_name_a_mirror():
    assert_refused(f"{FIX}‸action-mirrors: {{actions/checkout: a/b}}", "put it in a policy")


def test_a_mirror_of_githubs_artifact_action_gets_a_warning_on_forgejo():
    spec = UNDER.replace("github", "forgejo")
    files = {"p.yml": policy("action-mirrors: {‸actions/upload-artifact: ours/upload}")}
    found = [each for each in resolved(spec, files).diagnostics if "mirror" in each.cause]
    assert_one(found, spec, "add a mirror of forgejo/upload-artifact", files)


def test_layers_add_up_and_must_agree():
    team = "extends: org.yml\naction-mirrors: {astral-sh/setup-uv: ours/uv, actions/checkout: ‸%s}"
    files = {"org.yml": policy(f"deny-keys: [provider]\n{CHECKOUT.replace('‸', '')}")}
    plan = plan_of(UNDER, files | {"p.yml": policy(team % "ours/checkout", "team")})
    assert plan.jobs.action_mirrors == {"actions/checkout": "ours/checkout", "astral-sh/setup-uv": "ours/uv"}
    assert_refused(UNDER, "acme already names another", files | {"p.yml": policy(team % "a/b", "team")})


@pytest.mark.parametrize("guard", ["deny-keys: [runtime]", "deny-keys: [before]", "allow-actions: [a/b]"])
def test_a_policy_from_before_mirrors_that_guards_the_jobs_code_refuses_another_policys_mirror(guard):
    files = {"org.yml": policy(guard), "p.yml": policy(f"extends: org.yml\n{CHECKOUT}", "own")}
    assert_refused(UNDER, "ask for it under `action-mirrors`", files)
    assert plan_of(UNDER, {"p.yml": policy(f"{guard}\n{CHECKOUT}")}).jobs.action_mirrors


def test_diff_calls_a_new_or_moved_mirror_looser():
    def direction(*rules):
        (found,) = between(*(plan_of(UNDER, {"p.yml": policy(each)}) for each in rules))
        assert found.key == "jobs.action-mirrors.actions/checkout"
        return found.direction

    assert direction("", CHECKOUT) == direction(CHECKOUT, CHECKOUT.replace("ours", "theirs")) == "looser"
    assert direction(CHECKOUT, "") == "tighter"


def test_ls_shows_the_mirror(tmp_path):
    repo = make_repo(tmp_path / "repo", {"lockstep.yml": UNDER, "p.yml": policy(CHECKOUT.replace("‸", ""))})
    assert re.search(r"action-mirrors +actions/checkout → ours/checkout", lockstep(repo, "ls").stdout)
