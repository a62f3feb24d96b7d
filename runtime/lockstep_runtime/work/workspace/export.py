"""A commit's files in a new folder, with a git directory of their own outside it."""

import os
from pathlib import Path

from lockstep_runtime.git import Git

# With every conversion off, a blob and its file hold the same bytes.
_ATTRIBUTES = "* -text -eol -ident -filter -working-tree-encoding\n"


def export(source: Git, commit: str, git_dir: Path, root: Path) -> Git:
    """Copy `commit`, without its history, its remotes or any setting. `source` is only read."""
    git_dir.mkdir()
    root.mkdir()
    isolated = {
        "GIT_DIR": str(git_dir),
        "GIT_CONFIG_GLOBAL": os.devnull,
        "GIT_CONFIG_NOSYSTEM": "1",
        "GIT_CONFIG_COUNT": "0",
        "GIT_CONFIG_PARAMETERS": "",
        "GIT_ALTERNATE_OBJECT_DIRECTORIES": "",
    }
    git = Git(git_dir, isolated)
    object_format = source.text("rev-parse", "--show-object-format")
    git.run("init", "-q", "--bare", "--template=", f"--object-format={object_format}")
    (git_dir / "info").mkdir()
    (git_dir / "info/attributes").write_text(_ATTRIBUTES)
    (git_dir / "shallow").write_text(f"{commit}\n")

    copy_objects(source, commit, git)
    (git_dir / "HEAD").write_text(f"{commit}\n")

    git.run("config", "core.bare", "false")
    git.run("read-tree", "--reset", "-u", commit, env={"GIT_WORK_TREE": str(root)})
    # For `setup` and the model's `git diff`. Our own calls name the git directory and never read this.
    (root / ".git").write_text(f"gitdir: {git_dir}\n")
    return git


def copy_objects(source: Git, name: str, target: Git) -> None:
    """Copy a commit or a tree, and all that it holds. Unlike a fetch, this needs no setting of the source."""
    as_stored = {"GIT_NO_REPLACE_OBJECTS": "1"}
    objects = source.run("rev-list", "--objects", "--no-object-names", "--no-walk", name, env=as_stored)
    pack = source.run("pack-objects", "-q", "--stdout", "--window=0", stdin=objects, env=as_stored)
    target.run("index-pack", "--stdin", stdin=pack)
