"""`answer` and `after` in a spec: what they resolve to, and how a policy binds them."""

import json
import textwrap

import pytest

from lockstep.changes.compare import between
from lockstep.workflow import access
from support.repos import lockstep, make_repo
from support.specs import errors_of, plan_of, resolved
from support.workflows import parsed, text_of

ENTRY = """\
strategies:
  classify:
    on: {label: classify}
    stages: [{prompt: Say how urgent this is.}]
    outputs: [comment]
"""
PAGE = "{run: ci/page.sh, secrets: [PAGER_URL]}"


def spec(job=PAGE, top="", more=""):
    return f"forge: github\n{top}\n{ENTRY}    after:\n      page: {job}\n{textwrap.indent(more, '    ')}"


def under(policy, job=PAGE, **parts):
    """A spec with one job, and the files of a policy with these keys."""
    return spec(job, "policy: policy.yml\n" + parts.pop("top", ""), **parts), {
        "policy.yml": f"name: acme\n{policy}\n"
    }


def codes(*arguments):
    return {each.code for each in errors_of(*arguments)}


def test_an_answer_has_choices_and_types():
    plan = plan_of(
        spec(more="answer: {severity: [low, High, low], reason: text, hours: Number, bug: boolean}")
    )
    assert plan.answer == {"bug": "boolean", "hours": "number", "reason": "text", "severity": ("low", "High")}


@pytest.mark.parametrize(
    ("answer", "code"),
    [
        ("{summary: text}", "reserved-name"),
        ("{a: string}", "unknown-choice"),
        ("{a: []}", "missing-value"),
        ("{a: }", "missing-value"),
        ("{a: {b: text}}", "wrong-type"),
        ("[a, b]", "wrong-type"),
        ("{a b: text}", "invalid-value"),
        ("{" + ", ".join(f"f{n}: text" for n in range(21)) + "}", "too-many"),
    ],
)
def test_a_bad_answer_is_refused(answer, code):
    assert codes(spec(more=f"answer: {answer}")) == {code}


@pytest.mark.parametrize(
    ("job", "code"),
    [
        ("{secrets: [A]}", "missing-key"),
        ("", "missing-key"),
        ("ci/page.sh", "wrong-type"),
        ("{run: 'echo ${{ github.event.issue.title }}'}", "expression-not-allowed"),
        ("{run: a, env: {A: '${{ secrets.ANTHROPIC_API_KEY }}'}}", "expression-not-allowed"),
        ("{run: a, env: {A: '${{ github.token }}'}}", "expression-not-allowed"),
        ("{run: a, env: {LOCKSTEP_RESULT: other}}", "reserved-name"),
        ("{run: a, env: {a: b}, secrets: [A]}", "conflicting-keys"),
        ("{run: a, when: [halted]}", "unknown-choice"),
        ("{run: a, permissions: {id-token: read}}", "unknown-choice"),
        ("{run: a, permissions: write-all}", "wrong-type"),
        ("{run: a, uses: a/b@v1}", "misplaced-key"),
        ("{run: a, secrets: [anthropic_api_key]}", "secret-reused"),
        ("{run: a, secrets: [LOCKSTEP_READ_TOKEN]}", "secret-reused"),
        ("{run: a, secrets: [GITHUB_TOKEN]}", "reserved-name"),
        ("{run: a, secrets: [LOCKSTEP_TOKEN]}", "reserved-name"),
    ],
)
def test_a_bad_job_is_refused(job, code):
    assert codes(spec(job)) == {code}


@pytest.mark.parametrize(
    ("top", "job"),
    [
        ("identity: {token-secret: BOT}", "{run: a, secrets: [BOT]}"),
        ("provider: {secret: TEAM_KEY}", "{run: a, secrets: [TEAM_KEY]}"),
        (
            "provider: {federation-rule: fdrl_1, organization: org_1}",
            "{run: a, permissions: {id-token: write}}",
        ),
    ],
)
def test_a_job_gets_neither_the_models_credential_nor_the_write_jobs(top, job):
    assert codes(spec(job, top)) == {"secret-reused"}


def test_a_strategy_that_anyone_can_start_cannot_give_a_job_the_code():
    def open_to_anyone(permission):
        return spec(f"{{run: a, permissions: {{{permission}}}}}").replace("{label: classify}", "[issue]")

    assert codes(open_to_anyone("contents: write")) == {"unsafe-for-strangers"}
    assert plan_of(open_to_anyone("issues: write")).after[0].permissions == {"issues": "write"}


WRITES = "{run: a, permissions: {contents: write}}"
SEPARATE_RUNNERS = "defaults: {runs-on: agents, write-runs-on: trusted}"


# Each of these policies uses only keys and values that release 0.1.0 has.
@pytest.mark.parametrize(
    ("policy", "job", "code"),
    [
        ("allow-outputs: [comment]", PAGE, "not-allowed-by-policy"),
        ("allow-secrets: [NPM_TOKEN]", PAGE, "not-allowed-by-policy"),
        ("deny-keys: [before]", PAGE, "key-denied"),
        ("deny-keys: [before.run]", PAGE, "key-denied"),
        ("deny-keys: [runs-on]", "{run: a, runs-on: mine}", "key-denied"),
        ("deny-keys: [write-runs-on]", "{run: a, runs-on: mine}", "key-denied"),
        (f"deny-keys: [write-runs-on]\n{SEPARATE_RUNNERS}", PAGE, "after-needs-policy"),
        ("deny-keys: [container]\ndefaults: {container: 'acme/ci:1'}", PAGE, "after-needs-policy"),
        ("network: loopback", PAGE, "after-needs-policy"),
        ("allow-hosts: [pypi.org]", PAGE, "after-needs-policy"),
        ("protect: [migrations/]", WRITES, "after-needs-policy"),
        ("", "{run: a, permissions: {security-events: read}}", "after-needs-policy"),
    ],
)
def test_a_policy_from_before_these_jobs_refuses_what_it_cannot_bind(policy, job, code):
    assert codes(*under(policy, job)) == {code}


def test_an_exception_for_the_network_does_not_open_it_to_a_job_for_good():
    exception = "exceptions: [{repositories: ['*'], network: host, until: 2999-01-01, reason: A trial.}]"
    with pytest.raises(Exception, match="limits the network"):
        resolved(*under(f"network: none\n{exception}"), name="acme/app")


@pytest.mark.parametrize(
    ("policy", "job"),
    [
        ("limits: {turns: 5}\nallow-secrets: [PAGER_URL]\nallow-actions: []", PAGE),
        ("deny-keys: [runs-on, provider]\ndefaults: {runs-on: agents}", PAGE),
        ("", "{run: a, permissions: {contents: read}}"),
        ("network: none\nallow-outputs: [comment, after]", WRITES),
        ("allow-permissions: [contents:write]", WRITES),
        ("allow-permissions: [issues:write]", "{run: a, permissions: {issues: read}}"),
    ],
)
def test_a_policy_allows_a_job_that_keeps_its_rules_or_that_it_names(policy, job):
    assert [each.name for each in plan_of(*under(policy, job)).after] == ["page"]


@pytest.mark.parametrize(
    ("policy", "code"),
    [
        ("deny-keys: [after]\nallow-permissions: [contents:write]", "key-denied"),
        ("allow-outputs: [comment, after]\nallow-permissions: [contents:read]", "not-allowed-by-policy"),
        ("allow-outputs: [comment, after]\ndeny-keys: [before]", "key-denied"),
    ],
)
def test_a_newer_policy_can_refuse_a_job(policy, code):
    assert codes(*under(policy, WRITES)) == {code}


def test_a_repository_cannot_agree_in_the_policys_place():
    agrees = "allow-outputs: [comment, after]\nallow-permissions: [contents:write]\n"
    text, files = under("", WRITES, top=agrees)
    assert codes(text, files) == {"after-needs-policy"}
    files["own.yml"] = f"name: own\nextends: policy.yml\n{agrees}"
    assert codes(spec(WRITES, "policy: own.yml"), files) == {"after-needs-policy"}


def test_a_policys_own_job_runs_and_no_repository_changes_or_drops_it():
    given = spec(WRITES).removeprefix("forge: github\n")
    files = {"policy.yml": f"name: acme\nnetwork: none\ndeny-keys: [after, before]\n{given}"}
    top = "forge: github\npolicy: policy.yml\nstrategies:\n  classify:\n"
    assert plan_of(top, files).after[0].permissions == {"contents": "write"}
    assert plan_of(f"{top}    after: {{}}\n", files).after
    for change in ("false", "{run: b}", "{when: [failed]}", "{if-answer: {}}"):
        assert "key-denied" in codes(f"{top}    after: {{page: {change}}}\n", files)


STRATEGY = f"""\
on: {{label: classify}}
stages: [{{prompt: Classify.}}]
outputs: []
answer: {{severity: [low, high]}}
after:
  page: {PAGE}
"""


def test_an_entry_refines_or_drops_a_strategys_job():
    files = {"classify.yml": STRATEGY, "policy.yml": "name: acme\ndeny-keys: [before]\n"}
    top = "forge: github\nstrategies:\n  classify:\n    use: ./classify.yml\n"
    plan = plan_of(f"{top}    answer: {{reason: text}}\n    after: {{page: {{when: failed}}}}\n", files)
    assert (plan.after[0].run, plan.after[0].when) == ("ci/page.sh", ("failed",))
    assert list(plan.answer) == ["severity", "reason"]
    assert codes(f"policy: policy.yml\n{top}", files) == {"key-denied"}
    assert plan_of(f"policy: policy.yml\n{top}    after: {{page: false}}\n", files).after == ()


@pytest.mark.slow
def test_a_remote_strategy_gets_a_secret_only_from_the_entry(tmp_path):
    shared = make_repo(tmp_path / "shared", {"strategy.yml": STRATEGY})
    source = f"file://{shared}//strategy.yml@trunk"
    top = f"forge: github\nstrategies:\n  classify:\n    use: {source}\n"
    app = make_repo(tmp_path / "app", {"lockstep.yml": top})
    assert "after-not-granted" in lockstep(app, "compile").stderr
    shown = lockstep(app, "inspect", source).stdout
    assert "Then runs the job page" in shown and "secrets: PAGER_URL" in shown and "ci/page.sh" in shown
    (app / "lockstep.yml").write_text(f"{top}    after: {{page: {{secrets: [PAGER_URL]}}}}\n")
    assert lockstep(app, "compile").exit_code == 0


@pytest.mark.parametrize(
    ("run", "paths"),
    [
        ("ci/page", {"/ci/page"}),
        ("./page && python3 -I tools/tell.py 'a b'", {"/page", "/tools/tell.py"}),
        ("bash ci/page | jq -f ci/body.jq", {"/ci/page", "/ci/body.jq"}),
        ("curl -H Accept:text/plain https://example.com/a.js $RUNNER_TEMP/b.sh /usr/bin/c.py", set()),
    ],
)
def test_no_run_may_change_a_script_that_a_job_names(run, paths):
    with_job, without = plan_of(spec(json.dumps({"run": run}))), plan_of(f"forge: github\n{ENTRY}")
    assert set(with_job.protect) - set(without.protect) == paths


@pytest.mark.parametrize("forge", ["github", "forgejo"])
def test_each_job_gets_only_its_own_secrets_and_a_token_only_on_request(forge):
    text = spec(more="  track: {run: a, secrets: [TRACKER], permissions: {issues: write}}")
    plan = plan_of(text.replace("github", forge))
    jobs = {name: json.dumps(job) for name, job in parsed(text_of(plan))["jobs"].items()}
    assert [name for name in jobs if "PAGER_URL" in jobs[name]] == ["after-page"]
    assert (jobs["after-page"].count("secrets."), jobs["after-track"].count("secrets.")) == (1, 1)
    assert "github.token" not in jobs["after-page"] and "github.token" in jobs["after-track"]
    assert access.permissions(plan)["after-track"] == {"contents": "read", "issues": "write"}


def test_a_workflow_in_shadow_mode_has_no_such_job():
    plan = plan_of(*under("mode: shadow"))
    assert list(parsed(text_of(plan))["jobs"]) == ["start", "work", "write"]
    assert "PAGER_URL" not in text_of(plan)


@pytest.mark.parametrize(
    ("key", "tight", "loose"),
    [
        ("after.page", "false", "{run: a}"),
        ("secrets.after-page", "{run: a}", "{run: a, secrets: [A]}"),
        ("permissions.after-page.contents", "{run: a}", WRITES),
        ("after.page.when", "{run: a}", "{run: a, when: [succeeded, failed]}"),
        ("after.page.proof", "{run: a, proof: strong}", "{run: a}"),
    ],
)
def test_diff_calls_each_grant_looser(key, tight, loose):
    def direction(old, new):
        return {each.key: each.direction for each in between(plan_of(spec(old)), plan_of(spec(new)))}[key]

    assert (direction(tight, loose), direction(loose, tight)) == ("looser", "tighter")


def test_ls_shows_the_answer_and_the_jobs(tmp_path):
    (tmp_path / "lockstep.yml").write_text(spec(more="answer: {severity: [low, high]}"))
    rows = [" ".join(line.split()) for line in lockstep(tmp_path, "ls").stdout.splitlines()]
    assert {
        "answer.severity one of low, high",
        "after.page.run ci/page.sh",
        "after.page.when succeeded",
        "after.page.secrets PAGER_URL",
    } <= set(rows)
