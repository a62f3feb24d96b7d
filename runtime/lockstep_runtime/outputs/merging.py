"""The base class of outputs whose change begins as a merge or a cherry-pick that git makes."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

from lockstep_runtime.forge.interface import Pull
from lockstep_runtime.job.context import Job
from lockstep_runtime.outputs.interfaces import Entry, SpecProblem
from lockstep_runtime.outputs.output import Output

if TYPE_CHECKING:  # every compile loads the outputs, and git is slow to import
    from lockstep_runtime.git.merge import Merge


class Branches(NamedTuple):
    """The branches that a run needs, apart from its pull request's own."""

    work_on: str | None = None  # in place of the pull request's branch
    merge_in: str | None = None


class MergingOutput(Output):
    """An output that decides where a run starts, as well as where its change goes.

    The work job and the write job each call `merge`, so the hand-off never says what git merged.
    """

    commits = True
    needs_ticket = True
    takes_merged_pulls = False  # the run's pull request is closed, and a maintainer has accepted its code

    def spec_problems(self, entry: Entry) -> Iterator[SpecProblem]:
        if not entry.only_on_command:
            yield SpecProblem(
                code="merge-output-misused",
                cause=f"only a writer's command under a pull request can ask for the `{self.name}` output",
                fix="give the entry `on: {command: /NAME}`, and no other trigger",
            )
        if others := [name for name in entry.committing_outputs if name != self.name]:
            yield SpecProblem(
                code="merge-output-misused",
                cause=f"`{self.name}` decides where the change goes, and so does `{others[0]}`",
                fix="keep one of the two",
            )
        if not entry.ends_with_passing_tests:
            yield SpecProblem(
                code="merge-output-misused",
                cause=f"the `{self.name}` output needs a change that passes the tests as they are",
                fix="give the last stage that writes `write: any` and `until: tests-pass`, "
                "and give no stage another check or `change: optional`",
                is_absence=True,
            )

    def branches(self, job: Job, pull: Pull) -> Branches:
        """Return the branches that the run needs. A bad request is left for `merge` to refuse."""
        raise NotImplementedError

    def merge(self, job: Job, pull: Pull, base: str, merged_with: str | None) -> Merge:
        """Return what git makes of the request, or raise `Refused` with the reply.

        `base` is the commit to work on, and `merged_with` is the commit of the branch to merge in.
        """
        raise NotImplementedError
