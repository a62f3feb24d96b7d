"""An organisation's repositories, on a forge or in a folder, and the `status` and `sync` of each."""

import contextlib
import os
import re
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date
from pathlib import Path

from msgspec.structs import replace

from lockstep.changes import snapshots
from lockstep.changes.compare import Difference
from lockstep.doctor.findings import Diagnosis
from lockstep.files import SPEC, Files, Folder
from lockstep.init import detect
from lockstep.local import generated
from lockstep.org import audit
from lockstep.org.clone import Clone, check_out_for_init
from lockstep.org.proposal import PullRequestLimit, SyncPull, update_proposal
from lockstep.org.site import ListedRepository, Site
from lockstep.org.standard import OrgPolicy, PinUpdater, required_uses
from lockstep.org.update import Ungoverned, update_for
from lockstep.removal.deletions import had_spec
from lockstep.removal.leftovers import Leftover
from lockstep.reporting.aggregate import Run
from lockstep.reporting.lookup import read_history
from lockstep.reporting.merges import ask_forge, runs_with_states
from lockstep.spec.sources import stored_repository_name
from lockstep.versions import refuse_downgrade
from lockstep_runtime.errors import BadInput
from lockstep_runtime.forge.connect import address_of, connect_with_api
from lockstep_runtime.formats import Frozen
from lockstep_runtime.git.repository import Git, Remote
from lockstep_runtime.ledger import halt
from lockstep_runtime.ledger.store import Ledger, day_of, origin_of
from lockstep_runtime.record import Record


class Row(Frozen, frozen=True):
    """One repository's line in the report of an `org` command."""

    name: str
    state: str
    detail: str = ""
    pull_request: str | None = None
    changes: tuple[Difference, ...] = ()
    notes: tuple[str, ...] = ()
    lockstep: str | None = None  # The lockstep version in the repository's archive.
    halted: str | None = None
    sets: tuple[str, ...] = ()
    findings: tuple[Diagnosis, ...] = ()
    code: str = ""  # The error code, if `detail` describes an error or a run that did not succeed.
    left: tuple[Leftover, ...] = ()  # What a removal leaves behind.


@dataclass(frozen=True)
class Checkout:
    """A repository that is checked out in a local folder."""

    path: Path

    @property
    def name(self) -> str:
        return self.path.name

    @property
    def home(self) -> str | None:
        """The repository's web address according to `origin`, or None if that is not on a forge."""
        url = self.git().run("config", "remote.origin.url", fine=(0, 1)).decode(errors="replace").strip()
        address = address_of(url)
        return f"{address.web_url}/{address.repo}" if address else None

    @property
    def full_name(self) -> str:
        return self.known_as(Folder(self.path))

    def known_as(self, files: Files) -> str:
        """Return the name that policies are matched against.

        A folder has no owner, so the stored OWNER/NAME is trusted if its NAME is the folder's name.
        """
        held = stored_repository_name(files)
        return held if held.endswith(f"/{self.name}") else self.name

    def records(self) -> tuple[list[Record], list[str]]:
        """Return the ledger's records, and the warnings from reading them."""
        history = read_history(self.git())
        return [record for _, record in history.entries], history.warnings

    @contextlib.contextmanager
    def opened(self) -> Iterator[tuple[Files, SyncPull | None]]:
        """Yield the repository's files, and None because a checkout has no sync pull request."""
        yield Folder(self.path), None

    def git(self) -> Git:
        if not (self.path / ".git").exists():
            # Without this check, git would use the enclosing repository.
            raise BadInput("it is not a git checkout", code="not-a-checkout")
        return Git(self.path)

    def reference(self, standard: OrgPolicy) -> str | None:
        """Return how this repository's spec can refer to the policy: by URL, or by a relative path."""
        address = standard.address
        return str(address) if address.url else Path(os.path.relpath(address.path, self.path)).as_posix()

    @contextlib.contextmanager
    def switches(self) -> Iterator[tuple[Git, list[Remote | None]]]:
        """Yield a `Git` and the remotes that hold the kill switch and the ledger. None means the checkout."""
        git = self.git()
        yield git, [None, *filter(None, [origin_of(git)])]

    def runs(self, since: date | None) -> tuple[list[Run], list[str]]:
        """Return the recorded runs with the state of their proposals, and any warnings."""
        history = read_history(self.git())
        runs, warnings = runs_with_states(self.git(), history, since, os.environ)
        return runs, history.warnings + warnings


@dataclass(frozen=True)
class HostedRepository:
    """A repository on a forge, which is read through temporary clones."""

    site: Site
    listed: ListedRepository

    @property
    def name(self) -> str:
        return self.listed.full_name

    @property
    def full_name(self) -> str:
        return self.name

    @property
    def home(self) -> str | None:
        """The repository's web address."""
        return f"{self.site.web_url}/{self.name}"

    def known_as(self, files: Files) -> str:
        """Return the name that policies are matched against."""
        return self.name

    def records(self) -> tuple[list[Record], list[str]]:
        """Return the ledger's records, and a message for each record that cannot be read."""
        with self.switches() as (git, (remote,)):
            return Ledger(git, remote).survey()

    @contextlib.contextmanager
    def _scratch(self) -> Iterator[Path]:
        self.site.api.wait()
        with tempfile.TemporaryDirectory(dir=self.site.scratch) as folder:
            yield Path(folder)

    @contextlib.contextmanager
    def opened(self) -> Iterator[tuple[Files, SyncPull | None]]:
        """Yield the files of the default branch, and the manager of the sync pull request."""
        branch = self.listed.default_branch or "HEAD"
        with self._scratch() as folder:
            clone = Clone(folder, self.site.remote(self.name), branch, self.listed.object_format_name)
            yield clone, SyncPull(self.site, self.name, branch, clone)

    def reference(self, standard: OrgPolicy) -> str | None:
        """Return the policy's remote address for use in a spec, or None if the policy is a local file."""
        return str(standard.address) if standard.address.url else None

    @contextlib.contextmanager
    def switches(self) -> Iterator[tuple[Git, list[Remote | None]]]:
        """Yield a temporary `Git`, and the single remote that holds the kill switch and the ledger."""
        with self._scratch() as folder:
            git = Git(folder)
            git.run(
                "init", "-q", "--bare", "--template=", f"--object-format={self.listed.object_format_name}"
            )
            yield git, [self.site.remote(self.name)]

    def runs(self, since: date | None) -> tuple[list[Run], list[str]]:
        """Return the recorded runs and any warnings. The forge is asked only about runs from `since` on."""
        records, problems = self.records()
        recent = [record for record in records if since is None or day_of(record) >= since]
        states, warnings = ask_forge(connect_with_api(self.site.api, self.name), recent)
        return [Run(record, states.get(record.run, "unknown")) for record in records], problems + warnings


Member = Checkout | HostedRepository


def checkouts_in(folder: Path) -> list[Checkout]:
    """Return the visible subfolders of `folder` that hold a spec or a git repository."""
    children = sorted(child for child in folder.resolve().iterdir() if not child.name.startswith("."))
    return [Checkout(child) for child in children if any(os.path.lexists(child / n) for n in (SPEC, ".git"))]


def status(member: Member, standard: OrgPolicy, renewal: PinUpdater) -> Row:
    """Audit one repository against the organisation's policy, and return its row for `org status`."""
    with member.opened() as (files, proposal):
        found = audit.audit_repository(files, member.known_as(files), standard, renewal)
        versions = re.findall(r"lockstep_ci-([^/-]+)-", " ".join(files.under(".lockstep")))
        row = Row(member.name, found.state, found.detail, notes=found.notes, sets=found.sets)
        halted = _halted(member, proposal)
        row = replace(row, lockstep=", ".join(versions) or None, halted=halted)
        if (
            row.state not in ("current", "newer")
            and proposal
            and proposal.clone.proposed
            and (pull := proposal.find())
        ):
            row = replace(row, state="waiting", detail=f"{row.state}: {row.detail}", pull_request=pull.url)
    if halted and row.state == "current":
        return replace(row, state="halted", detail=halted)
    return replace(row, notes=(*row.notes, f"halted: {halted}")) if halted else row


def _halted(member: Member, proposal: SyncPull | None) -> str | None:
    """Return the reason why the repository is halted, or None if it is not halted.

    A clone from the forge has already fetched the kill switch. For a checkout, only the local switch is read.
    """
    is_git = isinstance(member, Checkout) and (member.path / ".git/HEAD").exists()
    if proposal:
        git = proposal.clone.git
    elif isinstance(member, Checkout) and is_git:
        git = member.git()
    else:
        return None
    found = halt.read_halt(git, None)
    return (found[1] or "no reason was given") if found else None


def sync(
    member: Member,
    renewal: PinUpdater,
    allowance: PullRequestLimit,
    *,
    init: bool,
    reinstall: bool,
    dry_run: bool,
    allow_downgrade: bool,
) -> Row:
    """Update one repository's generated files: in place for a checkout, or by pull request on a forge."""
    with member.opened() as (files, proposal):
        if not allow_downgrade:
            refuse_downgrade(files)
        draft = None
        if files.read(SPEC) is None:
            # Only these two cases need the history, which costs a call to the forge.
            matters = init or bool(proposal and proposal.clone.proposed)
            if matters and not reinstall and _was_removed(member, files, proposal):
                if proposal and proposal.close_update(dry_run):
                    return Row(member.name, "closed", "lockstep was removed from it", proposal.url)
                return Row(member.name, "removed", "it had lockstep once; --init --reinstall puts it back")
            if not init:
                return Row(member.name, "absent", f"it has no {SPEC}; --init starts one")
            try:
                draft = _draft(member, proposal, renewal.standard)
            except BadInput as error:
                return Row(member.name, "absent", str(error))
        reference = member.reference(renewal.standard) if renewal.standard else None
        try:
            update = update_for(files, member.known_as(files), renewal, reference, draft, adopt=init)
        except Ungoverned as error:
            return Row(member.name, "ungoverned", str(error))
        if draft and update.first and not update.first.plans:
            return Row(
                member.name, "absent", "no tests were found, and the policy has no strategy that needs none"
            )
        changes, notes = tuple(update.differences), tuple(update.warnings)
        if proposal:
            proposal.policy = renewal.standard.name if renewal.standard else ""
            action, detail = proposal.keep(update_proposal(update), allowance, dry_run, allow_downgrade)
            return Row(member.name, action, detail, proposal.url, changes, notes)
        if isinstance(member, Checkout) and not dry_run:
            generated.apply(member.path, update.edits)
        return Row(member.name, "updated" if update.edits else "unchanged", changes=changes, notes=notes)


def _was_removed(member: Member, files: Files, proposal: SyncPull | None) -> bool:
    """Return whether a repository that has no spec once had one, and has no workflows of lockstep's left."""
    if snapshots.committed(files).plans:
        return False
    if proposal:
        return proposal.had_spec()
    return isinstance(member, Checkout) and (member.path / ".git").exists() and had_spec(member.git())


def _draft(member: Member, proposal: SyncPull | None, standard: OrgPolicy | None) -> str:
    """Return the text of a first spec for a repository that has no spec."""
    if isinstance(member, Checkout):
        git = member.git()
        forge = None
    else:
        assert proposal is not None
        git = check_out_for_init(proposal.clone)
        forge = member.site.forge
    uses = required_uses(standard.layers).values() if standard else ()
    try:
        return detect.draft(git, git.path, forge, uses=uses).text
    except BadInput as error:
        if standard is None or error.code != "project-not-detected":
            raise
    # The update adds the policy, and each required strategy that works without tests.
    return detect.draft_without_tests(git, forge)
