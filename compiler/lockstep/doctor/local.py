"""The checks that need nothing but the checkout."""

from collections.abc import Iterator
from pathlib import PurePosixPath

from lockstep.changes import policy_copies
from lockstep.diagnostics import listed
from lockstep.doctor.findings import Diagnosis, LocalRepo, Status
from lockstep.files import SPEC, Revision, with_lf
from lockstep.local import generated
from lockstep_runtime.ledger import halt
from lockstep_runtime.text.truncate import join_names
from lockstep_runtime.triggers.label_history import template_with


def drift(checkout: LocalRepo) -> Iterator[Diagnosis]:
    """Check that the generated files match the spec."""
    edits = generated.drift(checkout.files, checkout.generated)
    if edits and not policy_copies.can_stay(checkout.files, edits, checkout.resolution):
        paths = [edit.path for edit in edits]
        yield Diagnosis(
            "problem",
            f"out of date with the spec: {join_names(paths)}",
            "run `lockstep compile`",
            code="generated-file-stale",
        )
    else:
        yield Diagnosis("ok", "the generated files match the spec")


def committed(checkout: LocalRepo) -> Iterator[Diagnosis]:
    """Check that the spec and the generated files are committed."""
    head = checkout.git.resolve("HEAD^{commit}")
    paths = differing_paths(checkout, head) if head else [SPEC, *checkout.generated]
    if not paths:
        yield Diagnosis("ok", "the spec and the generated files are committed")
    elif ignored := checkout.git.run("check-ignore", "--", *paths, fine=(0, 1)).decode().splitlines():
        yield Diagnosis(
            "problem",
            f"git ignores {join_names(ignored)}",
            "`git add --force` them, and commit",
            code="generated-file-ignored",
        )
    else:
        yield Diagnosis(
            "problem",
            f"not committed: {join_names(paths)}",
            "commit the spec and the generated files",
            code="not-committed",
        )


def differing_paths(checkout: LocalRepo, commit: str) -> list[str]:
    """Return the paths where `commit` differs from the working tree's spec and generated files.

    The working tree's files are compared as they are, even if they have drifted from the spec.
    """
    wanted = {SPEC: b"", **checkout.generated}
    here = {path: with_lf(checkout.files.read(path) or content) for path, content in wanted.items()}
    return [edit.path for edit in generated.drift(Revision(checkout.git, commit), here)]


def hidden_workflows(checkout: LocalRepo) -> Iterator[Diagnosis]:
    """Check that lockstep's workflow folder does not make the forge ignore other workflows."""
    ours, later = checkout.profile.workflow.folder, checkout.profile.workflow.fallback_folders
    if not later:
        return

    def workflows(folder: str) -> list[PurePosixPath]:
        paths = map(PurePosixPath, checkout.files.under(folder))
        return [p for p in paths if p.suffix in (".yml", ".yaml") and not p.name.startswith("lockstep-")]

    beside = {path.name for path in workflows(ours)}
    if hidden := [str(path) for folder in later for path in workflows(folder) if path.name not in beside]:
        # Where the repository keeps workflows of its own in both, the others may be for a mirror.
        status: Status = "warning" if beside else "problem"
        yield Diagnosis(
            status,
            f"{ours} hides {join_names(hidden)}",
            f"move what should still run to {ours}",
            code="workflows-hidden",
        )
    else:
        yield Diagnosis("ok", f"{ours} hides no workflow")


def templates(checkout: LocalRepo) -> Iterator[Diagnosis]:
    """Check that no issue template applies a label that starts a run."""
    head = checkout.git.resolve("HEAD^{commit}")
    if not head:
        return
    for label in checkout.trigger_labels:
        if path := template_with(checkout.git, "HEAD", label):
            message = f"{path} applies `{label}`, and a run that a template starts is refused"
            yield Diagnosis(
                "warning", message, "take the label out of the template", code="template-applies-label"
            )
        else:
            yield Diagnosis("ok", f"no template applies `{label}`")


def bot_token(checkout: LocalRepo) -> Iterator[Diagnosis]:
    """Check that each strategy that opens pull requests has a bot token, on a forge that needs one."""
    if checkout.profile.allow_pull_requests or not checkout.proposing:
        return
    if without := [plan.strategy for plan in checkout.proposing if not plan.jobs.identity]:
        yield Diagnosis(
            "problem",
            f"{listed(without)} has no bot token, and the automatic token cannot open a pull request",
            "give a bot account write access, store its token as a secret, "
            "and add `identity: {token-secret: NAME}` to the spec",
            code="bot-token-required",
        )
    else:
        yield Diagnosis("ok", "a bot account opens the proposals")


def halted_here(checkout: LocalRepo) -> Iterator[Diagnosis]:
    """Warn if a kill switch in this clone or this shell would stop local runs."""
    if why := halt.halted(checkout.git, None):
        yield Diagnosis(
            "warning", f"{why}, which stops `lockstep run`", "run `lockstep halt --clear`", code="runs-halted"
        )
    if why := halt.disabled(checkout.env):
        yield Diagnosis(
            "warning", f"{why} in this shell, which stops `lockstep run`", "unset it", code="runs-disabled"
        )
