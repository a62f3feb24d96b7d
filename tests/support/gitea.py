"""A real Gitea on loopback, standing in for Forgejo, whose API it shares."""

import contextlib
import os
import pwd
import secrets
import shutil
import socket
import subprocess
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import httpx2

from support import parts

USERS = ("maintainer", "reporter", "triager", "bot")
_SETTINGS = """
RUN_USER = {user}
RUN_MODE = prod
WORK_PATH = {home}
[server]
LFS_START_SERVER = true
HTTP_ADDR = 127.0.0.1
HTTP_PORT = {port}
ROOT_URL = http://127.0.0.1:{port}/
DISABLE_SSH = true
OFFLINE_MODE = true
[database]
DB_TYPE = sqlite3
SQLITE_JOURNAL_MODE = WAL
SQLITE_TIMEOUT = 60000
[security]
INSTALL_LOCK = true
PASSWORD_HASH_ALGO = pbkdf2_v1
[oauth2]
ENABLED = false
[actions]
ENABLED = true
[indexer]
ISSUE_INDEXER_TYPE = db
[queue]
TYPE = channel
[cron.update_checker]
ENABLED = false
[log]
LEVEL = Warn
[git.config]
core.hooksPath = {home}/hooks
core.compression = 0
core.fsync = none
maintenance.auto = false
receive.autogc = false
"""
# Gitea's own hooks, without the scripts around them. Most of what a push costs is starting Gitea for each.
_HOOK = 'GOGC=off GOMAXPROCS=1 exec {home}/gitea hook --config={home}/app.ini "${{0##*/}}" "$@"'
_HOOKS = {
    **dict.fromkeys(("pre-receive", "post-receive", "proc-receive"), _HOOK),
    "update": f'case "$1" in refs/pull/*) {_HOOK};; esac',  # Gitea's update hook only guards these refs.
}


@dataclass(frozen=True)
class Gitea:
    url: str
    tokens: dict  # by login; `root` administers the site
    password: str
    client: httpx2.Client
    database: Path

    def new_token(self, login, scopes=("all",)):
        fields = {"name": secrets.token_hex(6), "scopes": list(scopes)}
        reply = self.client.post(f"/users/{login}/tokens", json=fields, auth=(login, self.password))
        return reply.raise_for_status().json()["sha1"]


@contextlib.contextmanager
def running():
    program = parts.require("gitea")
    # Gitea refuses to run as root, and another user may not be able to enter this checkout.
    account = pwd.getpwnam("nobody") if os.getuid() == 0 else pwd.getpwuid(os.getuid())
    as_user = (
        {"user": account.pw_uid, "group": account.pw_gid, "extra_groups": []} if os.getuid() == 0 else {}
    )
    with (
        tempfile.TemporaryDirectory(prefix="gitea-", dir="/tmp", ignore_cleanup_errors=True) as folder,
        contextlib.ExitStack() as stack,
    ):
        home, port, password = Path(folder), _free_port(), secrets.token_hex(12)
        command = [shutil.copy(program, home / "gitea"), "--config", home / "app.ini"]
        (home / "app.ini").write_text(_SETTINGS.format(user=account.pw_name, home=home, port=port))
        (home / "hooks").mkdir()
        for name, script in _HOOKS.items():
            (home / "hooks" / name).write_text(f"#!/bin/sh\n{script.format(home=home)}\n")
            (home / "hooks" / name).chmod(0o755)
        for path in (home, *home.rglob("*")):
            os.chown(path, account.pw_uid, -1)
        log = stack.enter_context((home / "log.txt").open("w"))
        env = {"PATH": os.environ["PATH"], "HOME": folder, "USER": account.pw_name, "GITEA_WORK_DIR": folder}
        options = {"cwd": home, "env": env, "stdout": log, "stderr": log, **as_user}
        create = ["admin", "user", "create", "--admin", "--username=root", "--email=root@example.invalid"]
        for words in (["migrate"], [*create, f"--password={password}"]):
            assert subprocess.run([*command, *words], **options).returncode == 0, Path(log.name).read_text()
        server = subprocess.Popen([*command, "web"], **options)
        stack.callback(server.wait)
        stack.callback(server.kill)
        url = f"http://127.0.0.1:{port}"
        client = stack.enter_context(httpx2.Client(base_url=f"{url}/api/v1", timeout=120, trust_env=False))
        _wait_until_up(client, server, Path(log.name))
        gitea = Gitea(url, {}, password, client, home / "data/gitea.db")
        for login in USERS:
            fields = {"username": login, "email": f"{login}@example.invalid", "password": password}
            fields["must_change_password"] = False
            client.post("/admin/users", json=fields, auth=("root", password)).raise_for_status()
        gitea.tokens.update({login: gitea.new_token(login) for login in ("root", *USERS)})
        yield gitea


def _free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def _wait_until_up(client, server, log):
    deadline = time.monotonic() + 120
    while server.poll() is None and time.monotonic() < deadline:
        with contextlib.suppress(httpx2.TransportError):
            if client.get("/version").is_success:
                return
        time.sleep(0.1)
    raise AssertionError(f"Gitea did not start:\n{log.read_text()}")
