"""Both jobs' code, one after the other, on this machine."""

import os
import secrets
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path

from msgspec.structs import replace

from lockstep_runtime import halt
from lockstep_runtime.errors import BadInput
from lockstep_runtime.forge import Forge, Ticket
from lockstep_runtime.forge.connect import from_checkout
from lockstep_runtime.forge.local import LocalForge
from lockstep_runtime.formats import digest, encode
from lockstep_runtime.git import Git, Remote
from lockstep_runtime.handoff import HandOff
from lockstep_runtime.job import Event, Job
from lockstep_runtime.ledger import Ledger, origin_of
from lockstep_runtime.plan import Plan
from lockstep_runtime.record import Record
from lockstep_runtime.secrets import Secrets
from lockstep_runtime.work.job import work
from lockstep_runtime.work.model.conversation import Json
from lockstep_runtime.work.state import Progress
from lockstep_runtime.write.job import write


@dataclass(frozen=True)
class Request:
    """What the person at the keyboard asked for."""

    ticket: Ticket | int | None = None
    publish: bool = False
    resumes: str | None = None
    answer: str | None = None
    ledger: Ledger | None = None  # a parked run is continued in the ledger that holds it


@dataclass
class Tape:
    """What a record leaves out: the model's replies, each with its stop reason, and the hand-off."""

    replies: list[tuple[list[Json], str]] = field(default_factory=list)
    handoff: HandOff | None = None

    def hear(self, content: list[Json], stop_reason: str) -> None:
        self.replies.append((content, stop_reason))


def ticket_from_text(text: str, name: str) -> Ticket:
    title, _, body = text.strip().partition("\n")
    if "\0" in text:
        raise BadInput(f"{name}:1:1: this is not UTF-8 text; save it as UTF-8")
    if title.strip() == "---":
        raise BadInput(f"{name}:1:1: the first line must be the ticket's title; remove the front matter")
    heading, _, rest = title.partition(" ")
    title = (title if heading.strip("#") else rest).strip()
    if not title:
        raise BadInput(f"{name}:1:1: the ticket has no title; write one on its first line")
    return Ticket(None, title, body.strip("\n"))


def read_ticket(path: Path) -> Ticket:
    try:
        return ticket_from_text(path.read_text(encoding="utf-8-sig"), str(path))
    except UnicodeDecodeError as error:
        raise BadInput(f"{path}:1:1: this is not UTF-8 text; save it as UTF-8") from error


def local_job(git: Git, plan: Plan, request: Request, note: Callable[[str], None]) -> Job:
    head = git.resolve("HEAD^{commit}")
    if head is None:
        raise BadInput("this repository has no commit yet, and a run works on HEAD; commit your files first")
    if git.text("--no-optional-locks", "status", "--porcelain", "--untracked-files=no"):
        note("the run works on HEAD, so your uncommitted changes are no part of it")

    run = f"{datetime.now(UTC):%Y%m%d-%H%M%S}-{secrets.token_hex(3)}"
    person = git.run("config", "user.name", fine=(0, 1)).decode(errors="replace").strip()
    branch = git.text("branch", "--show-current") or head
    event = Event("local", person or "someone", head, branch, resumes=request.resumes, answer=request.answer)
    forge, remote = None, None
    if request.publish or isinstance(request.ticket, int):
        forge, remote = from_checkout(git, plan.forge, os.environ)
    event = _with_ticket(event, request.ticket, forge)
    if remote and event.pull:
        git.ensure_commit(remote, event.pull.head)

    found = Secrets.in_environment(os.environ, plan.project.setup_secrets)
    plan_digest = digest(encode(plan))
    if request.publish and forge and remote:
        event = replace(event, default_branch=_default_branch(git, remote, event))
        return Job(plan, plan_digest, run, event, forge, git, remote, Ledger(git, remote), found)
    kept = Path(git.text("rev-parse", "--absolute-git-dir"), "lockstep", run)
    ledger = request.ledger or Ledger(git, None)
    watched = _reachable_origin(git, note)
    return Job(
        plan, plan_digest, run, event, LocalForge(kept, forge), git, None, ledger, found, None, watched
    )


def run_job(
    job: Job, show: Callable[[Progress], None], bare: bool = False, tape: Tape | None = None
) -> Record:
    tape = tape or Tape()
    tape.handoff = work(job, save=lambda _: None, show=show, bare=bare, hear=tape.hear)
    # The hand-off crosses as bytes, so that the write job admits it exactly as it would in CI.
    return write(job, encode(tape.handoff))


def _with_ticket(event: Event, ticket: Ticket | int | None, forge: Forge | None) -> Event:
    if not isinstance(ticket, int):
        return replace(event, ticket=ticket)
    assert forge is not None
    fetched = forge.ticket(ticket)
    return replace(event, ticket=fetched, pull=forge.pull(ticket) if fetched.is_pull else None)


def _default_branch(git: Git, remote: Remote, event: Event) -> str:
    """The remote's default branch, which must hold HEAD, or the proposal would publish other commits too."""
    listed = git.text("ls-remote", "--symref", remote.url, "HEAD", env=remote.env).split()
    if len(listed) < 5:
        raise BadInput("origin has no default branch yet; push one first")
    branch, tip = listed[1].removeprefix("refs/heads/"), listed[3]
    if event.pull is None and event.resumes is None:
        git.ensure_commit(remote, tip)
        if git.text("rev-list", "-1", event.head, "--not", tip):
            raise BadInput(f"HEAD has commits that origin's {branch} lacks; push them, or check out {branch}")
    return branch


def _reachable_origin(git: Git, note: Callable[[str], None]) -> Remote | None:
    origin = origin_of(git)
    try:
        halt.halted(git, origin)
    except halt.HaltError:
        note("origin cannot be reached, so only a halt in this clone can stop the run")
        return None
    return origin
