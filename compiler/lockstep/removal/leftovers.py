"""Find what a removal leaves behind, in the repository and on its forge. Nothing here changes anything."""

import posixpath
import re
from collections.abc import Callable, Collection, Iterable, Iterator
from typing import Literal

from lockstep.files import SPEC, Files, exists
from lockstep.removal.installation import Installation
from lockstep.scripted.case_finder import REPO_CASES_FOLDER
from lockstep.spec.remote import LOCK
from lockstep.workflow import access
from lockstep_runtime.errors import LockstepError
from lockstep_runtime.forge import activity
from lockstep_runtime.forge.labels import is_control_label
from lockstep_runtime.forge.payloads import parse
from lockstep_runtime.forge.registry import FORGES
from lockstep_runtime.forge.rest import RestForge
from lockstep_runtime.formats import Frozen
from lockstep_runtime.git.repository import Git, Remote
from lockstep_runtime.job.sync import SYNC_BRANCH
from lockstep_runtime.ledger import halt, store
from lockstep_runtime.plan import READ_TOKEN, Proposals

Kind = Literal[
    "required-checks",
    "pull-requests",
    "ledger",
    "halt",
    "branches",
    "labels",
    "secrets",
    "access",
    "workflows",
    "files",
    "unchecked",
]

# The title and the advice for each kind, with the most urgent first.
_WORDING: dict[Kind, tuple[str, str]] = {
    "required-checks": (
        "Required checks",
        "Nothing will report them any more, so they block every merge, including this removal. "
        "Take them out of the default branch's rules first.",
    ),
    "pull-requests": ("Open pull requests", "Merge or close them. Nothing will revise them any more."),
    "ledger": (
        "The ledger",
        "It is the only copy of the runs' records, and `lockstep history` still reads it. "
        "Delete it only if you need none of them.",
    ),
    "halt": (
        "The halt",
        "It would also stop a later set-up. Once the removal is merged, run `lockstep halt --clear`.",
    ),
    "branches": ("Branches", "Delete those whose changes you do not want."),
    "labels": ("Labels", "They start nothing now. Deleting one also takes it off every ticket."),
    "secrets": (
        "Secrets that the workflows used",
        "Unless something else uses them, delete them on the forge and revoke the keys.",
    ),
    "access": ("Access that the workflows had", "Revoke it, unless something else uses it."),
    "workflows": ("Your workflows that refer to lockstep", "Edit or delete them, since they may now fail."),
    "files": (
        "Files",
        "They are yours, or lockstep cannot tell that it wrote them. Delete those that you do not need.",
    ),
    "unchecked": (
        "Not checked",
        "Look on the forge for a required check from lockstep's workflows, which would block every merge, "
        "and for its ledger, open pull requests, branches and labels.",
    ),
}
_USES_LOCKSTEP = re.compile(r"\.lockstep/|lockstep[-_]ci\b|\blockstep +[a-z]")


class Leftover(Frozen, frozen=True):
    """The things of one kind that a removal leaves, and what to do about them."""

    kind: Kind
    title: str
    names: tuple[str, ...]
    advice: str


class _Repository(Frozen, frozen=True):
    default_branch: str


# A kind of leftover, and the name of one such thing.
Found = tuple[Kind, str]


def grouped(found: Iterable[Found]) -> list[Leftover]:
    """Group the things that were found by their kind, with the most urgent kind first."""
    distinct = dict.fromkeys(found)
    return [
        Leftover(kind, title, names, advice)
        for kind, (title, advice) in _WORDING.items()
        if (names := tuple(name for each, name in distinct if each == kind))
    ]


def in_files(files: Files, installation: Installation, deleted: Collection[str]) -> Iterator[Found]:
    """Yield the files that stay, and the secrets and access that the deleted workflows used."""
    staying = [*files.under(".lockstep"), *installation.sources]
    staying += [path for path in (SPEC, LOCK) if exists(files, path)]
    staying += [f"{REPO_CASES_FOLDER}/"] if files.under(REPO_CASES_FOLDER) else []
    for workflow in (each for each in installation.workflows if not each.is_generated):
        if posixpath.basename(workflow.path).startswith("lockstep-"):
            staying.append(workflow.path)
        elif _USES_LOCKSTEP.search(workflow.text):
            yield "workflows", workflow.path
    yield from (("files", path) for path in staying if path not in deleted)

    automatic = {f"{name.upper()}_TOKEN" for name in FORGES}
    for plan in installation.plans:
        secrets = {name for job in access.secrets(plan).values() for name in job} - automatic
        yield from (("secrets", name) for name in sorted(secrets))
        if access.gets_read_token(plan):
            yield "secrets", READ_TOKEN
        provider = plan.provider
        trusts = (provider.role, provider.identity_provider, provider.federation_rule)
        yield from (("access", name) for name in trusts if name)
        if plan.jobs.identity and plan.jobs.identity.app_id:
            yield "access", f"the app {plan.jobs.identity.app_id}"


def in_clone(git: Git, installation: Installation) -> Iterator[Found]:
    """Yield the ledger, kill switch and branches of this clone, and those that it has seen on origin."""
    refs = git.text("for-each-ref", "--format=%(refname)").splitlines()
    return _among_refs((ref.replace("refs/remotes/origin/", "refs/heads/", 1) for ref in refs), installation)


def on_forge(forge: RestForge, git: Git, remote: Remote, installation: Installation) -> Iterator[Found]:
    """Yield what is left on the forge. A part that cannot be read is reported, and stops no other part."""
    parts: dict[str, Callable[[], Iterator[Found]]] = {
        "required checks": lambda: _required_checks(forge, installation),
        "pull requests": lambda: _open_pulls(forge, installation),
        "branches": lambda: _remote_refs(git, remote, installation),
        "labels": lambda: _labels(forge, installation),
    }
    for name, find in parts.items():
        try:
            yield from find()
        except LockstepError as error:
            yield "unchecked", f"{name} ({error})"


def _required_checks(forge: RestForge, installation: Installation) -> Iterator[Found]:
    def is_reported(check: str, *, by_lockstep: bool) -> bool:
        workflows = (each for each in installation.workflows if each.is_generated == by_lockstep)
        return any(forge.job_satisfies(check, *job) for workflow in workflows for job in workflow.jobs())

    branch = parse(forge.api.get(forge.path), _Repository).default_branch
    for check in forge.required_checks(branch):
        if is_reported(check, by_lockstep=True) and not is_reported(check, by_lockstep=False):
            yield "required-checks", check


def _open_pulls(forge: RestForge, installation: Installation) -> Iterator[Found]:
    for pull in activity.open_pulls(forge):
        if _is_our_branch(pull.branch, installation):
            yield "pull-requests", f"#{pull.number}"


def _remote_refs(git: Git, remote: Remote, installation: Installation) -> Iterator[Found]:
    patterns = ("refs/heads/*", "refs/lockstep/*")
    listed = git.run("ls-remote", remote.url, *patterns, env=remote.env, timeout=60).decode(errors="replace")
    return _among_refs((line.partition("\t")[2] for line in listed.splitlines()), installation)


def _among_refs(refs: Iterable[str], installation: Installation) -> Iterator[Found]:
    for ref in refs:
        branch = ref.removeprefix("refs/heads/")
        if ref in (store.REF, store.FALLBACK_REF):
            yield "ledger", branch
        elif ref == halt.REF:
            yield "halt", ref
        elif branch != ref and _is_our_branch(branch, installation):
            yield "branches", branch


def _is_our_branch(branch: str, installation: Installation) -> bool:
    # A spec's own prefix, such as `bot/`, may be shared with others, so the strategy's name must follow it.
    prefixes = [f"{plan.proposals.branch_prefix}{plan.strategy}/" for plan in installation.plans]
    return branch != SYNC_BRANCH and branch.startswith((Proposals().branch_prefix, *prefixes))


def _labels(forge: RestForge, installation: Installation) -> Iterator[Found]:
    triggers = [plan.on.label for plan in installation.plans if plan.on.label]
    for name in sorted(label.name for label in forge.labels()):
        if is_control_label(name, triggers):
            yield "labels", name
