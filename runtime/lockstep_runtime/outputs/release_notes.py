"""The `release-notes` output: puts the run's summary in a draft release for the tag that started the run."""

from collections.abc import Iterator

from lockstep_runtime.errors import Refused
from lockstep_runtime.handoff import HandOff
from lockstep_runtime.job.context import Job
from lockstep_runtime.outputs.interfaces import Entry, Publishing, SpecProblem, Subject
from lockstep_runtime.outputs.output import Output
from lockstep_runtime.plan import Plan
from lockstep_runtime.text.limits import SUMMARY


class ReleaseNotes(Output):
    name = "release-notes"
    publish_order = 30
    stands_alone = True

    def spec_problems(self, entry: Entry) -> Iterator[SpecProblem]:
        if not entry.on.tag:
            yield SpecProblem(
                code="release-notes-need-tag",
                cause="release notes are for a tag",
                fix='add `on: {tag: "v*"}`',
            )

    def permissions(self, plan: Plan, writes_to_ticket: bool) -> dict[str, str]:
        return {"contents": "draft the release, and add the record"}

    def check_run(self, job: Job, subject: Subject) -> None:
        """Refuse a run that has no tag, or whose release is already published."""
        # Importing the HTTP client would slow down every compile.
        from lockstep_runtime.forge.rest import RestForge

        if not job.event.tag:
            raise Refused(
                f"{job.plan.strategy} writes release notes, and this run is not about a tag",
                code="release-notes-need-tag",
            )
        release = job.forge.release(job.event.tag) if isinstance(job.forge, RestForge) else None
        if release and not release.draft:
            raise Refused(f"the release {release.tag_name} is published already", code="release-published")

    def publish(self, publisher: Publishing, handoff: HandOff) -> None:
        tag = publisher.job.event.tag
        if publisher.record.status == "succeeded" and tag and handoff.summary:
            with publisher.step("draft the release", essential=True):
                notes = publisher.document(handoff.summary, SUMMARY)
                publisher.job.forge.draft_release(tag, publisher.with_footer(notes))


OUTPUT = ReleaseNotes()
