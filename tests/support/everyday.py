"""A repository with a compiled spec, the events that people cause in it, and the runs that follow.

Each job is started as its workflow says: with that file's variables, and a token of that job's permissions.
With `under_act`, act runs the file itself.
"""

import contextlib
import io
import tempfile
import textwrap
from dataclasses import dataclass
from itertools import count
from pathlib import Path

import pytest

from lockstep.local import gallery
from lockstep.scripted import ScriptedModel
from lockstep_runtime.__main__ import main
from lockstep_runtime.forge.registry import FORGES
from lockstep_runtime.record import Record
from support import act, gitea_runner, shop
from support.fake_github.activity import run_of
from support.workflows import parsed

CI = "name: CI\non: [push]\njobs:\n  test:\n    runs-on: docker\n    steps: [{run: make test}]\n"
FAILING_TEST = {
    "tests/test_sum.py": "from bill import split\n\n\ndef test_sum():\n    assert sum(split(10, 3)) == 10\n"
}
FIX_EDIT = {
    "tool": "edit_file",
    "input": {
        "path": "bill.py",
        "old": "[cents // people] * people",
        "new": "[cents // people + (n < cents % people) for n in range(people)]",
    },
}
_RUNS = count(9001)


def example(name):
    return f"{name}:\n{textwrap.indent((gallery.FOLDER / f'{name}.yml').read_text(), '  ')}"


@dataclass
class RunResult:
    """The record of a run, and the requests that the scripted model received."""

    record: Record | None
    requests: list

    @property
    def ending(self):
        return self.record.status, self.record.reason

    @property
    def first_prompt(self):
        """The text of the first request to the model."""
        return "\n".join(block.get("text", "") for block in self.requests[0]["messages"][0]["content"])


class Team:
    """A repository with one compiled entry. Its methods make events, and `run` runs the workflow for one."""

    def __init__(self, repo, entry, files=None, top=""):
        """Install the entry in the repository.

        A name without a colon selects one that is installed already.
        """
        self.repo, self.name, self.is_github = repo, entry.partition(":")[0], repo.kind == "github"
        if ":" in entry:
            spec = f"{shop.TOP}{top}\nstrategies:\n{textwrap.indent(entry, '  ')}"
            act.install(repo, shop.FILES | (files or {}), spec)
        folder = FORGES["github" if self.is_github else "gitea"].workflow.folder
        self.workflow = parsed(repo.read(f"{folder}/lockstep-{self.name}.yml").decode())
        self.under_act = False
        self._runner = None
        self._dispatches_taken = 0

    @property
    def github_state(self):
        """The fake GitHub's data for this repository."""
        return self.repo.site.hub.repo_named(self.repo.name)

    def pull(self, files, branch="feature", user="maintainer"):
        self.repo.push(files, branch, user)
        return self.repo.open_pull(branch, user=user)

    def command_event(self, number, text, user="maintainer"):
        repo = self.repo
        comment = repo.api(user, "GET", f"/issues/comments/{repo.comment(number, text, user)}")
        issue = repo.api("maintainer", "GET", f"/issues/{number}")
        return repo.event(user, action="created", issue=issue, comment=comment)

    def review_events(self, number, body, comments=(), user="maintainer"):
        """Submit a review, and return GitHub's events for its body and for each of its comments."""
        repo = self.repo
        repo.review(number, body, comments, user)
        review = repo.reviews(number)[-1]
        listed = repo.api(user, "GET", f"/pulls/{number}/comments")
        own = [each for each in listed if each["pull_request_review_id"] == review["id"]]
        return [
            repo.event(user, number, action="submitted", review=review),
            *(repo.event(user, number, action="created", comment=each) for each in own),
        ]

    def reactions(self, event):
        path = f"/issues/comments/{event['comment']['id']}/reactions"
        return [each["content"] for each in self.repo.api("maintainer", "GET", path) or ()]

    def pushed(self, files, message="change"):
        before, after = self.repo.head(), self.repo.push(files, message=message)
        return self.repo.event("maintainer", ref="refs/heads/trunk", before=before, after=after)

    def tagged(self, name):
        commit = self.repo.push({"VERSION": name})
        self.repo._push(f"{commit}:refs/tags/{name}")
        return self.repo.event("maintainer", ref=f"refs/tags/{name}", before="0" * 40, after=commit)

    def scheduled(self):
        return self.repo.event("maintainer", schedule="17 3 * * 1")

    def failed(self, branch, log="FAILED test_sum", actor="maintainer", source=None):
        """Fail CI on the branch, and return the event.

        On Gitea, the repository must contain the `CI` workflow, because a runner fails the real run.
        """
        commit = (source or self.repo).head(branch)
        if self.is_github:
            hub = self.repo.site.hub
            number, origin = next(hub.ids), hub.repo_named((source or self.repo).name)
            self.github_state.runs[number] = {
                "commit": commit,
                "branch": branch,
                "log": log,
                "actor": actor,
                "source": origin,
            }
            run = run_of(hub, self.github_state, number)
            return self.repo.event(actor, action="completed", workflow={"name": "CI"}, workflow_run=run)
        runner = self._runner = self._runner or gitea_runner.Runner(self.repo, "docker")
        while (job := runner.take_job())["event_name"] != "workflow_run":
            if (job["event_name"], job["sha"]) == ("push", commit):
                runner.fail_job(log)
        return job["event"]

    def run(self, event, turns=(), meanwhile=lambda: None, **secrets):
        number = str(next(_RUNS))
        if self.under_act:
            result = act.run_workflow(self.repo, self.name, event, turns, run_id=number)
            requests, self.log = result.requests, result.log
        else:
            folder = Path(tempfile.mkdtemp(dir=self.repo.site.folder))
            jobs = [job for job in ("start", "work", "write") if job in self.workflow["jobs"]]
            checkouts = {job: self.repo.clone(folder / job, shallow=True) for job in jobs}
            with ScriptedModel(turns) as model:
                key = {"ANTHROPIC_API_KEY": act.KEY, "ANTHROPIC_BASE_URL": model.url, **secrets}
                for job in jobs:
                    if job == "write":
                        meanwhile()
                    self._job(job, checkouts[job], event, number, key if job == "work" else {})
            requests = model.requests
        return RunResult(
            next((each for each in act.records(self.repo) if each.run == number), None), requests
        )

    def dispatch(self, job, event):
        """Run a job that only starts other runs, such as `sweep`. Under act, the workflow picks the job."""
        number = str(next(_RUNS))
        if self.under_act:
            result = act.run_workflow(self.repo, self.name, event, run_id=number)
            ran = {name: ending for name, ending in result.results.items() if ending != "skipped"}
            assert ran == {job: "success"}, result.log
        else:
            checkout = self.repo.clone(Path(tempfile.mkdtemp(dir=self.repo.site.folder)) / job, shallow=True)
            self._job(job, checkout, event, number, {})

    def dispatched(self):
        """Yield the event of each dispatch that was not yielded yet, including any that come meanwhile."""
        while waiting := self.repo.dispatches()[self._dispatches_taken :]:
            self._dispatches_taken += 1
            workflow, branch, inputs = waiting[0]
            assert (workflow, branch) == (f"lockstep-{self.name}.yml", self.repo.default_branch)
            assert inputs.keys() <= self.workflow["on"]["workflow_dispatch"]["inputs"].keys()
            yield self.repo.event(self.repo.bot, inputs=inputs)

    def _job(self, job, checkout, event, number, secrets):
        token = self.repo.job_token(self.workflow["jobs"][job]["permissions"])
        env = self.repo.env(event, token, number) | {
            "LOCKSTEP_TOKEN": token,
            "GITHUB_WORKSPACE": str(checkout),
        }
        assert env["GITHUB_EVENT_NAME"] in self.workflow["on"]
        env |= {name: value for name, value in self.workflow["env"].items() if "PLAN" in name} | secrets
        with pytest.MonkeyPatch.context() as patch, contextlib.redirect_stdout(io.StringIO()):
            for name, value in env.items():
                patch.setenv(name, value)
            main([job, str(checkout.parent / "handoff")])

    def bot_comments(self, number):
        return [each.body for each in self.repo.comments(number) if each.author == self.repo.bot]
