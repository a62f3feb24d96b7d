"""The repositories of an organisation, on a forge or in a folder, and what each command does to one."""

import contextlib
import os
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date
from pathlib import Path

from lockstep.changes.compare import Difference
from lockstep.files import SPEC, Files, Folder
from lockstep.local import detect, generated
from lockstep.org import audit, drafting
from lockstep.org.clone import Clone
from lockstep.org.proposal import Allowance, SyncPull
from lockstep.org.site import Listed, Site
from lockstep.org.standard import Renewal, Standard
from lockstep.reporting.lookup import read_history
from lockstep.reporting.merges import ask_forge, runs_in
from lockstep.reporting.sums import Run
from lockstep_runtime.errors import BadInput
from lockstep_runtime.forge.connect import on_api
from lockstep_runtime.formats import Frozen
from lockstep_runtime.git import Git, Remote
from lockstep_runtime.ledger import Ledger, day_of, origin_of
from lockstep_runtime.ledger.halt import clear_halt, set_halt


class Row(Frozen, frozen=True):
    name: str
    state: str
    detail: str = ""
    pull_request: str | None = None
    changes: tuple[Difference, ...] = ()


@dataclass(frozen=True)
class Checkout:
    path: Path

    @property
    def name(self) -> str:
        return self.path.name

    @contextlib.contextmanager
    def opened(self) -> Iterator[tuple[Files, SyncPull | None]]:
        yield Folder(self.path), None

    def git(self) -> Git:
        if not (self.path / ".git").exists():
            raise BadInput("it is not a git checkout")  # git would use the repository around it
        return Git(self.path)

    def reference(self, standard: Standard) -> str | None:
        address = standard.address
        return str(address) if address.url else Path(os.path.relpath(address.path, self.path)).as_posix()

    @contextlib.contextmanager
    def switches(self) -> Iterator[tuple[Git, list[Remote | None]]]:
        git = self.git()
        yield git, [None, *filter(None, [origin_of(git)])]

    def runs(self, since: date | None) -> tuple[list[Run], list[str]]:
        history = read_history(self.git())
        runs, warnings = runs_in(self.git(), history, since, os.environ)
        return runs, history.warnings + warnings


@dataclass(frozen=True)
class Hosted:
    site: Site
    listed: Listed

    @property
    def name(self) -> str:
        return self.listed.full_name

    @contextlib.contextmanager
    def _scratch(self) -> Iterator[Path]:
        self.site.api.wait()
        with tempfile.TemporaryDirectory(dir=self.site.scratch) as folder:
            yield Path(folder)

    @contextlib.contextmanager
    def opened(self) -> Iterator[tuple[Files, SyncPull | None]]:
        branch = self.listed.default_branch or "HEAD"
        with self._scratch() as folder:
            clone = Clone(folder, self.site.remote(self.name), branch, self.listed.object_format_name)
            yield clone, SyncPull(self.site, self.name, branch, clone)

    def reference(self, standard: Standard) -> str | None:
        return str(standard.address) if standard.address.url else None

    @contextlib.contextmanager
    def switches(self) -> Iterator[tuple[Git, list[Remote | None]]]:
        with self._scratch() as folder:
            git = Git(folder)
            git.run(
                "init", "-q", "--bare", "--template=", f"--object-format={self.listed.object_format_name}"
            )
            yield git, [self.site.remote(self.name)]

    def runs(self, since: date | None) -> tuple[list[Run], list[str]]:
        with self.switches() as (git, (remote,)):
            records, problems = Ledger(git, remote).survey()
        recent = [record for record in records if since is None or day_of(record) >= since]
        states, warnings = ask_forge(on_api(self.site.api, self.name), recent)
        return [Run(record, states.get(record.run, "unknown")) for record in records], problems + warnings


Member = Checkout | Hosted


def checkouts_in(folder: Path) -> list[Checkout]:
    children = sorted(child for child in folder.resolve().iterdir() if not child.name.startswith("."))
    return [Checkout(child) for child in children if any(os.path.lexists(child / n) for n in (SPEC, ".git"))]


def status(member: Member, standard: Standard, renewal: Renewal) -> Row:
    with member.opened() as (files, proposal):
        state, detail = audit.judge(files, standard, renewal)
        if state != "current" and proposal and proposal.clone.proposed and (pull := proposal.find()):
            return Row(member.name, "waiting", f"{state}: {detail}", pull.url)
        return Row(member.name, state, detail)


def sync(member: Member, renewal: Renewal, allowance: Allowance, *, init: bool, dry_run: bool) -> Row:
    with member.opened() as (files, proposal):
        draft = None
        if files.read(SPEC) is None:
            if not init:
                return Row(member.name, "absent", f"it has no {SPEC}; --init starts one")
            try:
                draft = _draft(member, proposal, renewal.standard)
            except BadInput as error:
                return Row(member.name, "absent", str(error))
        reference = member.reference(renewal.standard) if renewal.standard else None
        try:
            update = audit.update_for(files, renewal, reference, draft, adopt=init)
        except audit.Ungoverned as error:
            return Row(member.name, "ungoverned", str(error))
        changes = tuple(update.differences)
        if proposal:
            action, detail = proposal.keep(update, allowance, dry_run)
            return Row(member.name, action, detail, proposal.pull.url if proposal.pull else None, changes)
        if isinstance(member, Checkout) and not dry_run:
            generated.apply(member.path, update.edits)
        return Row(member.name, "updated" if update.edits else "unchanged", changes=changes)


def _draft(member: Member, proposal: SyncPull | None, standard: Standard | None) -> str:
    if isinstance(member, Checkout):
        git, forge = member.git(), None
    else:
        assert proposal is not None
        git, forge = drafting.lay_out(proposal.clone), member.site.forge
    return detect.draft(git, git.path, forge, uses=standard.required_uses() if standard else ()).text


def halt(member: Member, reason: str, *, clear: bool) -> Row:
    with member.switches() as (git, remotes):
        for remote in remotes:
            if clear:
                clear_halt(git, remote)
            else:
                set_halt(git, remote, reason)
    return Row(member.name, "cleared" if clear else "halted")
