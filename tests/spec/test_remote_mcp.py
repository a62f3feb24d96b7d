"""What a spec may say of a remote MCP server. The policies here use only the keys of the first release."""

import pytest

from lockstep.diagnostics import SpecError
from lockstep.workflow import access, render
from lockstep_runtime.forge.registry import FORGES
from support.repos import make_repo
from support.specs import TOP, assert_refused, errors_of, plan_of, resolved
from support.workflows import parsed

URL = "https://tracker.example.invalid/mcp"
HOST = "tracker.example.invalid"
WORK = "stages: [{prompt: Classify it., tools: [tracker__search]}]"


def server(url=URL, secret="TRACKER_TOKEN", more=""):
    return f"mcp: {{tracker: {{url: {url}, secret: {secret}, tools: [search]{more}}}}}"


def spec(mcp=None, top="", on="{label: classify}"):
    entry = "\n    ".join([f"on: {on}", "outputs: [comment]", WORK, mcp or server()])
    return f"{TOP}{top}\nstrategies:\n  classify:\n    {entry}\n"


def under(rules):
    return {"p.yml": f"name: acme\n{rules}\n"}


@pytest.mark.parametrize("forge", FORGES)
def test_only_the_work_step_gets_the_token_and_no_sandbox_is_needed(forge):
    plan = plan_of(spec().replace("github", forge))
    text = render.workflow(plan, FORGES[forge])
    (step,) = (each for each in parsed(text)["jobs"]["work"]["steps"] if each.get("id") == "work")
    assert step["env"]["TRACKER_TOKEN"] == "${{ secrets.TRACKER_TOKEN }}"
    assert text.count("secrets.TRACKER_TOKEN") == 1 and " work mcp" in text
    assert "TRACKER_TOKEN" in access.secrets(plan)["work"] and not plan.runs_commands


@pytest.mark.parametrize(
    ("rules", "words"),
    [
        ("network: loopback", "acme turns off the network"),
        ("network: none", "acme turns off the network"),
        ("allow-hosts: [pypi.org]", f"does not allow the host `{HOST}`"),
        (f"allow-hosts: ['{HOST}:8443']", "does not allow the host"),
        ("allow-secrets: [NPM_TOKEN]", "does not allow the secret `TRACKER_TOKEN`"),
        ("allow-mcp: [docs__search]", "does not allow the MCP tool `tracker__search`"),
        ("deny-keys: [mcp]", "`mcp` may be set only by acme"),
        ("deny-keys: [sandbox]", "acme denies `sandbox`"),
    ],
)
def test_a_policy_from_before_remote_servers_refuses_one(rules, words):
    (error,) = errors_of(spec(top="policy: p.yml"), under(rules))
    assert words in error.cause


@pytest.mark.parametrize(
    "rules",
    [
        "scan: block",
        f"allow-hosts: [{HOST}]\nallow-secrets: [TRACKER_TOKEN]\nallow-mcp: [tracker__search]",
        f"network: loopback\nallow-hosts: ['{HOST}:443']",
        f"deny-keys: [sandbox]\nallow-hosts: [{HOST}]",
    ],
)
def test_a_policy_that_allows_the_host_allows_the_server_and_gives_the_sandbox_nothing(rules):
    plan = plan_of(spec(top="policy: p.yml"), under(rules))
    assert [(each.url, each.allowed_until) for each in plan.mcp] == [(URL, None)]
    assert plan.sandbox.hosts == ()


def test_a_denied_tool_takes_the_server_and_its_secret_out_of_the_plan():
    plan = plan_of(spec(top="policy: p.yml"), under("deny-tools: [tracker__search]"))
    assert plan.mcp == () and "TRACKER_TOKEN" not in access.secrets(plan)["work"]


def test_a_policy_that_denies_the_keys_may_name_a_server_itself():
    rules = f"deny-keys: [sandbox, mcp]\nstrategies:\n  fix:\n    {server()}"
    assert plan_of(f"{TOP}policy: p.yml\nstrategies:\n  fix:\n", under(rules)).mcp[0].url == URL


def test_a_server_lasts_only_as_long_as_the_exception_that_allows_it():
    rules = "network: none\nexceptions: [{repositories: ['*'], network: host, until: 2027-03-31, reason: x}]"
    (plan,) = resolved(spec(top="policy: p.yml"), under(rules), name="acme/shop").plans.values()
    assert plan.mcp[0].allowed_until == "2027-03-31"


@pytest.mark.parametrize("on", ["issue", "pull-request", "{schedule: '17 3 * * *', each: {label: stale}}"])
def test_a_strategy_that_strangers_can_start_has_no_remote_server(on):
    assert [error.code for error in errors_of(spec(on=on))] == ["unsafe-for-strangers"]


@pytest.mark.parametrize(
    ("secret", "top"),
    [
        *((name, "") for name in ("ANTHROPIC_API_KEY", "anthropic_api_key", "ANTHROPIC_AUTH_TOKEN")),
        *((name, "") for name in ("GITHUB_TOKEN", "GH_TOKEN", "FORGEJO_TOKEN", "GITEA_TOKEN")),
        *((name, "") for name in ("LOCKSTEP_TOKEN", "LOCKSTEP_READ_TOKEN", "ACTIONS_RUNTIME_TOKEN")),
        *((name, "") for name in ("AWS_SECRET_ACCESS_KEY", "AWS_BEARER_TOKEN_BEDROCK", "HTTPS_PROXY")),
        ("OUR_KEY", "provider: {secret: OUR_KEY}"),
        ("OPENAI_API_KEY", "provider: {kind: openai, secret: OUR_KEY}"),
        ("BOT", "identity: {token-secret: BOT}"),
        ("NPM_TOKEN", "setup-secrets: [NPM_TOKEN]"),
    ],
)
def test_a_credential_with_another_purpose_is_never_a_servers_token(secret, top):
    assert_refused(spec(server(secret=f"‸{secret}"), top), secret.upper())


@pytest.mark.parametrize(
    ("mcp", "words"),
    [
        (server(f"‸http://{HOST}/mcp"), "unencrypted"),
        (server(f"‸https://me:word@{HOST}/mcp"), "no user or password"),
        (server(f"‸https://{HOST}:99999/mcp"), "no valid host and port"),
        (server("‸'https://[oops/mcp'"), "no valid host and port"),
        (server(more=", ‸command: serve"), "does not start a server that has a `url`"),
        (server(secret="‸'${{ secrets.A }}'"), "write the name alone"),
        ("mcp: {tracker: {command: serve, ‸secret: A, tools: [search]}}", "gets no secret"),
    ],
)
def test_a_mistake_is_shown_where_it_is(mcp, words):
    assert_refused(spec(mcp), words)


@pytest.mark.parametrize("host", ["127.0.0.1:8000", "localhost", "[::1]:8000"])
def test_a_server_on_loopback_needs_no_encryption(host):
    assert plan_of(spec(server(f"'http://{host}/mcp'"))).mcp[0].secret == "TRACKER_TOKEN"


def test_a_strategy_from_another_repository_cannot_pick_a_server_or_a_secret(tmp_path):
    files = {
        "s.yml": f"on: {{label: classify}}\noutputs: [comment]\n{WORK}\n{server()}\n",
        "p.yml": "name: acme\nstrategies: {classify: {use: s.yml}}\n",
    }
    source = f"file://{make_repo(tmp_path / 'theirs', files)}"
    uses = f"{TOP}strategies:\n  classify:\n    use: {source}//s.yml@HEAD\n"
    with pytest.raises(SpecError, match="cannot choose where"):
        resolved(uses, fetch=None)
    assert resolved(f"{uses}    {server()}\n", fetch=None).plans["classify"].mcp
    assert resolved(f"{TOP}policy: {source}//p.yml@HEAD\nstrategies:\n", fetch=None).plans["classify"].mcp
