"""The proposal's commit and branch, made with plumbing. The change is never checked out."""

import re

from lockstep_runtime.errors import Refused
from lockstep_runtime.git import AUTHOR, Git, GitError, Remote
from lockstep_runtime.job import Job
from lockstep_runtime.record import Record
from lockstep_runtime.triggers.approval import Approval

# How many commits people may have added to our branch, for a re-run still to find its own.
LOOK_BACK = 100
# What git prints when the forge received the push and a rule turned it down.
_DECLINED = re.compile(r"\[remote rejected\].*(declined|protected|refusing|rule|permi|denied)|error: 403")


def name_for(job: Job, approval: Approval) -> str:
    if approval.revises and approval.pull and job.remote:
        return approval.pull.branch
    run = re.sub(r"[^A-Za-z0-9_-]", "-", job.run)
    return f"lockstep/{job.plan.strategy}/{f'{approval.number}-' if approval.number else ''}{run}"


def commit(job: Job, record: Record, tree: str, message: str) -> str:
    """The same commit every time, so that a write job that is run again knows its own."""
    moment = f"@{int(record.started.timestamp())} +0000"
    dated = {**AUTHOR, "GIT_AUTHOR_DATE": moment, "GIT_COMMITTER_DATE": moment}
    return job.git.commit(tree, [record.head], message, dated)


def put(job: Job, branch: str, new: str, old: str | None) -> None:
    """Move `branch` from `old` (None: it must not exist) to `new`. Never by force."""
    ref = f"refs/heads/{branch}"
    tip = job.git.tip(job.remote, ref)
    if tip == new or (tip not in (None, old) and _contains(job.git, job.remote, ref, str(tip), new)):
        return
    if tip != old:
        raise Refused(
            f"the branch {branch} changed while the run was working, so the proof is not about it any more"
            if old
            else f"the branch {branch} exists already, and holds other work"
        )
    if job.remote is None:
        job.git.run("update-ref", ref, new, "")
        return
    try:
        job.git.push(job.remote, f"{new}:{ref}")
    except GitError as error:
        if job.git.remote_ref(job.remote, ref) == new:
            return  # only the reply was lost
        if _DECLINED.search(str(error)):
            raise Refused(f"the forge declined the branch {branch} ({error})") from error
        raise


def _contains(git: Git, remote: Remote | None, ref: str, tip: str, ours: str) -> bool:
    if remote:
        git.fetch(remote, ref, *([f"--depth={LOOK_BACK}"] if git.is_shallow() else []))
    return ours in git.text("rev-list", f"--max-count={LOOK_BACK}", tip).split()
