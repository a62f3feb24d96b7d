"""The fake GitHub's data: tokens, repositories, issues and pull requests."""

import contextlib
import hashlib
import os
import subprocess
import zlib
from dataclasses import dataclass, field
from pathlib import Path

AUTOMATIC = "github-actions[bot]"
SEAL = "made-up-signature-of-github"
ROLES = ("read", "triage", "write", "maintain", "admin")
GIT_ENV = {
    "PATH": os.environ.get("PATH", os.defpath),
    "GIT_CONFIG_NOSYSTEM": "1",
    "GIT_CONFIG_GLOBAL": str(Path(__file__).parents[1] / "gitconfig"),
    **{f"GIT_{role}_NAME": "GitHub" for role in ("AUTHOR", "COMMITTER")},
    **{f"GIT_{role}_EMAIL": "github@example.invalid" for role in ("AUTHOR", "COMMITTER")},
}


@dataclass
class Token:
    login: str
    permissions: dict | None = None  # as a workflow writes them; None allows all that the user may do
    repo: "Repo | None" = None  # The only repository that the token may write to.

    @property
    def is_app(self):
        return self.login.endswith("[bot]")

    def allows(self, scope, level):
        if self.permissions is None or scope == "metadata":
            return True
        return self.permissions.get(scope) in (level, "write")


@dataclass
class Post:
    """A comment, a review, or a review's comment."""

    id: int
    author: str
    body: str
    created: str
    updated: str
    extra: dict = field(default_factory=dict)


@dataclass
class Proposal:
    """The code side of a pull request."""

    source: "Repo"
    branch: str
    base: str
    draft: bool
    head: str = ""
    base_commit: str = ""
    merged_at: str | None = None
    merge_commit: str | None = None
    auto_merge: tuple[str, str] | None = None  # the method, and the commit that it was turned on at
    resolved: set = field(default_factory=set)  # the ids of comments that open a resolved thread
    reviewers: list = field(default_factory=list)
    reviews: list = field(default_factory=list)
    comments: list = field(default_factory=list)


@dataclass
class Issue:
    id: int
    number: int
    author: str
    title: str
    body: str | None
    created: str
    updated: str
    state: str = "open"
    is_gone: bool = False  # deleted, or transferred to where the token cannot see
    labels: list = field(default_factory=list)
    comments: list = field(default_factory=list)
    events: list = field(default_factory=list)
    pull: Proposal | None = None


@dataclass(eq=False)
class Repo:
    id: int
    owner: str
    name: str
    folder: Path
    default_branch: str
    roles: dict = field(default_factory=dict)
    labels: dict = field(default_factory=dict)  # by name in lower case
    issues: dict = field(default_factory=dict)
    releases: list = field(default_factory=list)
    runs: dict = field(default_factory=dict)  # The runs of the project's own CI, by id.
    alerts: list = field(default_factory=list)
    reactions: list = field(default_factory=list)
    former_names: list = field(default_factory=list)
    archived: bool = False
    fork: bool = False
    actions_may_open_pulls: bool = True
    has_drafts: bool = True
    has_pull_requests: bool = True
    has_issues: bool = True
    personal: bool = False  # its owner is a person, not an organisation
    settings: dict = field(default_factory=dict)  # see settings.py

    @property
    def full_name(self):
        return f"{self.owner}/{self.name}"

    def has_role(self, login, role):
        held = "write" if login.endswith("[bot]") else self.roles.get(login, "read")
        return ROLES.index(held) >= ROLES.index(role)

    def git(self, *args, env=None, stdin=b""):
        """Run git and return its output as bytes, or None if it failed."""
        done = subprocess.run(
            ["git", *args], cwd=self.folder, input=stdin, capture_output=True, env=GIT_ENV | (env or {})
        )
        return None if done.returncode else done.stdout

    def resolve(self, revision):
        if revision.startswith("refs/") and (file := self.folder / revision).is_file():
            with contextlib.suppress(FileNotFoundError):  # a push has just deleted it
                return file.read_text().strip()
        found = self.git("rev-parse", "--verify", "--quiet", revision)
        return found and found.decode().strip()

    def store(self, kind, content):
        """Write an object and return its id. Every signed commit needs several, so this starts no git."""
        stored = f"{kind} {len(content)}\0".encode() + content
        sha = hashlib.sha1(stored).hexdigest()
        if not (file := self._object_file(sha)).exists():
            file.parent.mkdir(exist_ok=True)
            unfinished = self.folder / f"unfinished-{sha}"
            unfinished.write_bytes(zlib.compress(stored))
            unfinished.rename(file)
        return sha

    def kind_of(self, sha):
        """An object's type, or None if there is no such object."""
        if (file := self._object_file(sha)).is_file():
            return zlib.decompress(file.read_bytes()).partition(b" ")[0].decode()
        kind = self.git("cat-file", "-t", sha)
        return kind and kind.decode().strip()

    def _object_file(self, sha):
        return self.folder / "objects" / sha[:2] / sha[2:]

    def follow_branches(self):
        """Move each open pull request to where its branches are now."""
        for issue in self.issues.values():
            if (pull := issue.pull) and issue.state == "open":
                ref = f"refs/pull/{issue.number}/head"
                if pull.source.resolve(f"refs/heads/{pull.branch}") != self.resolve(ref):
                    self.git("fetch", "--quiet", pull.source.folder, f"+refs/heads/{pull.branch}:{ref}")
                pull.head = self.resolve(ref)
                pull.base_commit = self.resolve(f"refs/heads/{pull.base}") or pull.base_commit
