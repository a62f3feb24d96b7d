"""The `backport` output: proposes a merged pull request's change for the branch that the command names."""

from __future__ import annotations

from contextlib import suppress
from typing import TYPE_CHECKING

from msgspec.structs import replace

from lockstep_runtime.errors import Refused
from lockstep_runtime.forge.interface import Pull
from lockstep_runtime.handoff import HandOff
from lockstep_runtime.job.context import Job
from lockstep_runtime.outputs.interfaces import Publishing, Subject
from lockstep_runtime.outputs.merging import Branches, MergingOutput
from lockstep_runtime.plan import Plan

if TYPE_CHECKING:
    from lockstep_runtime.git.merge import Merge

LONGEST_BRANCH = 200
SEARCHED_COMMITS = 1_000


def picked_from(commit: str) -> str:
    """Return the line by which a commit names its origin, as `git cherry-pick -x` writes it."""
    return f"(cherry picked from commit {commit})"


class Backport(MergingOutput):
    name = "backport"
    publish_order = 10
    opens_pull_requests = True
    takes_merged_pulls = True

    def permissions(self, plan: Plan, writes_to_ticket: bool) -> dict[str, str]:
        return {"contents": "push the backport and the record", "pull-requests": "open the backport"}

    def branches(self, job: Job, pull: Pull) -> Branches:
        with suppress(Refused):
            return Branches(work_on=_requested_branch(job))
        return Branches()

    def check_run(self, job: Job, subject: Subject) -> None:
        """Refuse to pay for a second pull request while the first is open."""
        # Every compile loads this module, and importing the forge's queries at the top would slow it down.
        from lockstep_runtime.job.proposals import open_proposals

        if not (subject.pull and subject.pull.merged and job.remote):
            return
        branch = _requested_branch(job)
        prefix = job.plan.branch_for("", subject.number)
        own = job.plan.branch_for(job.run, subject.number)  # a write job that is run again may find this
        for pull in open_proposals(job):
            if pull.base_branch == branch and pull.branch.startswith(prefix) and pull.branch != own:
                raise Refused(
                    f"#{pull.number} already proposes this backport to `{branch}`; close it to try again",
                    code="backport-already-open",
                )

    def merge(self, job: Job, pull: Pull, base: str, merged_with: str | None) -> Merge:
        from lockstep_runtime.git.merge import cherry_pick
        from lockstep_runtime.job.merged_pull import commit_before

        if not (pull.merged and pull.merge_commit):
            state = "is not merged yet" if pull.is_open else "was closed without being merged"
            raise Refused(
                f"#{pull.number} {state}, and only a merged pull request can be backported",
                code="pull-not-merged",
            )
        branch = _requested_branch(job)
        if job.tip_of(branch) is None:
            raise Refused(f"this repository has no branch `{branch}`", code="backport-branch-missing")
        git = job.git
        commits = job.forge.pull_commits(pull.number)
        start = commit_before(git, job.source, pull.merge_commit, commits)
        git.ensure_commit(job.source, base)
        merge = cherry_pick(git, base, start, pull.merge_commit)
        changes_nothing = not merge.conflicts and merge.tree == git.resolve(f"{base}^{{tree}}")
        if changes_nothing or (merge.conflicts and _was_applied_before(job, base, pull.merge_commit)):
            raise Refused(
                f"`{branch}` already has the change of #{pull.number}, so there is nothing to backport",
                code="backport-not-needed",
            )
        # An outsider can edit the title after the merge, but not the commits.
        is_insiders = pull.by_bot or job.forge.can_write(pull.author)
        title = pull.title if is_insiders or not commits else commits[0].message.partition("\n")[0]
        return replace(merge, title=f"[{branch}] {title}")

    def publish(self, publisher: Publishing, handoff: HandOff) -> None:
        if publisher.record.status != "succeeded" or not handoff.change:
            return
        with publisher.step("propose the change", essential=True):
            # The start job keeps two runs apart only until the earlier run's reservation expires.
            self.check_run(publisher.job, publisher.approval)
            publisher.deliver_change(handoff)


def _requested_branch(job: Job) -> str:
    """Return the branch that the first line of the command names, or raise `Refused`."""
    from lockstep_runtime.ledger import store as ledger

    command = job.plan.on.command or ""
    first_line = job.event.comment.body.strip().partition("\n")[0] if job.event.comment else ""
    words = first_line.split()[len(command.split()) :]
    if len(words) != 1:
        raise Refused(
            f"name one branch after the command, as in `{command} release-1.x`",
            code="backport-branch-invalid",
        )
    name = words[0].strip("`")
    # Git's own rules exclude globs and revisions such as `main~1`, so the name can only mean one branch.
    is_valid = (
        name.isprintable()
        and len(name) <= LONGEST_BRANCH
        and "`" not in name
        and not name.startswith("-")
        and job.git.run("check-ref-format", "--normalize", f"refs/heads/{name}", fine=(0, 1)).strip()
        == f"refs/heads/{name}".encode()
    )
    if not is_valid:
        raise Refused("the word after the command cannot be a branch's name", code="backport-branch-invalid")
    if name == ledger.BRANCH:
        raise Refused(f"`{name}` holds lockstep's records, and no code", code="backport-branch-invalid")
    return name


def _was_applied_before(job: Job, base: str, landed: str) -> bool:
    """Whether the branch's recent history holds the commit `landed`, or a commit that was picked from it.

    Later edits of the same lines make such a change conflict, although nothing is missing.
    """
    job.git.deepen(job.source, base, SEARCHED_COMMITS)
    history = job.git.run("rev-list", f"-{SEARCHED_COMMITS}", "--format=%B", base).decode(errors="replace")
    return not {f"commit {landed}", picked_from(landed)}.isdisjoint(history.splitlines())


OUTPUT = Backport()
