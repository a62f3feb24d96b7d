"""Fixtures that give a test an organisation or a repository, on the fake GitHub and on a real Gitea.

The code under test reaches the forge through `site.server`, which logs its calls and injects faults. The
calls that a test makes as a user bypass that server, so they are not logged and never fail by injection.
"""

import json
import secrets
import sqlite3
import time
from contextlib import closing
from datetime import UTC, datetime, timedelta

import pytest

from lockstep_runtime.git.repository import Remote
from support import gitea as real_gitea
from support import parts
from support.fake_github import FakeGitHub
from support.forge_repo import ForgeRepo
from support.http_server import Call, Server, relay

KINDS = ["github", pytest.param("forgejo", marks=pytest.mark.e2e)]
README = {"README.md": "# App\n"}


class Site:
    """An organisation on a forge.

    `maintainer` owns it, `bot` can write, and `triager` and `reporter` cannot.
    """

    def __init__(self, kind, folder, server, direct_url, tokens, org):
        self.kind, self.folder, self.server, self.tokens, self.org = kind, folder, server, tokens, org
        self.direct_url = direct_url
        self.web_url = server.url
        self.api_prefix = "/api/v1" if kind == "forgejo" else ""
        self.api_url = self.web_url + self.api_prefix

    def api(self, user, method, path, body=None):
        """Call the API as this user, and assert that the call succeeds."""
        headers = {"authorization": f"Bearer {self.tokens[user]}", "content-type": "application/json"}
        call = Call(
            method, self.api_prefix + path, headers, b"" if body is None else json.dumps(body).encode()
        )
        reply = self.server.answer(call)
        assert reply.status < 300, f"{call} as {user}: {reply.status} {reply.body}"
        return json.loads(reply.body or "null") if isinstance(reply.body, bytes) else reply.body

    def repo(self, name, files=README):
        """A new repository whose default branch is `trunk`. With no files it is empty."""
        self._create(name)
        repo = ForgeRepo(self, f"{self.org}/{name}")
        if files:
            repo.push(files)
        return repo


class GitHubSite(Site):
    bot = "github-actions[bot]"

    def __init__(self, folder, hub, direct_url):
        tokens = {login: hub.add_token(login) for login in real_gitea.USERS}
        super().__init__("github", folder, hub.server, direct_url, tokens, "acme")
        self.hub = hub

    def _create(self, name):
        self.hub.add_repo(self.org, name, roles={"maintainer": "admin", "bot": "write", "triager": "triage"})

    def job_token(self, repo, permissions):
        return self.hub.add_token(self.bot, dict(permissions), self.hub.repo_named(repo))

    def remote(self, repo, user):
        """Return the repository's folder as a remote, which is much faster than git over HTTP."""
        return Remote(self.hub.repo_named(repo).folder.as_uri())

    def pushed_to(self, repo):
        self.hub.pushed_to(self.hub.repo_named(repo))

    def tick(self):
        self.hub.skew += timedelta(seconds=1)

    def make_idle(self, repo, number, days):
        moment = datetime.now(UTC) - timedelta(days=days)
        self.hub.repo_named(repo).issues[number].updated = f"{moment:%Y-%m-%dT%H:%M:%SZ}"


class GiteaSite(Site):
    bot = "bot"

    def __init__(self, folder, gitea, server):
        super().__init__("forgejo", folder, server, gitea.url, gitea.tokens, f"acme-{secrets.token_hex(4)}")
        self.gitea = gitea
        self.api("maintainer", "POST", "/orgs", {"username": self.org})

    def _create(self, name):
        self.api("maintainer", "POST", f"/orgs/{self.org}/repos", {"name": name, "default_branch": "trunk"})
        self.api("maintainer", "PUT", f"/repos/{self.org}/{name}/collaborators/bot", {"permission": "write"})

    def add_team(self, units, *members):
        """Add a team with access to every repository. `units` is like {"repo.code": "read"}."""
        fields = {
            "name": f"team-{secrets.token_hex(4)}",
            "units_map": units,
            "includes_all_repositories": True,
        }
        team = self.api("maintainer", "POST", f"/orgs/{self.org}/teams", fields)
        for member in members:
            self.api("maintainer", "PUT", f"/teams/{team['id']}/members/{member}")

    def read_token(self):
        """Create the token that the manual says to store as LOCKSTEP_READ_TOKEN."""
        return self.gitea.new_token("maintainer", ["read:organization", "read:repository"])

    def job_token(self, repo, permissions):
        """Return the bot's token, which ignores `permissions` as Forgejo's automatic token does."""
        return self.tokens["bot"]

    def remote(self, repo, user):
        return Remote(f"{self.direct_url}/{repo}.git", self.tokens[user])

    def pushed_to(self, repo):
        """Do nothing, because Gitea learns of a push from its own git hooks."""

    def tick(self):
        time.sleep(1.05 - time.time() % 1)

    def make_idle(self, repo, number, days):
        """Date the ticket's last activity back. Gitea's API cannot, so this edits its database."""
        issue = self.api("maintainer", "GET", f"/repos/{repo}/issues/{number}")["id"]
        moment = int(time.time() - days * 86_400)
        with closing(sqlite3.connect(self.gitea.database, timeout=60)) as database, database:
            database.execute("UPDATE issue SET updated_unix = ? WHERE id = ?", (moment, issue))


@pytest.fixture(scope="session")
def gitea():
    with real_gitea.running() as server:
        yield server


@pytest.fixture
def waits(monkeypatch):
    """Stop the forge client from sleeping, and return the list of the delays that it asks for."""
    asked = []
    monkeypatch.setattr("lockstep_runtime.forge.http.sleep", asked.append)
    monkeypatch.setattr("lockstep_runtime.git.repository.sleep", asked.append)
    return asked


@pytest.fixture
def github_site(request, tmp_path_factory):
    if request.node.get_closest_marker("e2e"):
        parts.require("github-openapi")
    folder = tmp_path_factory.mktemp("github")
    with FakeGitHub(folder / "server") as hub, Server(hub.answer) as direct:
        yield GitHubSite(folder, hub, direct.url)


@pytest.fixture
def forgejo_site(gitea, tmp_path_factory):
    with Server(relay(gitea.url)) as server:
        yield GiteaSite(tmp_path_factory.mktemp("forgejo"), gitea, server)


@pytest.fixture(params=KINDS)
def forge_site(request):
    return request.getfixturevalue(f"{request.param}_site")


@pytest.fixture
def forge_repo(forge_site, waits):
    return forge_site.repo("app")


@pytest.fixture
def github_repo(github_site, waits):
    return github_site.repo("app")


@pytest.fixture
def forgejo_repo(forgejo_site, waits):
    return forgejo_site.repo("app")
