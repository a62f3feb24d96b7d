"""`lockstep demo`."""

import json
import os
import re
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from support.repos import git, lockstep, write_files
from support.runs import KEY

PROGRAM = Path(sys.executable).with_name("lockstep")


@pytest.mark.slow
def test_the_demo_prints_six_readable_steps_and_leaves_no_files_behind(tmp_path):
    places = {name: tmp_path / name for name in ("HOME", "TMPDIR", "PWD")}
    for place in places.values():
        place.mkdir()
    env = os.environ | {name: str(place) for name, place in places.items()}
    merged = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "encoding": "utf-8"}
    shown = subprocess.run([PROGRAM, "demo"], cwd=places["PWD"], env=env, check=True, **merged).stdout

    assert [line for line in shown.splitlines() if len(line) > 80] == []
    assert shown.index("The model is scripted") < shown.index("1. ")
    assert re.findall(r"^(\d)\. ", shown, re.MULTILINE) == list("123456")
    assert "proof     strong" in shown
    assert not re.search(r"lockstep history|<sub>|<!--|No sandbox", shown)
    assert set(tmp_path.rglob("*")) == set(places.values())


@pytest.mark.slow
def test_the_demo_stays_on_loopback_and_sends_no_key_even_when_runs_are_disabled(tmp_path, monkeypatch):
    reached, sent = set(), []
    connect, send = socket.socket.connect, socket.socket.send
    monkeypatch.setattr(socket.socket, "connect", lambda s, to: reached.add(to) or connect(s, to))
    monkeypatch.setattr(socket.socket, "send", lambda s, data: sent.append(bytes(data)) or send(s, data))
    env = dict.fromkeys(("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "LOCKSTEP_TOKEN"), KEY)
    env |= dict.fromkeys(("ANTHROPIC_BASE_URL", "HTTP_PROXY", "http_proxy"), "http://127.0.0.1:9")
    result = lockstep(tmp_path, "demo", "--json", env=env | {"LOCKSTEP_DISABLE": "1"})

    record = json.loads(result.stdout)
    assert (result.exit_code, record["status"], record["proof"]) == (0, "succeeded", "strong")
    assert "The model is scripted" in result.stderr
    ((host, port),) = reached
    assert host == "127.0.0.1" and port != 9
    assert b"Splitting a bill" in b"".join(sent) and KEY.encode() not in b"".join(sent)


def test_without_a_sandbox_the_demo_warns_and_continues(tmp_path, monkeypatch):
    write_files(tmp_path, {"bin/bwrap": "#!/bin/sh\necho 'bwrap: no namespaces' >&2; exit 1\n"})
    (tmp_path / "bin/bwrap").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path / "bin"), prepend=os.pathsep)
    result = lockstep(tmp_path, "demo", env={"LOCKSTEP_SANDBOX": "bubblewrap"})
    assert result.exit_code == 0
    assert "No sandbox works on this machine" in result.stdout and "sandbox   none" in result.stdout


@pytest.mark.slow
def test_keep_refuses_a_folder_that_is_not_empty(tmp_path):
    write_files(tmp_path, {"mine/bug.md": "Mine."})
    result = lockstep(tmp_path, "demo", "--keep", "mine")
    assert (result.exit_code, result.stdout, (tmp_path / "mine/bug.md").read_text()) == (2, "", "Mine.")


@pytest.mark.slow
def test_keep_leaves_the_repository_with_its_proposal(tmp_path):
    shown = lockstep(tmp_path, "demo", "--keep", "my tour").stdout
    shop = tmp_path / "my tour/shop"
    assert shown.endswith("  cd 'my tour/shop'\n  lockstep history --patch fix\n")
    assert "+    share, left_over" in lockstep(shop, "history", "--patch", "fix").stdout
    assert git(shop, "status", "--porcelain") == ""
    (proposal,) = shop.glob(".git/lockstep/*/pull-request-*.md")
    assert "`test_bill::test_shares_add_up_to_the_bill`" in proposal.read_text(encoding="utf-8")
