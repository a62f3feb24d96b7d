"""Works out what a merged pull request put on its base branch, however it was merged."""

from collections import Counter
from collections.abc import Sequence

from lockstep_runtime.errors import Refused
from lockstep_runtime.forge.interface import PullCommit
from lockstep_runtime.git.repository import Git, Remote


def commit_before(git: Git, remote: Remote | None, landed: str, commits: Sequence[PullCommit]) -> str:
    """Return where the base branch was before the pull request, which has `commits`, became `landed`.

    No forge says which method merged a pull request, so the history has to show it.
    """
    git.deepen(remote, landed, len(commits) + 2)
    own = {commit.id for commit in commits}
    if landed in own:
        return _before_fast_forward(git, own)
    form = "--format=%H%x00%P%x00%ae%x00%at%x00%B%x01"
    listed = git.run("rev-list", "--first-parent", f"-{len(commits) + 2}", "--no-commit-header", form, landed)
    rows = [row.strip().split("\0") for row in listed.decode(errors="replace").split("\x01")[:-1]]
    parents = rows[0][1].split()
    if not parents:
        raise Refused(f"the commit {landed[:12]} has no parent to compare it with", code="no-common-history")
    if len(parents) > 1:
        return parents[0]
    # A rebase keeps each commit's author, date and subject, and a squash leaves no such copies. The last
    # commit is not compared, because a forge may reword it.
    uncopied = Counter(
        _identity(commit.author_email, int(commit.authored.timestamp()), commit.message) for commit in commits
    )
    for count, (commit, _, email, seconds, message) in enumerate(rows[1:], start=1):
        identity = _identity(email, int(seconds or 0), message)
        if count >= len(commits) or not uncopied[identity]:
            return commit
        uncopied[identity] -= 1
    return rows[-1][0]


def _identity(email: str, seconds: int, message: str) -> tuple[str, int, str]:
    return email.casefold(), seconds, message.strip().partition("\n")[0].strip()


def _before_fast_forward(git: Git, own: set[str]) -> str:
    """Return the newest commit that the pull request builds on. It may have merged its base on the way."""
    parents = git.text("rev-list", "--no-walk", "--no-commit-header", "--format=%P", *sorted(own)).split()
    outside = sorted(set(parents) - own)
    if not outside:
        raise Refused("the pull request shares no history with its base", code="no-common-history")
    return git.text("rev-list", "--topo-order", "-1", *outside)
