"""The kill switch: variables that stop new runs, and a ref that also stops those in flight."""

import contextlib
import time
from collections.abc import Mapping

from lockstep_runtime.errors import LockstepError
from lockstep_runtime.git import AUTHOR, Git, GitError, Remote

# Neither a branch nor a tag, so pushing it starts no workflow and no clone copies it.
REF = "refs/lockstep/halt"
VARIABLES = ("LOCKSTEP_DISABLE", "IN_LOCKSTEP_DISABLE")
MAX_REASON = 300
RETRY_SECONDS = 0.5

_OFF = ("", "0", "false", "no", "off")


class HaltError(LockstepError):
    """The switch could not be read or moved."""


def disabled(env: Mapping[str, str]) -> str | None:
    """Why no run may start, if a variable says so. A value that we do not know counts as on."""
    on = (name for name in VARIABLES if env.get(name, "").strip().lower() not in _OFF)
    return next((f"lockstep is disabled by the variable {name}" for name in on), None)


def halted(git: Git, remote: Remote | None) -> str | None:
    """Why runs must stop, if this clone or the remote is halted. Raises when it cannot tell."""
    for place in (None, remote) if remote else (None,):
        if commit := _switch(git, place):
            sentence = "the repository is halted" if place else "this clone is halted"
            reason = _reason(git, place, commit)
            return f"{sentence} ({reason})" if reason else f"{sentence} (by `lockstep halt`)"
    return None


def held(git: Git, remote: Remote | None) -> tuple[str, str] | None:
    """Which command halted the remote, or with none `git` itself, and why."""
    if (commit := _switch(git, remote)) is None:
        return None
    reason = _reason(git, remote, commit)
    return git.text("log", "-1", "--no-mailmap", "--no-show-signature", "--format=%an", commit), reason


def set_halt(git: Git, remote: Remote | None, reason: str = "", by: str = "lockstep") -> None:
    """Halt the remote, or with none `git` itself. For a remote, any repository will do as `git`."""
    # No parent and no files: the push carries nothing but the reason.
    commit = git.commit(git.text("mktree"), [], _one_line(reason), AUTHOR | {"GIT_AUTHOR_NAME": by})
    if remote is None:
        git.run("update-ref", REF, commit)
    else:
        _move(git, remote, commit)


def clear_halt(git: Git, remote: Remote | None) -> bool:
    """Lift the halt on the remote, or with none on `git` itself. False if there was none."""
    if _switch(git, remote) is None:
        return False
    if remote is None:
        git.run("update-ref", "-d", REF)
    else:
        _move(git, remote, None)
    return True


def _switch(git: Git, remote: Remote | None) -> str | None:
    if remote is None:
        return git.resolve(REF)
    try:
        return git.remote_ref(remote, REF)
    except GitError:
        time.sleep(RETRY_SECONDS)  # one dropped connection should not end a paid run
    try:
        return git.remote_ref(remote, REF)
    except GitError as error:
        raise HaltError(f"cannot tell whether the repository is halted: {error}") from error


def _move(git: Git, remote: Remote, commit: str | None) -> None:
    """What counts is what a job would now see, whatever the push replied."""
    cause = "the push was accepted, but not where this remote is fetched from"
    try:
        git.push(remote, f"+{commit or ''}:{REF}")
    except GitError as error:
        cause = str(error)
    with contextlib.suppress(HaltError):
        if bool(_switch(git, remote)) == bool(commit):
            return
    raise HaltError(cause)


def _reason(git: Git, remote: Remote | None, commit: str) -> str:
    """The halt holds even if its reason cannot be fetched."""
    try:
        if remote and not git.resolve(f"{commit}^{{commit}}"):
            git.fetch(remote, REF)
        return _one_line(git.run("cat-file", "commit", commit).partition(b"\n\n")[2].decode(errors="replace"))
    except GitError:
        return ""


def _one_line(text: str) -> str:
    printable = "".join(character if character.isprintable() else " " for character in text)
    return " ".join(printable.split())[:MAX_REASON]
