"""Says how a change relates to git's own merge. The write job works this out, and not the model."""

from lockstep_runtime.git.merge import Merge, edits_outside_conflicts
from lockstep_runtime.handoff import HandOff
from lockstep_runtime.job.context import Job
from lockstep_runtime.triggers.approval import Approval
from lockstep_runtime.write import sanitize
from lockstep_runtime.write.markdown_parts import bullets, paragraphs

SHOWN_FILES = 50


def account(job: Job, approval: Approval, merge: Merge, handoff: HandOff) -> str:
    """Return Markdown that names what was merged, and every file that is not as git merged it."""
    branch = sanitize.code(approval.branch or "")
    if merge.is_pick:
        opening = f"Backport of #{approval.number} ({merge.theirs}) to {branch}."
    else:
        opening = f"This merges {merge.theirs} into {branch}."
    extra = [file.path for file in edits_outside_conflicts(job.git, merge, str(handoff.tree))]
    if not (merge.conflicts or extra):
        unaided = "" if handoff.turns else " No model was called."
        return f"{opening} It is exactly what git's cherry-pick gives.{unaided}"
    return paragraphs(
        opening,
        _listed("The model resolved conflicts in these files:", list(merge.conflicts)),
        _listed("These files had no conflict, and the model changed them:", extra),
        "Every other file is exactly as git merged it.",
    )


def _listed(heading: str, paths: list[str]) -> str | None:
    return paragraphs(heading, bullets(list(map(sanitize.code, paths)), SHOWN_FILES)) if paths else None
