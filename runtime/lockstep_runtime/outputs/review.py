"""The `review` output: posts the run's summary and its line comments as a review of the pull request."""

from collections.abc import Iterator, Sequence

from lockstep_runtime.errors import Refused
from lockstep_runtime.handoff import HandOff, ReviewComment
from lockstep_runtime.job.context import Job
from lockstep_runtime.outputs.interfaces import BadRequest, Clean, Publishing, Staging, Subject
from lockstep_runtime.outputs.output import StagedOutput
from lockstep_runtime.plan import Plan
from lockstep_runtime.text.limits import SENTENCE, SUMMARY

MAX_COMMENTS = 30


class Review(StagedOutput[ReviewComment]):
    name = "review"
    publish_order = 60
    item_type = ReviewComment
    tool = "review_comment"
    handoff_field = "review"
    open_to_strangers = True
    needs_ticket = True
    reviews = True

    def permissions(self, plan: Plan, writes_to_ticket: bool) -> dict[str, str]:
        return {"pull-requests": "submit the review"}

    def check_run(self, job: Job, subject: Subject) -> None:
        """Refuse a run that has no pull request, but only if a review is the plan's sole output."""
        if job.plan.outputs == (self.name,) and subject.pull is None:
            raise Refused(
                f"{job.plan.strategy} only writes reviews, and this run is not about a pull request",
                code="review-needs-pull-request",
            )

    def stage(self, staging: Staging[ReviewComment], path: str, line: int, body: str) -> str:
        """Comment on one line of the pull request's diff. `line` is its number in the new file, or in a
        deleted file its number in the old one."""
        is_on_deleted_file = line > 0 and path in staging.deleted_paths()
        if line not in staging.commentable_lines().get(path, ()) and not is_on_deleted_file:
            raise BadRequest(f"The diff has no line {line} in {path}. Use a number that the diff shows.")
        if not body.strip():
            raise BadRequest("The comment is empty.")
        if len(staging.items) >= MAX_COMMENTS:
            raise BadRequest(f"A review may have {MAX_COMMENTS} comments at most.")
        staging.add(ReviewComment(path, line, body))
        return "Staged. It is posted with the review."

    def limit(self, plan: Plan) -> int:
        return MAX_COMMENTS

    def bounded(self, plan: Plan, items: Sequence[ReviewComment], clean: Clean) -> list[ReviewComment]:
        return [
            ReviewComment(clean(comment.path, SENTENCE), comment.line, clean(comment.body, SUMMARY))
            for comment in items[: MAX_COMMENTS + 1]
        ]

    def problems(self, plan: Plan, subject: Subject, items: Sequence[ReviewComment]) -> Iterator[str]:
        """Refuse line comments in a run that has no pull request. Their lines are not checked here."""
        if items and subject.pull is None:
            yield "it has review comments, but the run is not about a pull request"

    def publish(self, publisher: Publishing, handoff: HandOff) -> None:
        """Submit the review if the run succeeded, or if it staged line comments before it ended."""
        pull = publisher.approval.pull
        if pull and (self.items(handoff) or handoff.status == "succeeded"):
            with publisher.step("submit the review", essential=True):
                publisher.submit_review(pull, handoff)


OUTPUT = Review()
