"""Read what lockstep's files say about its use of a repository. Any of them may be damaged or missing."""

import contextlib
import posixpath
from collections.abc import Iterator
from dataclasses import dataclass

from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError

from lockstep import build
from lockstep.changes import snapshots
from lockstep.files import SPEC, Files, RepositoryOnlyFiles, Revision
from lockstep.spec.remote import offline
from lockstep.workflow import render
from lockstep_runtime.errors import BadInput
from lockstep_runtime.forge.registry import FORGES
from lockstep_runtime.git.repository import Git
from lockstep_runtime.plan import ForgeKind, Plan


@dataclass(frozen=True)
class Workflow:
    """A workflow file, whether lockstep's or the repository's own."""

    path: str
    text: str
    is_generated: bool

    def jobs(self) -> list[tuple[str, str]]:
        """Return the workflow's name with each job's name, as the forge shows them on a pull request."""
        try:
            data = YAML(typ="base").load(self.text)
            title = data.get("name", posixpath.basename(self.path))
            return [(str(title), str(job.get("name", key))) for key, job in data["jobs"].items()]
        except (YAMLError, AttributeError, KeyError, TypeError, RecursionError):
            return []  # The forge cannot run such a file either.


@dataclass(frozen=True)
class Installation:
    """The plans and workflows of a repository, as they were before the removal."""

    plans: tuple[Plan, ...]
    workflows: tuple[Workflow, ...]
    sources: tuple[str, ...]  # The repository's own policies, strategies and skills that the spec names.

    @property
    def forge(self) -> ForgeKind | None:
        """The kind of forge that the workflows were compiled for, or None if no file tells."""
        folders = {posixpath.dirname(each.path) for each in self.workflows if each.is_generated}
        kinds = [forge.kind for forge in FORGES.values() if forge.workflow.folder in folders]
        return next(iter(kinds), None)


def installation_in(files: Files) -> Installation:
    """Read the installation from `files`, without using the network."""
    plans: dict[str, Plan] = {}
    sources: set[str] = set()
    with contextlib.suppress(BadInput):
        resolution = build.resolve(RepositoryOnlyFiles(files), fetch=offline)
        plans |= resolution.plans
        # A plan protects the files that it was built from, in addition to those that a rule names.
        for request in resolution.requests:
            by_rule = request.rules["protect"].value
            sources |= {glob for glob in plans[request.name].protect if glob not in by_rule}
    with contextlib.suppress(BadInput):
        plans |= snapshots.committed(files).plans
    paths = sorted(glob[1:].replace("\\", "") for glob in sources if glob.startswith("/"))
    return Installation(tuple(plans.values()), tuple(_workflows(files)), tuple(paths))


def last_installation(files: Files, git: Git | None) -> Installation:
    """Read the installation from a working tree or, after a removal, from the last commit that had one.

    That lets a second `lockstep remove` say what is still left on the forge.
    """
    found = installation_in(files)
    if found.forge or not git or not git.resolve("HEAD"):
        return found
    last_change = git.text("rev-list", "-1", "HEAD", "--", SPEC)
    for revision in ("HEAD", f"{last_change}^") if last_change else ():
        with contextlib.suppress(BadInput):
            if (earlier := installation_in(Revision(git, revision))).forge:
                ours = (each for each in earlier.workflows if each.is_generated)
                return Installation(earlier.plans, (*ours, *found.workflows), earlier.sources)
    return found


def _workflows(files: Files) -> Iterator[Workflow]:
    for path in (path for folder in render.FOLDERS for path in files.under(folder)):
        with contextlib.suppress(BadInput):
            if path.endswith((".yml", ".yaml")) and (content := files.read(path)):
                is_ours = posixpath.basename(path).startswith("lockstep-") and render.is_generated(content)
                yield Workflow(path, content.decode(errors="replace"), is_ours)
