"""Run the start, work and write jobs one after the other on this machine."""

import math
import os
import re
import secrets
import signal
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from shlex import quote

from msgspec.structs import replace

from lockstep.local import orphans, spending
from lockstep_runtime import outputs
from lockstep_runtime.errors import BadInput, LockstepError
from lockstep_runtime.forge.connect import from_checkout
from lockstep_runtime.forge.interface import Comment, Forge, ForgeError, Ticket
from lockstep_runtime.forge.local import LocalForge
from lockstep_runtime.formats import digest, encode
from lockstep_runtime.git.repository import Git, GitError, Remote
from lockstep_runtime.handoff import FILE_NAME, HandOff
from lockstep_runtime.job import artifact, steps
from lockstep_runtime.job.context import Event, Failure, Job
from lockstep_runtime.job.signals import deferred
from lockstep_runtime.ledger import halt
from lockstep_runtime.ledger.store import Ledger, check_branch_conflicts, origin_of
from lockstep_runtime.model.conversation import Json
from lockstep_runtime.plan import Plan
from lockstep_runtime.record import Record
from lockstep_runtime.rules.secrets import Secrets
from lockstep_runtime.work.job import work
from lockstep_runtime.work.observer import Observer
from lockstep_runtime.work.person import Person
from lockstep_runtime.work.state import Progress
from lockstep_runtime.write.job import write

STOPS = {
    signal.SIGINT: "a person interrupted the run",
    **dict.fromkeys((signal.SIGTERM, signal.SIGHUP), "the run was told to stop, or its terminal was closed"),
}
_HEADING_MARKS = re.compile(r"^#+(\s|$)|\s#+\s*$")
_UNDERLINE = re.compile(r"\A(=+|--+) *$", re.MULTILINE)


PUBLISH_RETRY_SECONDS = 60  # for publishing, during which Ctrl-C has to wait


@dataclass(frozen=True)
class RunOptions:
    """The command-line options of a local run."""

    ticket: Ticket | int | None = None
    publish: bool = False
    resumes: str | None = None
    answer: str | None = None
    ledger: Ledger | None = None  # a parked run is continued in the ledger that holds it
    # These stand in for a trigger's event.
    comment: str | None = None
    ci_log: str | None = None
    tag: str | None = None
    since: str | None = None
    inputs: dict[str, str] = field(default_factory=dict)

    @property
    def needs_forge(self) -> bool:
        """Whether the run needs the forge.

        A parked run keeps its ticket, but refetches a pull request's diff.
        """
        return self.publish or isinstance(self.ticket, int) or bool(self.ticket and self.ticket.is_pull)


@dataclass
class Transcript:
    """What a record leaves out: the model's replies, each with its stop reason, and the hand-off."""

    replies: list[tuple[list[Json], str]] = field(default_factory=list)
    handoff: HandOff | None = None

    def add_reply(self, content: list[Json], stop_reason: str) -> None:
        """Store one reply from the model."""
        self.replies.append((content, stop_reason))


def read_ticket(path: Path) -> Ticket:
    """Read a ticket from a Markdown file. The first line is the title, as plain text or as a heading."""
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise BadInput(
            f"{path}:{line}:1: this is not UTF-8 text; save it as UTF-8", code="not-utf8"
        ) from error
    if "\0" in text:
        raise BadInput(f"{path}:1:1: this is not UTF-8 text; save it as UTF-8", code="not-utf8")
    first, _, body = text.strip().partition("\n")
    if first.startswith(("---", "<!--", "```")):
        raise BadInput(
            f"{path}:1:1: the first line must be the ticket's title; remove the lines above it",
            code="ticket-has-no-title",
        )
    title = " ".join(_HEADING_MARKS.sub("", first).split())
    if not title:
        raise BadInput(
            f"{path}:1:1: the ticket has no title; write one on its first line", code="ticket-has-no-title"
        )
    return Ticket(None, title, _UNDERLINE.sub("", body).strip("\n"))


def local_job(git: Git, plan: Plan, options: RunOptions, note: Callable[[str], None]) -> Job:
    """Build the job for a local run on HEAD, after checking that its result can be stored or published."""
    head = git.resolve("HEAD^{commit}")
    if head is None:
        raise BadInput(
            "this repository has no commit yet, and a run works on HEAD; commit your files first",
            code="no-commit",
        )
    if git.text("--no-optional-locks", "status", "--porcelain", "--untracked-files=no"):
        note("the run works on HEAD, so it does not include your uncommitted changes")

    run = f"{datetime.now(UTC):%Y%m%d-%H%M%S}-{secrets.token_hex(3)}"
    person = git.run("config", "user.name", fine=(0, 1)).decode(errors="replace").strip()
    branch = git.text("branch", "--show-current") or head
    event = Event("local", person or "someone", head, branch, resumes=options.resumes, answer=options.answer)
    forge, remote = None, None
    if options.needs_forge:
        forge, remote = from_checkout(git, plan.forge, os.environ)
    elif set(plan.context) & {"merged-pull-requests", "similar-issues", "alerts"}:
        with suppress(BadInput):  # the run then says what it could not fetch
            forge, remote = from_checkout(git, plan.forge, os.environ)
    event = _with_ticket(with_simulated_trigger(git, event, options), options.ticket, forge, note)
    if remote and (pull := event.pull):
        # Only origin's ledger can show that the pull request is lockstep's own.
        if outputs.revises(plan) and not (options.publish or pull.from_fork):
            raise BadInput(
                f"#{pull.number} is a pull request, and a revision pushes to it; add --publish",
                code="publish-required",
            )
        git.ensure_commit(remote, pull.head)

    known_secrets = Secrets.in_environment(os.environ, plan.secret_variables)
    plan_digest = digest(encode(plan))
    plan = plan.on_day(datetime.now(UTC).date())
    if options.publish and forge and remote:
        event = replace(event, default_branch=_default_branch(git, remote, event, plan.proposals.base))
        check_branch_conflicts(git, remote, plan.branch_for(run, None))
        _check_push(git, remote, run)
        forge.api.unattended(PUBLISH_RETRY_SECONDS)
        remote = Remote(remote.url, remote.token, PUBLISH_RETRY_SECONDS)
        return Job(plan, plan_digest, run, event, forge, git, remote, Ledger(git, remote), known_secrets)
    check_branch_conflicts(git, None, plan.branch_for(run, None))
    unsent = LocalForge(orphans.unsent_folder(git, run), forge)
    ledger = options.ledger or Ledger(git, None)
    watched = reachable_origin(git, note)
    if remote and outputs.merging_output(plan):  # it fetches other branches, which may need the forge's token
        watched = remote
    return Job(plan, plan_digest, run, event, unsent, git, None, ledger, known_secrets, None, watched)


@dataclass(frozen=True)
class _LocalObserver(Observer):
    """Keeps a local run's hand-off, steps and replies, and shows its progress."""

    journal: Path
    steps_file: Path
    show: Callable[[Progress], None]
    transcript: Transcript
    person: Person

    def save(self, handoff: HandOff) -> None:
        artifact.save(self.journal, handoff)

    def on_progress(self, progress: Progress) -> None:
        self.show(progress)

    def on_reply(self, content: list[Json], stop_reason: str) -> None:
        self.transcript.add_reply(content, stop_reason)

    def on_step(self, step: steps.Step) -> None:
        steps.append(self.steps_file, step)
        self.person.see(step)


def run_job(
    job: Job,
    show: Callable[[Progress], None],
    no_sandbox: bool = False,
    transcript: Transcript | None = None,
    person: Person | None = None,
) -> Record:
    """Reserve the budget, run the work job and the write job, and return the run's record."""
    transcript = transcript or Transcript()
    person = person or Person()
    steps_file = orphans.steps_file(job.git, job.run)

    with deferred(STOPS), orphans.journal(job) as journal:
        spending.reserve(job)
        observer = _LocalObserver(journal, steps_file, show, transcript, person)
        handoff = transcript.handoff = work(job, observer, no_sandbox=no_sandbox, person=person)
        try:
            # The hand-off crosses as bytes, so that the write job admits it exactly as it would in CI.
            return write(job, encode(handoff))
        except (LockstepError, OSError) as error:
            hint = f" To get its change, run `lockstep recover {quote(str(journal / FILE_NAME))}`."
            raise LockstepError(
                f"the run's result could not be recorded: {error}\n"
                f"It spent ${handoff.cost_usd:.2f}. The next lockstep command records it in this clone."
                + (hint if handoff.change or handoff.salvage else ""),
                code="run-not-recorded",
            ) from error


def with_simulated_trigger(git: Git, event: Event, options: RunOptions) -> Event:
    """Return `event` with the options that simulate a trigger, such as a comment or a CI log."""
    now = datetime.now(UTC)
    since = options.since and git.resolve(f"{options.since}^{{commit}}")
    if options.since and not since:
        raise BadInput(f"this repository has no revision {options.since!r}", code="unknown-revision")
    return replace(
        event,
        comment=Comment(event.sender, options.comment, now, now) if options.comment else None,
        failure=None if options.ci_log is None else Failure(event.head, log=options.ci_log),
        tag=options.tag,
        since=since,
        inputs=options.inputs,
    )


def _with_ticket(
    event: Event, ticket: Ticket | int | None, forge: Forge | None, note: Callable[[str], None]
) -> Event:
    if not isinstance(ticket, int):
        return replace(event, ticket=ticket)
    assert forge is not None
    try:
        fetched = forge.ticket(ticket)
    except ForgeError as error:
        if error.status != 404:
            raise
        raise BadInput(
            f"origin has no ticket {ticket} that this token can see", code="ticket-not-found"
        ) from error
    if not fetched.is_open:
        note(f"#{ticket} is closed")
    return replace(event, ticket=fetched, pull=forge.pull(ticket) if fetched.is_pull else None)


def _default_branch(git: Git, remote: Remote, event: Event, base: str | None) -> str:
    """Return origin's default branch, after checking that the proposal's base branch contains HEAD.

    Otherwise the proposal would publish other commits too.
    """
    listed = git.text("ls-remote", "--symref", remote.url, "HEAD", env=remote.env).split()
    if len(listed) < 5:
        raise BadInput("origin has no default branch yet; push one first", code="not-pushed")
    default = listed[1].removeprefix("refs/heads/")
    branch = base or default
    tip = git.remote_ref(remote, f"refs/heads/{base}") if base else listed[3]
    if tip is None:
        raise BadInput(
            f"`proposals.base` is {base}, and origin has no such branch", code="base-branch-missing"
        )
    if event.pull is None and event.resumes is None:
        git.ensure_commit(remote, tip)
        if git.text("rev-list", "-1", event.head, "--not", tip):
            raise BadInput(
                f"HEAD has commits that origin's {branch} lacks; push them, or check out {branch}",
                code="not-pushed",
            )
    return default


def _check_push(git: Git, remote: Remote, run: str) -> None:
    """Detect a read-only token with a dry-run push, before any money is spent on the model."""
    try:
        git.push(remote, f"HEAD:refs/heads/lockstep/{run}", "--dry-run")
    except GitError as error:
        raise BadInput(f"--publish must be able to push to origin: {error}", code=error.code) from error


def reachable_origin(git: Git, note: Callable[[str], None]) -> Remote | None:
    """Return origin, for watching its kill switch, or None if it is absent or unreachable."""
    origin = origin_of(git)
    try:
        halt.halted(git, origin)
    except halt.HaltError:
        note("origin cannot be reached, so only a halt in this clone can stop the run")
        return None
    return origin and Remote(origin.url, patience=math.inf)  # the run's deadline ends the wait
