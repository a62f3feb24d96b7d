"""Commits that GitHub signs: those that an app makes through the API, naming no author of its own."""

import base64
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from lockstep_runtime.forge import ForgeError, RateLimited, Unanswered
from lockstep_runtime.forge.payloads import parse
from lockstep_runtime.forge.rest import RestForge
from lockstep_runtime.git import Git, Remote
from lockstep_runtime.handoff import Change

# Whom GitHub names as the author of what the automatic token makes.
AUTHOR = "github-actions[bot] <41898282+github-actions[bot]@users.noreply.github.com>"
INLINE_BYTES = 1 << 20


@dataclass(frozen=True)
class GitHubNotary:
    """It moves no ref. The twin is fetched and then pushed like any commit, under the same checks."""

    forge: RestForge
    remote: Remote

    def __call__(self, git: Git, commit: str) -> str | None:
        head, _, message = git.run("cat-file", "commit", commit).decode().partition("\n\n")
        fields = [line.split(" ", 1) for line in head.splitlines()]
        tree, *parents = (value for name, value in fields if name in ("tree", "parent"))
        start = git.text("rev-parse", f"{parents[-1]}^{{tree}}") if parents else git.text("mktree")
        try:
            entries = list(self._entries(git.change_between(start, tree)))
            made = self._make("trees", {"tree": entries} | ({"base_tree": start} if parents else {}))
            if made != tree:
                return None
            twin = self._make("commits", {"message": message, "tree": tree, "parents": parents})
        except ForgeError as error:
            if isinstance(error, Unanswered | RateLimited):
                raise
            return None
        git.fetch(self.remote, twin)
        is_same = git.text("rev-parse", f"{twin}^{{tree}}", f"{twin}^@").split() == [tree, *parents]
        return twin if is_same else None

    def _entries(self, change: Change) -> Iterator[dict[str, object]]:
        for file in change:
            entry: dict[str, object] = {"path": file.path, "mode": file.mode or "100644", "type": "blob"}
            yield entry | (self._content(file.content) if file.mode else {"sha": None})

    def _content(self, content: bytes) -> dict[str, object]:
        """Text goes inside the tree's call, so that calls do not grow with the files."""
        if 0 < len(content) <= INLINE_BYTES and b"\0" not in content:
            with suppress(UnicodeDecodeError):
                return {"content": content.decode()}
        return {
            "sha": self._make("blobs", {"content": base64.b64encode(content).decode(), "encoding": "base64"})
        }

    def _make(self, kind: str, fields: dict[str, Any]) -> str:
        reply = self.forge.api.send("POST", f"{self.forge.path}/git/{kind}", fields, repeatable=True)
        return str(parse(reply, dict[str, Any]).get("sha"))
