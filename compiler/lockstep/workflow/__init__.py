"""From plans to the files that a forge runs."""

from collections.abc import Mapping

from lockstep.workflow import archive, render
from lockstep_runtime.errors import BadInput
from lockstep_runtime.plan import ForgeKind, Plan

FOLDERS: dict[ForgeKind, str] = {"github": ".github/workflows", "forgejo": ".forgejo/workflows"}
GITEA_FOLDER = ".gitea/workflows"  # Gitea runs Forgejo's workflows, but does not look in its folder
CHECK_WORKFLOW = "lockstep-check.yml"

_ATTRIBUTES = f"""{render.MARK} Do not edit.
# These files are pinned by hash, so git must keep their bytes as they are.
* -text -filter
*.whl binary
"""


def files(plans: Mapping[str, Plan], folder: str | None = None) -> dict[str, bytes]:
    """Every generated file but the plans themselves, by its path in the repository."""
    made: dict[str, bytes] = {}
    is_gitea = folder == GITEA_FOLDER
    for plan in plans.values():
        if plan.workflow == CHECK_WORKFLOW:
            raise BadInput(f"{CHECK_WORKFLOW} is lockstep's own; give the strategy `check` another name")
        made[f"{folder or FOLDERS[plan.forge]}/{plan.workflow}"] = render.workflow(plan, is_gitea).encode()
        if plan.jobs.runtime is None:
            made[archive.PATH] = archive.content()
    if plans:
        first = plans[min(plans)]
        made[f"{folder or FOLDERS[first.forge]}/{CHECK_WORKFLOW}"] = render.check_workflow(
            first, is_gitea
        ).encode()
        made[".lockstep/.gitattributes"] = _ATTRIBUTES.encode()
    return made


def is_generated(content: bytes) -> bool:
    """Whether some version of `files` made this, so that it may be replaced or removed."""
    return content.removeprefix(b"\xef\xbb\xbf").startswith(render.MARK.encode()) or archive.is_one(content)
