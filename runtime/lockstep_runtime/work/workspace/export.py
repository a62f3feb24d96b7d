"""A commit's files in a new folder, with a git directory of their own outside it."""

import json
import os
from pathlib import Path

from lockstep_runtime.git import Git

AS_STORED = {"GIT_NO_REPLACE_OBJECTS": "1"}


def export(source: Git, commit: str, git_dir: Path, root: Path) -> Git:
    """Copy `commit`, without its history, its remotes or any setting. `source` is only read."""
    git = empty_git(git_dir, commit)
    (git_dir / "shallow").write_text(f"{commit}\n")
    copy_objects(source, commit, git)
    (git_dir / "HEAD").write_text(f"{commit}\n")
    git.run("config", "core.bare", "false")
    root.mkdir(parents=True, exist_ok=True)
    git.run("read-tree", "--reset", "-u", commit, env={"GIT_WORK_TREE": str(root)})
    # For commands that call git. Our own calls name the git directory and never read this.
    (root / ".git").write_text(f"gitdir: {git_dir}\n")
    return git


def empty_git(git_dir: Path, like: str) -> Git:
    """For objects with ids `like` this one. No setting of the machine or the user reaches it."""
    git_dir.mkdir(parents=True)
    isolated = {
        "GIT_DIR": str(git_dir),
        "GIT_CONFIG_GLOBAL": os.devnull,
        "GIT_CONFIG_NOSYSTEM": "1",
        "GIT_ATTR_NOSYSTEM": "1",
        "GIT_CONFIG_COUNT": "0",
        "GIT_CONFIG_PARAMETERS": "",
        "GIT_ALTERNATE_OBJECT_DIRECTORIES": "",
        "XDG_CONFIG_HOME": os.devnull,  # where the user's own attributes are
    }
    git = Git(git_dir, isolated)
    git.run(
        "init", "-q", "--bare", "--template=", f"--object-format={'sha1' if len(like) == 40 else 'sha256'}"
    )
    return git


def copy_objects(source: Git, name: str, target: Git) -> None:
    """Copy a commit or a tree, and all that it holds. Unlike a fetch, this needs no setting of the source."""
    objects = source.run("rev-list", "--objects", "--no-object-names", "--no-walk", name, env=AS_STORED)
    copy_listed(source, objects, target)


def copy_listed(source: Git, objects: bytes, target: Git) -> None:
    store = source.text("rev-parse", "--path-format=absolute", "--git-path", "objects")
    borrowing = {"GIT_ALTERNATE_OBJECT_DIRECTORIES": json.dumps(store, ensure_ascii=False)}
    pack = f"{target.env['GIT_DIR']}/objects/pack/pack"
    target.run("pack-objects", "-q", "--window=0", pack, stdin=objects, env=borrowing)
