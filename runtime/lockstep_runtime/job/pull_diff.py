"""A pull request's diff: the forge's, or git's where the forge finds it too large."""

from lockstep_runtime.forge import ForgeError, Pull
from lockstep_runtime.git import GitError
from lockstep_runtime.job import Job

TOO_LARGE = (406, 422)
_DEPTHS = (100, 2_000, 2**31 - 1)


def diff_of(job: Job, pull: Pull) -> str:
    try:
        return job.forge.pull_diff(pull.number)
    except ForgeError as error:
        if error.status not in TOO_LARGE:
            raise
    git, remote = job.git, job.remote or job.watched
    base = git.tip(remote, f"refs/heads/{pull.base_branch}") or job.event.head
    for depth in _DEPTHS:
        git.deepen(remote, base, depth)
        git.deepen(remote, pull.head, depth)
        if fork := git.run("merge-base", base, pull.head, fine=(0, 1)).decode().strip():
            return git.run("diff-tree", "-p", "-M", fork, pull.head).decode(errors="replace")
    raise GitError(f"#{pull.number} shares no history with {pull.base_branch}")
