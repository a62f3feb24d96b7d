"""A stand-in for the forge in local runs, which saves each post as a Markdown file."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from lockstep_runtime.forge.interface import Comment, Forge, ForgeError, LabelEvent, Pull, PullCommit, Ticket
from lockstep_runtime.formats import digest
from lockstep_runtime.handoff import NewTicket, ReviewComment


@dataclass
class LocalForge:
    """A forge that saves every write in `folder`.

    Reads go to `reads`, the real forge if there is one. Nothing is ever written to the real forge.
    """

    folder: Path
    reads: Forge | None = None
    max_body: int = 65_000
    files: list[Path] = field(default_factory=list)
    pulls: list[Pull] = field(default_factory=list)
    filed: list[Ticket] = field(default_factory=list)
    commented: list[tuple[int, str]] = field(default_factory=list)
    reviewed: list[tuple[int, str, tuple[ReviewComment, ...]]] = field(default_factory=list)
    labelled: list[tuple[int, str]] = field(default_factory=list)
    unlabelled: list[tuple[int, str]] = field(default_factory=list)
    dispatched: list[tuple[str, str, dict[str, str]]] = field(default_factory=list)

    def ticket(self, number: int) -> Ticket:
        return self._real(number).ticket(number)

    def comments(self, number: int) -> list[Comment]:
        return self.reads.comments(number) if self.reads else []

    def label_events(self, number: int) -> list[LabelEvent]:
        return self.reads.label_events(number) if self.reads else []

    def can_write(self, user: str, *, labelled: bool = False) -> bool:
        return self.reads is not None and self.reads.can_write(user, labelled=labelled)

    def write_access_doubt(self, user: str) -> str | None:
        return self.reads.write_access_doubt(user) if self.reads else None

    def pull(self, number: int) -> Pull:
        return self._real(number).pull(number)

    def has_auto_merge(self, number: int) -> bool:
        return self.reads is not None and self.reads.has_auto_merge(number)

    def pull_diff(self, number: int) -> str:
        return self._real(number).pull_diff(number)

    def pull_commits(self, number: int) -> list[PullCommit]:
        return self._real(number).pull_commits(number)

    def review_comments(self, number: int) -> list[Comment]:
        return self.reads.review_comments(number) if self.reads else []

    def branch_url(self, branch: str) -> str | None:
        return None

    def comment(self, number: int, body: str, key: str) -> None:
        if self._save("comment", f"{number} {key}", body):
            self.commented.append((number, body))

    def file_ticket(self, ticket: NewTicket, key: str) -> Ticket:
        labels = tuple(map(str, ticket.labels))
        filed = Ticket(None, ticket.title, ticket.body, labels=labels)
        footer = f"\n\nLabels: {', '.join(labels)}" if labels else ""
        if self._save("ticket", key, f"# {ticket.title}\n\n{ticket.body}{footer}"):
            self.filed.append(filed)
        return filed

    def add_labels(self, number: int, names: Sequence[str]) -> None:
        for name in names:
            if self._save("label", f"{number} +{name}", f"Put the label `{name}` on the ticket."):
                self.labelled.append((number, name))

    def remove_label(self, number: int, name: str) -> None:
        if self._save("label", f"{number} -{name}", f"Take the label `{name}` off the ticket."):
            self.unlabelled.append((number, name))

    def open_pull(self, branch: str, base_branch: str, title: str, body: str, draft: bool) -> Pull:
        if self._save("pull-request", branch, f"# {'Draft: ' if draft else ''}{title}\n\n{body}"):
            self.pulls.append(Pull(0, None, branch, "", base_branch, title, body))
        return next(pull for pull in self.pulls if pull.branch == branch)

    def review(self, pull: Pull, body: str, comments: Sequence[ReviewComment], key: str) -> None:
        inline = [f"## {each.path}:{each.line}\n\n{each.body}" for each in comments]
        if self._save("review", f"{pull.number} {key}", "\n\n".join([body, *inline])):
            self.reviewed.append((pull.number, body, tuple(comments)))

    def request_reviews(self, number: int, reviewers: Sequence[str]) -> None:
        self._save("reviewers", str(number), f"Ask for a review by {', '.join(reviewers)}.")

    def close_ticket(self, number: int, *, completed: bool = True) -> None:
        self._save("close", str(number), f"Close #{number}.")

    def draft_release(self, tag: str, notes: str) -> None:
        self._save("release", tag, f"# {tag}\n\n{notes}")

    def dispatch(self, workflow: str, branch: str, inputs: Mapping[str, str]) -> None:
        self.dispatched.append((workflow, branch, dict(inputs)))

    def _real(self, number: int) -> Forge:
        if self.reads is None:
            raise ForgeError(
                f"#{number} is on the forge, and this run is not connected to one", code="forge-not-connected"
            )
        return self.reads

    def _save(self, kind: str, key: str, text: str) -> bool:
        """Write `text` to a file, and return False if this object has already written that file.

        The file's name depends on `key`, so a re-run adds no file.
        """
        path = self.folder / f"{kind}-{digest(key.encode())[:12]}.md"
        if path in self.files:
            return False
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
            path.write_text(text.rstrip() + "\n", encoding="utf-8")
        except OSError as error:
            raise ForgeError(f"{path} cannot be written: {error.strerror}", code="file-unwritable") from error
        self.files.append(path)
        return True
