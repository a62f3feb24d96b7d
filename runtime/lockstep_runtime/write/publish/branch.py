"""Creates a proposal's commit and branch with git plumbing. The change is never checked out."""

from lockstep_runtime.errors import Refused
from lockstep_runtime.git.repository import AUTHOR, GitError, PushDeclined
from lockstep_runtime.job.context import Job
from lockstep_runtime.record import Record

WORKFLOWS = ".github/workflows/"


def commit_to_branch(
    job: Job,
    record: Record,
    branch: str,
    tree: str,
    message: str,
    old: str | None,
    *,
    merged_with: str | None = None,
    target: str | None = None,
) -> str:
    """Commit `tree` to `branch` without forcing, and return the commit.

    The branch must be at `old`, or must not exist if `old` is None. `merged_with` is the commit's second
    parent, if it has one. `target` is the branch that a backport is for.
    """
    git = job.git
    ref = f"refs/heads/{branch}"
    own_parents = [record.head, merged_with] if merged_with else [record.head]
    if (tip := git.tip(job.remote, ref)) != old:
        # A re-run of the write job may find its own commit, which was signed at a different time.
        for commit, commit_tree, parents in git.recent(job.remote, ref, tip) if tip else ():
            if (commit_tree, parents) == (tree, own_parents):
                return commit
        raise Refused(
            f"the branch {branch} changed while the run was working, so the proof no longer applies to it"
            if old
            else f"the branch {branch} exists already, and holds other work",
            code="branch-moved",
        )
    new = _commit(job, record, tree, own_parents, message)
    try:
        try:
            _move(job, ref, new)
        except PushDeclined as error:
            if merged_with or "create or update workflow" not in str(error):
                raise
            _move(job, ref, _with_todays_workflows(job, record, target or job.target, new, message))
    except PushDeclined as error:
        raise Refused(f"the forge declined the branch {branch} ({error})", code="push-declined") from error
    return new


def _commit(job: Job, record: Record, tree: str, parents: list[str], message: str) -> str:
    moment = f"@{int(record.started.timestamp())} +0000"
    dated = {**AUTHOR, "GIT_AUTHOR_DATE": moment, "GIT_COMMITTER_DATE": moment}
    commit = job.git.commit(tree, parents, message, dated)
    return (job.signer and job.signer(job.git, commit)) or commit


def _move(job: Job, ref: str, new: str) -> None:
    """Point `ref` at the commit `new`, on the remote or, without a remote, in the local repository."""
    if job.remote is None:
        job.git.run("update-ref", ref, new, "")
        return
    try:
        job.git.push(job.remote, f"{new}:{ref}")
    except GitError:
        if job.git.remote_ref(job.remote, ref) != new:  # if equal, the push worked and its reply was lost
            raise


def _with_todays_workflows(job: Job, record: Record, target: str, proven: str, message: str) -> str:
    """Return a commit on top of `proven` that has the target branch's current workflow files.

    GitHub treats a new branch whose workflow files are out of date as a branch that changes them.
    """
    git = job.git
    tip = git.tip(job.remote, f"refs/heads/{target}") or record.head
    git.ensure_commit(job.remote, tip)
    ours = git.change_between(record.head, proven)
    theirs = git.change_between(record.head, tip)
    trailers = message.rpartition("\n\n")[2]
    merged = git.tree_with(tip, ours)
    if {file.path for file in ours}.isdisjoint(file.path for file in theirs) and (
        git.change_between(tip, merged) == ours
    ):
        merge_message = f"Merge {target}, whose workflows changed during the run\n\n{trailers}"
        return _commit(job, record, merged, [proven, tip], merge_message)
    # Both sides change the same file, so the merge is left to a person.
    tree = git.tree_with(proven, tuple(file for file in theirs if file.path.startswith(WORKFLOWS)))
    return _commit(job, record, tree, [proven], f"Take the workflows of {target}\n\n{trailers}")
