"""The git directory that `setup` and the model use. They may write it, so the runtime never reads it."""

import shutil
from pathlib import Path

from lockstep_runtime.git import AUTHOR, Git, Remote
from lockstep_runtime.work.workspace.export import AS_STORED, copy_listed, empty_git

COMMITS = 300


def fetch(source: Git, remote: Remote | None, commit: str) -> None:
    """A job's checkout has one commit. A person's clone with more is left as deep as it is."""
    if (
        remote
        and source.is_shallow()
        and int(source.text("rev-list", "--count", f"-{COMMITS}", commit)) < COMMITS
    ):
        source.deepen(Remote(remote.url, remote.token), commit, COMMITS)


def bring(source: Git, commit: str, store: Git) -> list[str]:
    """Copy what led to `commit`, and nothing later. Returns the commits whose parents stayed behind."""
    listed = source.text("rev-list", "--parents", f"-{COMMITS}", commit, env=AS_STORED)
    parents = {first: rest for first, *rest in map(str.split, listed.splitlines())}
    if len(parents) > 1:
        # A partial clone would fetch each file that it lacks by itself.
        flags = ("--objects", "--no-object-names", "--no-walk", "--missing=allow-any", "--stdin")
        copy_listed(
            source, source.run("rev-list", *flags, stdin="\n".join(parents).encode(), env=AS_STORED), store
        )
    return [each for each, above in parents.items() if not above or not parents.keys() >= set(above)]


def lend(store: Git, commit: str, edge: list[str], root: Path) -> None:
    """It borrows the objects of `store`, which the sandbox can only read."""
    folder = root / ".git"
    folder.unlink()
    own = empty_git(folder, commit)
    (folder / "objects/info/alternates").write_text(f"{store.path}/objects\n")
    (folder / "shallow").write_text("".join(f"{each}\n" for each in edge))
    (folder / "HEAD").write_text(f"{commit}\n")
    with (own.path / "config").open("a") as config:
        config.write("[core]\n\tbare = false\n[gc]\n\tauto = 0\n[maintenance]\n\tauto = false\n")
        config.write(
            f"[user]\n\tname = {AUTHOR['GIT_AUTHOR_NAME']}\n\temail = {AUTHOR['GIT_AUTHOR_EMAIL']}\n"
        )


def share_index(store: Git, root: Path) -> None:
    """Only before any untrusted code has run. The index knows which files Git LFS has filled in."""
    if (root / ".git").is_dir():
        shutil.copy2(store.path / "index", root / ".git/index")
