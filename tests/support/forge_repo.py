"""A repository on either forge, with one interface for what people do in it and for reading it."""

import contextlib
import json
import secrets
import time
from itertools import count, takewhile
from urllib.parse import quote

from lockstep_runtime.forge import payloads
from lockstep_runtime.forge.connect import connect
from lockstep_runtime.git.repository import AUTHOR, Git, Remote
from lockstep_runtime.handoff import File
from support.repos import git

READ = dict.fromkeys(("contents", "issues", "pull-requests"), "read")
WRITE = dict.fromkeys(("actions", "contents", "issues", "pull-requests"), "write")
DISPATCHABLE = """on:
  workflow_dispatch:
    inputs:
      ticket: {required: false}
jobs:
  work:
    runs-on: nowhere
    steps: [{run: "true"}]
"""


class ForgeRepo:
    default_branch = "trunk"

    def __init__(self, site, name):
        self.site, self.name, self.kind, self.bot = site, name, site.kind, site.bot
        self.api_url, self.web_url, self.tokens = site.api_url, site.web_url, site.tokens
        self.calls, self.fail, self.tick = site.server.calls, site.server.fail, site.tick
        self.clone_url = f"{site.web_url}/{name}.git"
        self.work_token, self.write_token = self.job_token(READ), self.job_token(WRITE)
        self._scratch = Git(site.folder / "people" / name)
        self._scratch.path.mkdir(parents=True)
        self._scratch.run("init", "--bare", "--template=")

    # What the code under test is given

    def job_token(self, permissions):
        """The automatic token of a job with these `permissions`."""
        return self.site.job_token(self.name, permissions)

    def forge(self, token=None):
        return connect(self.kind, self.api_url, self.name, token or self.write_token, self.web_url)

    def remote(self, token=None):
        return Remote(self.clone_url, token or self.write_token)

    def clone(self, folder, shallow=False):
        """Clone without storing credentials. A `shallow` clone is like CI's: one commit, and detached."""
        folder.mkdir(parents=True, exist_ok=True)
        remote = self._direct()
        depth = ["--depth=1"] if shallow else []
        Git(folder).run("clone", "--template=", *depth, remote.url, ".", env=remote.env)
        git(folder, "remote", "set-url", "origin", self.clone_url)
        if shallow:
            git(folder, "checkout", "--detach")
            git(folder, "branch", "-D", self.default_branch)
        return folder

    def env(self, event, token=None, run_id=1):
        """The variables of a CI job that `event` started."""
        path = self.site.folder / f"event-{secrets.token_hex(4)}.json"
        path.write_text(json.dumps(event))
        named = {"comment": "issue_comment", "workflow_run": "workflow_run", "after": "push"}
        named |= {"pull_request": "pull_request", "issue": "issues", "inputs": "workflow_dispatch"}
        name = next((name for key, name in named.items() if key in event), "schedule")
        if "review" in event:  # Gitea sends a review that only comments as the other event
            is_comment = event["review"].get("type") == "pull_request_review_comment"
            name = "pull_request_review_comment" if is_comment else "pull_request_review"
        elif "comment" in event and "issue" not in event:
            name = "pull_request_review_comment"
        values = {
            "ACTIONS": "true",
            "ACTOR": event["sender"]["login"],
            "API_URL": self.api_url,
            "EVENT_NAME": name,
            "EVENT_PATH": str(path),
            "REF": event["ref"] if "after" in event else f"refs/heads/{self.default_branch}",
            "REF_NAME": self.default_branch,
            "REPOSITORY": self.name,
            "RUN_ATTEMPT": "1",
            "RUN_ID": str(run_id),
            "RUN_NUMBER": str(run_id),
            "SERVER_URL": self.web_url,
            "SHA": self.head(),
            "TOKEN": token or self.write_token,
        }
        prefixes = ("GITHUB", "FORGEJO") if self.kind == "forgejo" else ("GITHUB",)
        return {"CI": "true"} | {f"{p}_{name}": value for p in prefixes for name, value in values.items()}

    def event(self, user, number=None, **fields):
        """An event's payload: `event("reporter", 1, action="opened")`, `event(repo.bot, inputs={...})`."""
        payload = {"repository": self.api("maintainer", "GET", ""), "sender": {"login": user}, **fields}
        if number is None:
            return payload
        issue = self.api("maintainer", "GET", f"/issues/{number}")
        if not issue.get("pull_request"):
            return {**payload, "issue": issue}
        return {
            **payload,
            "number": number,
            "pull_request": self.api("maintainer", "GET", f"/pulls/{number}"),
        }

    # What people do

    def api(self, user, method, path, body=None):
        return self.site.api(user, method, f"/repos/{self.name}{path}", body)

    def push(self, files, branch=None, user="maintainer", message="change"):
        """Commit and push the files, and return the commit.

        A content of None deletes the file. A new branch starts from the default branch.
        """
        branch, heads, remote = branch or self.default_branch, self.branches(), self._direct(user)
        parent = heads.get(branch) or heads.get(self.default_branch)
        if parent:
            self._scratch.ensure_commit(remote, parent)
        contents = {path: text.encode() if isinstance(text, str) else text for path, text in files.items()}
        change = tuple(
            File(path, None if data is None else "100644", data or b"") for path, data in contents.items()
        )
        tree = self._scratch.tree_with(parent or self._scratch.text("mktree"), change)
        person = {name: user if name.endswith("NAME") else f"{user}@example.invalid" for name in AUTHOR}
        commit = self._scratch.commit(tree, [parent] if parent else [], message, person)
        self._push(f"{commit}:refs/heads/{branch}", user)
        if self.kind == "forgejo" and not heads:  # Gitea notices the first push in the background.
            _until(lambda: not self.api("maintainer", "GET", "")["empty"])
        return commit

    def delete_branch(self, branch):
        self._push(f":refs/heads/{branch}")

    def add_workflow(self, name, text=DISPATCHABLE):
        """Push a workflow file, since neither forge dispatches a missing one. Gitea ignores .forgejo/."""
        return self.push({f"{'.github' if self.kind == 'github' else '.gitea'}/workflows/{name}": text})

    def fork(self, user="reporter"):
        """Fork the repository. On Gitea a fork outlives the test, so it gets a unique name."""
        fields = {"name": f"fork-{secrets.token_hex(4)}"} if self.kind == "forgejo" else {}
        return ForgeRepo(self.site, self.api(user, "POST", "/forks", fields)["full_name"])

    def open_ticket(self, title="It breaks", body="Steps.", user="reporter"):
        return self.api(user, "POST", "/issues", {"title": title, "body": body})["number"]

    def make_label(self, name):
        return self.api("maintainer", "POST", "/labels", {"name": name, "color": "ededed"})

    def label(self, number, name, user="maintainer"):
        """Add the label and return the event's payload. On Gitea only `maintainer` and `bot` may label."""
        label = self._label(name) or self.make_label(name)
        reference, action = (name, "labeled") if self.kind == "github" else (label["id"], "label_updated")
        self.api(user, "POST", f"/issues/{number}/labels", {"labels": [reference]})
        return self.event(user, number, action=action, label=label)

    def unlabel(self, number, name, user="maintainer"):
        reference = quote(name, safe="") if self.kind == "github" else self._label(name)["id"]
        self.api(user, "DELETE", f"/issues/{number}/labels/{reference}")

    def edit(self, number, user="reporter", **fields):
        self.api(user, "PATCH", f"/issues/{number}", fields)

    def close(self, number):
        self.edit(number, "maintainer", state="closed")

    def comment(self, number, body, user="reporter"):
        return self.api(user, "POST", f"/issues/{number}/comments", {"body": body})["id"]

    def edit_comment(self, comment_id, body, user="reporter"):
        self.api(user, "PATCH", f"/issues/comments/{comment_id}", {"body": body})

    def open_pull(self, branch, title="A change", body="", user="maintainer"):
        """Open a pull request and return its number. For a fork, `branch` is `OWNER:BRANCH`."""
        fields = {"head": branch, "base": self.default_branch, "title": title, "body": body}
        return self.api(user, "POST", "/pulls", fields)["number"]

    def review(self, number, body, comments=(), user="maintainer", submit=True):
        """Post a review. Each comment is a tuple of path, line and body."""
        key = "line" if self.kind == "github" else "new_position"
        fields = {
            "body": body,
            "comments": [{"path": path, key: line, "body": text} for path, line, text in comments],
        }
        self.api(user, "POST", f"/pulls/{number}/reviews", fields | ({"event": "COMMENT"} if submit else {}))

    def merge(self, number, how="merge"):
        """Merge the pull request. `how` is merge, squash or rebase, or another of Gitea's methods."""
        method, fields = ("PUT", {"merge_method": how}) if self.kind == "github" else ("POST", {"Do": how})
        # Gitea answers 405 until it has checked for conflicts.
        _until(lambda: self.api("maintainer", method, f"/pulls/{number}/merge", fields) or True)

    # Reading the repository's state

    def branches(self):
        """Return each branch's commit, by branch name."""
        remote = self._direct()
        rows = (
            row.split()
            for row in self._scratch.text("ls-remote", "--heads", remote.url, env=remote.env).splitlines()
        )
        return {ref.removeprefix("refs/heads/"): commit for commit, ref in rows}

    def head(self, branch=None):
        return self.branches()[branch or self.default_branch]

    def read(self, path, branch=None):
        """Return a file's bytes, or None if it does not exist."""
        commit = self.head(branch)
        self._scratch.ensure_commit(self._direct(), commit)
        return self._scratch.blobs([f"{commit}:{path}"])[0]

    def ticket(self, number):
        return payloads.ticket_from(self.api("maintainer", "GET", f"/issues/{number}"))

    def tickets(self):
        """Return the open and closed issues, oldest first, without pull requests."""
        tickets = map(payloads.ticket_from, self._all("/issues"))
        return sorted((ticket for ticket in tickets if not ticket.is_pull), key=lambda ticket: ticket.number)

    def pulls(self):
        return sorted(map(payloads.pull_from, self._all("/pulls")), key=lambda pull: pull.number)

    def is_draft(self, number):
        return self.api("maintainer", "GET", f"/pulls/{number}")["draft"]

    def comments(self, number):
        path = f"/issues/{number}/comments"
        found = self._all(path, "") if self.kind == "github" else self.api("maintainer", "GET", path)
        return [payloads.comment_from(comment) for comment in payloads.oldest_first(found)]

    def reviews(self, number):
        """Return the reviews as the forge's JSON. `forge().review_comments` lists their line comments."""
        return sorted(self._all(f"/pulls/{number}/reviews", ""), key=lambda review: review["id"])

    def labels(self):
        return sorted(label["name"] for label in self._all("/labels", ""))

    def dispatches(self):
        """Return (workflow, branch, inputs) for each dispatch that the forge accepted."""
        return [
            (call.path.split("/")[-2], call.json["ref"], call.json["inputs"])
            for call in self.calls
            if f"/{self.name}/" in call.path
            and call.path.endswith("/dispatches")
            and call.status in (201, 204)
        ]

    def _label(self, name):
        return next((label for label in self._all("/labels", "") if label["name"] == name), None)

    def _all(self, path, query="state=all&"):
        pages = (self.api("maintainer", "GET", f"{path}?{query}page={page}") for page in count(1))
        return [item for page in takewhile(bool, pages) for item in page]

    def _direct(self, user="maintainer"):
        return self.site.remote(self.name, user)

    def _push(self, refspec, user="maintainer"):
        remote = self._direct(user)
        self._scratch.run("push", remote.url, refspec, env=remote.env)
        self.site.pushed_to(self.name)


def _until(ready):
    deadline = time.monotonic() + 60
    while time.monotonic() < deadline:
        with contextlib.suppress(AssertionError):
            if ready():
                return
        time.sleep(0.1)
    assert ready()
