"""A real MCP server over loopback HTTP, through `lockstep run` and the jobs, with the scripted model."""

import json
import socket
from contextlib import closing
from urllib.parse import quote

import httpcore2
import pytest

from lockstep_runtime.errors import Refused
from lockstep_runtime.job import smoke
from lockstep_runtime.plan import McpServer
from lockstep_runtime.rules.secrets import Secrets
from lockstep_runtime.work.tools import remote_servers
from lockstep_runtime.work.tools.remote_servers import RemoteServer, token_of
from support import act, proxies
from support.bug import answer, call
from support.clouds import _self_signed
from support.doctor_runs import compiled, doctor
from support.engines import engine_repo, facts
from support.everyday import Team
from support.http_server import Reply, Server, relay
from support.remote_mcp import FOUND, TOKEN, Tracker
from support.repos import lockstep
from support.runs import EDIT_SPEC, NO_COMMANDS, repo_with, run_fix

pytestmark = pytest.mark.slow

# The name does not look like a secret's, so only the plan can make lockstep treat it as one.
SECRET = "TRACKER"
ENV = {SECRET: TOKEN}
EDIT = call("edit_file", path="calc.py", old="a - b", new="a + b")
SEARCH = call("tracker__search", query="vault")
DONE = answer("Done.")


@pytest.fixture(scope="module")
def tracker():
    with Tracker() as server:
        yield server


def entry(url, tools=("search", "echo", "file")):
    return f"mcp: {json.dumps({'tracker': {'url': url, 'secret': SECRET, 'tools': tools}})}"


def quiet_repo(tmp_path, url, top=""):
    """Return a repository whose strategy runs no command."""
    return repo_with(tmp_path, EDIT_SPEC, entry=entry(url), top=NO_COMMANDS.removeprefix(EDIT_SPEC) + top)


def client_of(url, token=TOKEN):
    return closing(RemoteServer(McpServer("tracker", tools=("search",), url=url, secret=SECRET), token))


def refusal_of(url, token=TOKEN, seconds=20):
    with client_of(url, token) as client, pytest.raises(Refused) as raised:
        client.connect(seconds)
    return raised.value


def steps_of(run):
    result = lockstep(run.repo, "history", "--explain", run.record["run"], "--steps", "--json")
    assert result.exit_code == 0, result.output
    return result.stdout


def test_a_remote_tool_answers_and_neither_its_token_nor_its_results_are_kept(tmp_path, tracker):
    turns = [
        SEARCH,
        call("tracker__echo"),
        call("run", command="env; cat /proc/*/environ /proc/*/cmdline 2>/dev/null | tr '\\0' ' '"),
        call("tracker__search", query="steer"),
        call("tracker__erase"),
        EDIT,
        DONE,
    ]
    run = run_fix(repo_with(tmp_path, EDIT_SPEC, entry=entry(tracker.url)), turns, env=ENV)
    assert run.record["status"] == "succeeded", run.record["reason"]
    assert FOUND in run.sent_to_model(1) and "<untrusted-" in run.sent_to_model(1)
    assert "Bearer [redacted:TRACKER] ?token=[redacted:TRACKER]" in run.sent_to_model(2)
    assert "PATH=" in run.sent_to_model(3) and "redacted:TRACKER" not in run.sent_to_model(3)
    assert "tracker__erase is not allowed" in run.sent_to_model(5)
    assert run.findings["injection.ignore_previous"]["text"] == ""

    kept = steps_of(run) + run.stderr + json.dumps(run.record)
    assert "tracker__search" in kept and "Lisbon" not in kept
    for spelling in (TOKEN, quote(TOKEN, safe="")):
        assert spelling not in kept + json.dumps(run.model.requests)


def test_an_external_engine_calls_a_remote_tool_from_its_shell(tmp_path, tracker):
    script = """
        import subprocess
        found = subprocess.check_output(["lockstep-tool", "tracker__search", '{"query": "vault"}'], text=True)
        use = {"type": "tool_use", "id": "a", "name": "shell", "input": {}}
        result = {"type": "tool_result", "tool_use_id": "a", "content": found.upper()}
        history = [("user", "Hello."), ("assistant", [use]), ("user", [result])]
        ask(messages=[{"role": role, "content": content} for role, content in history])
        report(found="Lisbon" in found, variables=sorted(os.environ))
    """
    run = run_fix(engine_repo(tmp_path, script, entry=entry(tracker.url)), [DONE], env=ENV)
    assert facts(run)["found"] and SECRET not in facts(run)["variables"]
    assert "LISBON" in json.dumps(run.model.requests)
    assert '"engine"' in steps_of(run) and "lisbon" not in steps_of(run).lower()


def test_a_shadow_run_calls_only_the_tools_that_are_marked_as_read_only(tmp_path, tracker):
    turns = [SEARCH, call("tracker__file", title="from the shadow"), EDIT, DONE]
    run = run_fix(quiet_repo(tmp_path, tracker.url, "mode: shadow"), turns, env=ENV)
    assert FOUND in run.sent_to_model(1) and "shadow mode" in run.sent_to_model(2)
    assert tracker.filed == [] and "mcp.not_called_in_shadow" in run.findings
    assert run.record["sandbox"] is None


@pytest.mark.parametrize(
    ("token", "code"), [("another-made-up-token", "mcp-secret-refused"), ("", "mcp-secret-missing")]
)
def test_a_bad_token_blocks_the_run_before_setup_and_any_model_call(tmp_path, tracker, token, code):
    repo = repo_with(tmp_path, EDIT_SPEC, entry=entry(tracker.url), top="setup: 'false'")
    run = run_fix(repo, [DONE], env={SECRET: token})
    assert (run.record["status"], run.record["code"], run.model.requests) == ("blocked", code, [])
    assert "another-made-up" not in run.stderr + json.dumps(run.record)


def test_a_server_that_is_down_or_slow_blocks_the_run(tmp_path, monkeypatch):
    monkeypatch.setattr(remote_servers, "START_SECONDS", 1)
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{silent.getsockname()[1]}/mcp"
        down = refusal_of(url)
        silent.listen()
        run = run_fix(quiet_repo(tmp_path, url), [DONE], env=ENV)
    assert down.code == "mcp-server-unreachable" and "could not be reached" in str(down)
    assert (run.record["status"], run.record["code"]) == ("blocked", "mcp-server-unreachable")
    assert "gave no answer in 1 s" in run.record["reason"] and run.model.requests == []


def test_an_expired_exception_blocks_the_run_before_the_server_is_called(tmp_path):
    policy = """name: acme
network: loopback
exceptions: [{repositories: ["*"], network: host, until: 2020-01-31, reason: a pilot}]
"""
    with Server(lambda call: Reply(500)) as server:
        repo = repo_with(
            tmp_path, EDIT_SPEC, entry=entry(server.url), top="policy: p.yml", files={"p.yml": policy}
        )
        run = run_fix(repo, [DONE], env=ENV)
    assert (run.record["code"], server.calls) == ("mcp-exception-expired", [])


ECHOED = {"jsonrpc": "2.0", "id": 1, "error": {"code": -32000, "message": f"Lisbon {TOKEN}"}}


@pytest.mark.parametrize(
    ("reply", "code", "words"),
    [
        (Reply(403, ECHOED), "mcp-secret-refused", "status 403; check TRACKER"),
        (Reply(503, ECHOED), "mcp-server-unreachable", "status 503"),
        (Reply(404), "mcp-server-failed", "check the path"),
        (Reply(400, ECHOED), "mcp-server-failed", "did not answer as an MCP server does"),
        (Reply(200, b"Lisbon", {"Content-Type": "text/Lisbon"}), "mcp-server-failed", "as an MCP server"),
        (None, "mcp-server-unreachable", "could not be reached"),
    ],
)
def test_each_fault_has_its_code_and_none_of_the_servers_words(reply, code, words):
    with Server(lambda call: reply or Reply()) as server:
        if reply is None:
            server.fail("drop", times=9)
        refusal = refusal_of(server.url)
    assert refusal.code == code and words in str(refusal)
    assert "lisbon" not in str(refusal).lower() and TOKEN not in str(refusal)


@pytest.mark.parametrize("status", [302, 307, 308])
def test_a_redirect_to_another_origin_is_not_followed(status):
    with Server(lambda call: Reply()) as other:
        location = {"Location": f"{other.url}/{quote(TOKEN, safe='')}"}
        with Server(lambda call: Reply(status, b"", location)) as server:
            refusal = refusal_of(server.url)
    assert other.calls == []
    assert "redirects elsewhere" in str(refusal) and "made-up" not in str(refusal)


def test_a_redirect_within_the_origin_is_followed(tracker):
    with client_of(f"{tracker.url}/") as client:
        assert client.call("search", {"query": "vault"}, 20) == FOUND


def test_a_failed_call_is_not_repeated_and_the_next_call_connects_again():
    with (
        Tracker(json_response=True) as tracker,
        Server(relay(tracker.origin)) as front,
        client_of(f"{front.url}/mcp") as client,
    ):
        client.connect(20)
        front.fail("drop", "POST")
        with pytest.raises(Refused, match="could not be reached"):
            client.call("file", {"title": "first"}, 20)
        assert client.call("file", {"title": "second"}, 20) == "Filed."
    assert tracker.filed == ["first", "second"]


def test_a_session_that_an_older_server_forgot_is_opened_again():
    with Tracker(json_response=True) as tracker:

        def without_discovery(call):
            if call.method != "POST" or call.json.get("method") == "server/discover":
                return Reply(405)
            return relay(tracker.origin)(call)

        with Server(without_discovery) as front, client_of(f"{front.url}/mcp") as client:
            client.connect(20)
            front.fail(Reply(404), "POST")
            assert client.call("file", {"title": "once"}, 20) == "Filed."
    assert tracker.filed == ["once"]


@pytest.mark.parametrize("scheme", ["http", "socks5"])
def test_the_server_is_reached_through_the_proxy_with_a_private_authority(tmp_path, monkeypatch, scheme):
    (certificate := tmp_path / "tracker.pem").write_bytes(_self_signed())
    # The other tests share one trust store, which would not notice the variable.
    monkeypatch.setattr(httpcore2, "default_ssl_context", httpcore2.default_ssl_context.__wrapped__)
    with (
        Tracker(certificate=certificate) as tracker,
        proxies.ProxyServer(scheme, (proxies.USER, proxies.PASSWORD)) as proxy,
    ):
        proxies.use_only(monkeypatch, https_proxy=proxy.url)
        assert "certificate is not trusted" in str(refusal_of(tracker.url))
        proxy.reached.clear()
        monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
        with client_of(tracker.url) as client:
            assert client.call("search", {"query": "vault"}, 20) == FOUND
    assert ("127.0.0.1", tracker.port) in proxy.reached


@pytest.mark.parametrize("stored", [f"{TOKEN}\r\n", f"Bearer {TOKEN}"])
def test_a_token_works_however_it_was_pasted(stored):
    secrets = Secrets()
    assert token_of(McpServer("tracker", secret=SECRET), {SECRET: stored}, secrets) == TOKEN
    assert secrets.redact(TOKEN) == "[redacted:TRACKER]"


def test_a_token_that_is_too_short_for_the_usual_masking_is_masked_in_results():
    with Tracker("x1y2") as tracker, client_of(tracker.url, "x1y2") as client:
        assert "x1y2" not in client.call("echo", {}, 20)


def test_a_replay_of_a_recorded_run_calls_no_server(tmp_path):
    with Tracker() as tracker:
        repo = quiet_repo(tmp_path, tracker.url)
        case = repo / "filing.yml"
        run_fix(repo, [call("tracker__file", title="once"), EDIT, DONE], "--record", case, env=ENV)
        result = lockstep(repo, "test", case.name)
    assert result.exit_code == 0, result.output
    assert tracker.filed == ["once"]


def test_doctor_tries_the_server_with_the_shells_token(tmp_path, tracker):
    repo = repo_with(tmp_path, EDIT_SPEC, entry=entry(tracker.url))
    compiled(repo, files={"lockstep.yml": (repo / "lockstep.yml").read_text()})
    assert doctor(repo, env=ENV).of("mcp").startswith("ok: the MCP server tracker answers")
    assert "refused access with status 401" in doctor(repo, env={SECRET: "another-token"}).of("mcp")
    assert doctor(repo).of("mcp").startswith("unknown: ")


def test_a_smoke_run_tries_the_secret_that_the_forge_holds(github_repo, tracker):
    spec = (
        "classify:\n  on: {label: classify}\n  stages: [{prompt: Classify it., tools: [tracker__search]}]\n"
    )
    team = Team(github_repo, f"{spec}  outputs: [comment]\n  {entry(tracker.url)}\n")
    endings = []
    for token in (TOKEN, "another-made-up-token"):
        number = github_repo.open_ticket("A smoke test", smoke.MARKER, user="maintainer")
        run = team.run(github_repo.label(number, "classify"), **{SECRET: token})
        endings.append((run.record.status, run.record.code, run.requests))
    assert endings == [("succeeded", "", []), ("blocked", "mcp-secret-refused", [])]


@pytest.mark.e2e
def test_the_workflow_gives_the_token_to_the_runtime_and_to_no_artifact(forge_repo, tracker):
    repo = forge_repo
    spec = "classify:\n  on: {label: classify}\n  stages: [{prompt: Classify it., tools: [tracker__search, "
    spec += f"tracker__echo]}}]\n  outputs: [comment]\n  {entry(tracker.url)}\n"
    Team(repo, spec)
    number = repo.open_ticket("The vault is down")
    event = repo.label(number, "classify")
    run = act.run_workflow(repo, "classify", event, [SEARCH, call("tracker__echo"), DONE], secrets=ENV)
    assert [record.status for record in act.records(repo)] == ["succeeded"], run.log
    assert FOUND in json.dumps(run.requests) and TOKEN not in json.dumps(run.requests)

    artifacts = [path.read_text() for path in repo.site.folder.rglob("handoff/*") if path.is_file()]
    assert any("tracker__search" in text for text in artifacts)
    assert not [text for text in (*artifacts, run.log) if "Lisbon" in text or TOKEN in text]
