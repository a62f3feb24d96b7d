"""Notes about the repository, which a run leaves for later ones. Their text is a model's."""

from collections.abc import Iterable
from contextlib import suppress

from lockstep_runtime.errors import BadInput
from lockstep_runtime.formats import VERSION, Frozen, decode, digest, encode
from lockstep_runtime.ledger import Ledger
from lockstep_runtime.record import Moment, Record

OFFERED = 30  # the newest


class Note(Frozen, frozen=True, kw_only=True):
    version: int = VERSION
    text: str
    run: str
    strategy: str
    approved: str
    at: Moment

    @property
    def id(self) -> str:
        """By its words, so that a note is kept once, and one that was removed cannot come back."""
        return digest(self.text.encode())[:12]


def files(texts: Iterable[str], record: Record) -> dict[str, bytes]:
    made = (
        Note(
            text=text,
            run=record.run,
            strategy=record.strategy,
            approved=record.approved or "",
            at=record.started,
        )
        for text in texts
    )
    return {f"notes/{note.id}.json": encode(note) for note in made}


def load(ledger: Ledger) -> list[Note]:
    """Newest first. One that cannot be read is no reason to stop a run."""
    removed, found = ledger.under("forgotten/"), []
    for path, content in ledger.under("notes/").items():
        with suppress(BadInput):
            found.append(decode(content, Note, path))
    kept = (note for note in found if f"forgotten/{note.id}" not in removed)
    return sorted(kept, key=lambda note: note.at, reverse=True)


def forget(ledger: Ledger, note: Note) -> None:
    ledger.add({f"forgotten/{note.id}": b""}, f"Forget the note {note.id}")
