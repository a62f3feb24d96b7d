"""A partial clone of a default branch, which has no history and fetches files only when they are needed."""

import functools
import hashlib
import os
import posixpath
import re
import time
from collections.abc import Iterable, Sequence
from pathlib import Path

from lockstep.diagnostics import Fault
from lockstep.files import MAX_FILE_MB, symlink_fault, within
from lockstep.local.generated import Edit
from lockstep.workflow import archive
from lockstep_runtime.git.repository import AUTHOR, LINK, PUSH_ONE_REF, SUBMODULE, Git, GitError, Remote
from lockstep_runtime.job.sync import SYNC_BRANCH
from lockstep_runtime.languages import STARTERS
from lockstep_runtime.ledger import halt

BRANCH = SYNC_BRANCH
BASE = "refs/base"  # The default branch, in the clone.
HISTORY_COMMITS = 1000
SIGNATURE = f"{AUTHOR['GIT_COMMITTER_NAME']} <{AUTHOR['GIT_COMMITTER_EMAIL']}>"
_READ_BY_INIT = {name for each in STARTERS for name in each.reads}

_ALWAYS_READ = re.compile(r"lockstep\.(yml|lock)|\.lockstep/.*|\.\w+/workflows/lockstep-[^/]+")
_FETCH = ("fetch", "--quiet", "--no-tags", "--no-recurse-submodules", "--no-auto-gc", "--filter=blob:none")
_ADVICE = {
    r"`workflows?` (scope|permission)": "the token needs the scope `workflow` (an App: `workflows: write`)",
    r"denied|error: 40[13]|Authentication failed|could not read Username": (
        "the token needs write access, and the scope `repo` (an App: `contents: write`; "
        "Forgejo: `write:repository`)"
    ),
}


class EmptyRepository(Exception):
    """The repository has no branch."""


@functools.cache
def _archive_id() -> str:
    """Return the git blob id of this lockstep's own archive."""
    content = archive.content()
    return hashlib.sha1(b"blob %d\0%s" % (len(content), content), usedforsecurity=False).hexdigest()


class Clone:
    """The `Files` of a default branch's latest commit, and access to the sync branch.

    No path can lead outside the commit.
    """

    root = None

    def __init__(self, folder: Path, remote: Remote, branch: str, object_format: str = "sha1") -> None:
        settings = {
            "remote.origin.url": remote.url,
            "remote.origin.promisor": "true",
            "remote.origin.partialCloneFilter": "blob:none",
            "http.followRedirects": "false",  # Git would send the token to the new address.
        }
        env = remote.env | {"GIT_CONFIG_COUNT": str(len(settings) + 1)}
        for number, (key, value) in enumerate(settings.items(), 1):
            env |= {f"GIT_CONFIG_KEY_{number}": key, f"GIT_CONFIG_VALUE_{number}": value}
        self.git = Git(folder, env)
        self.git.run("init", "--quiet", "--template=", f"--object-format={object_format}")
        self._branches = (f"refs/heads/{branch}", f"refs/heads/{BRANCH}")
        # Optional refs are given as patterns, because a missing exact ref fails the whole fetch.
        wanted = (
            f"refs/heads/{branch}:{BASE}",
            f"refs/heads/{BRANCH}*:refs/proposed*",
            f"{halt.REF}*:{halt.REF}*",
        )
        try:
            self.git.run(*_FETCH, "--depth=1", "origin", *wanted)
        except GitError:
            if not self.git.run("ls-remote", "--heads", "origin"):
                raise EmptyRepository from None
            self.git.run(*_FETCH, "--depth=1", "origin", *wanted)
        self._entries = {p: file for p, file in self.git.files(BASE).items() if file.mode != SUBMODULE}
        # The archive is the largest file and nearly always equals our own, so this saves fetching it.
        self._blobs = {_archive_id(): archive.content()}
        self.prefetch(filter(_ALWAYS_READ.fullmatch, self._entries))

    def prefetch(self, paths: Iterable[str]) -> None:
        """Fetch these files in one request. Git would otherwise make a round trip for each file."""
        ids = sorted({self._entries[path].id for path in paths} - self._blobs.keys())
        if not ids:
            return
        asked = "\n".join(ids).encode() + b"\n"
        self.git.run("-c", "fetch.negotiationAlgorithm=noop", *_FETCH, "--stdin", "origin", stdin=asked)
        sizes = self.git.run("cat-file", "--batch-check=%(objectsize)", stdin=asked).split()
        if sum(map(int, sizes)) > MAX_FILE_MB << 20:
            raise Fault(
                f"lockstep's files here are larger than {MAX_FILE_MB} MB",
                "remove what is not its own",
                code="file-too-large",
            )
        self._blobs |= {id: blob or b"" for id, blob in zip(ids, self.git.blobs(ids), strict=True)}

    def read(self, path: str) -> bytes | None:
        if path not in self._entries:
            return None
        if self._entries[path].mode == LINK:
            raise symlink_fault(path)
        self.prefetch([path])
        return self._blobs[self._entries[path].id]

    def under(self, folder: str) -> list[str]:
        return within(self._entries, folder)

    @functools.cached_property
    def proposed(self) -> tuple[str, str, str] | None:
        """The id, committer and message of the sync branch's tip, or None if there is no such branch."""
        shape = "--format=%(objectname)%00%(committername) %(committeremail)%00%(contents)"
        found = self.git.text("for-each-ref", shape, "refs/proposed").split("\0", 2)
        return (found[0], found[1], found[2]) if len(found) == 3 else None

    def fetch_history(self) -> None:
        """Fetch the recent commits of the default branch and the sync branch, without moving either."""
        self.git.run(*_FETCH, f"--depth={HISTORY_COMMITS}", "--refmap=", "origin", *self._branches)

    def propose(self, edits: Sequence[Edit], message: str) -> None:
        """Force-push the sync branch as a single commit with `edits`, on top of the default branch.

        This uses fast-import because, unlike an index, it does not need the other files to be fetched.
        """
        stream = [f"commit refs/new\ncommitter {SIGNATURE} {time.time():.0f} +0000\n".encode()]
        stream += [_data(message.encode()), f"from {BASE}^0\n".encode()]
        for edit in edits:
            path = b'"%s"' % b"".join(b"\\%03o" % byte for byte in os.fsencode(edit.path))
            if edit.new is None:
                stream.append(b"D %s\n" % path)
            else:
                stream.append(b"M 644 inline %s\n%s" % (path, _data(edit.new)))
        self.git.run("fast-import", "--quiet", stdin=b"".join(stream))
        self._push("refs/new")

    def withdraw(self) -> None:
        """Delete the sync branch on the forge."""
        self._push("")

    def _push(self, source: str) -> None:
        # The lease fails the push if a person has pushed since we looked.
        lease = f"--force-with-lease=refs/heads/{BRANCH}:{self.proposed[0] if self.proposed else ''}"
        try:
            self.git.run(
                *PUSH_ONE_REF, "--quiet", "--no-thin", lease, "origin", f"{source}:refs/heads/{BRANCH}"
            )
        except GitError as error:
            advice = next((text for mark, text in _ADVICE.items() if re.search(mark, str(error))), None)
            raise GitError(f"{advice}: {error}" if advice else str(error), code=error.code) from error


def _data(content: bytes) -> bytes:
    """Return `content` as a `data` command for git fast-import."""
    return b"data %d\n%s\n" % (len(content), content)


def check_out_for_init(clone: Clone) -> Git:
    """Fill the clone's index, write the few files that `init` reads, and return the clone's `Git`.

    Git refuses to put a path in the index that leads out of the folder.
    """
    clone.git.run("read-tree", BASE)
    paths = [p for p in clone.under(".") if p.count("/") < 4 and posixpath.basename(p) in _READ_BY_INIT]
    clone.prefetch(paths)
    for path in paths:
        (clone.git.path / path).parent.mkdir(parents=True, exist_ok=True)
        (clone.git.path / path).write_bytes(clone.read(path) or b"")
    return clone.git
