"""Writes an admitted run's outputs to the forge. Each write is idempotent, so a re-run does only the rest."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

from msgspec.structs import replace

from lockstep_runtime import outputs
from lockstep_runtime.errors import LockstepError, Refused
from lockstep_runtime.forge import labels
from lockstep_runtime.forge.interface import Pull, PullRequestsOff, Ticket
from lockstep_runtime.handoff import HandOff, NewTicket
from lockstep_runtime.job import smoke
from lockstep_runtime.job.context import Job
from lockstep_runtime.job.proposals import open_proposals
from lockstep_runtime.ledger import parked_runs
from lockstep_runtime.outputs import push
from lockstep_runtime.record import Finding, Record, Status
from lockstep_runtime.text.limits import SENTENCE, SUMMARY
from lockstep_runtime.triggers import destination
from lockstep_runtime.triggers.approval import Approval
from lockstep_runtime.write import markdown_parts, sanitize
from lockstep_runtime.write.bounds import bounded_text
from lockstep_runtime.write.publish import branch, branch_notice, proposal, review, tickets
from lockstep_runtime.write.verdict import rerun_can_help

COMPARED_PROPOSALS = 10
OFFERED_DIFF = 8_000


@dataclass
class Publisher:
    """Performs one run's writes, and updates `record` and `news` as each completes.

    `news` holds the paragraphs for the single comment on the ticket. Outputs know this class as `Publishing`,
    which documents the methods that they call.
    """

    job: Job
    approval: Approval
    record: Record
    news: list[str] = field(default_factory=list)
    reviewed: bool = False
    must_announce: bool = False  # the change was meant for someone's branch, so its author must be told
    _notice: int | None = None
    _has_tried_delivery: bool = False

    def publish(self, handoff: HandOff) -> None:
        """Write each of the plan's outputs, start any next attempt, and add a parked run's question."""
        job = self.job
        for output in sorted(outputs.enabled(job.plan), key=lambda output: output.publish_order):
            output.publish(self, handoff)
        if tickets.could_escalate(job, self.approval, handoff):
            with self.step("start the next attempt"):
                self._escalate(handoff)
        if handoff.pause:
            self.news += [sanitize.prose(handoff.pause.question, SUMMARY), self._how_to_answer()]

    def swap_labels(self) -> None:
        """Replace the trigger label with the parked label, or remove the parked label after resuming."""
        number = self.approval.number
        trigger = self.job.plan.on.label
        if number is None:
            return
        with self.step("swap the labels"):
            if self.record.status == "parked":
                self.job.forge.add_labels(number, [labels.PARKED])
                if trigger:
                    self.job.forge.remove_label(number, trigger)
            elif self.approval.parked:
                self.job.forge.remove_label(number, labels.PARKED)

    @contextmanager
    def step(self, what: str, essential: bool = False) -> Iterator[None]:
        """Wrap one write. A failure that a re-run cannot fix is recorded, and the other writes go ahead.

        If an `essential` write fails, the run no longer counts as succeeded.
        """
        try:
            yield
        except LockstepError as error:
            if rerun_can_help(self.job, error):
                raise
            cause = bounded_text(str(error), SENTENCE, self.job.secrets)
            self._add_finding(Finding("write.failed", "error", where=what, text=cause))
            if essential and self.record.status == "succeeded":
                status: Status = "blocked" if isinstance(error, Refused) else "errored"
                reason = f"its checks were met, but lockstep could not {what}: {cause}"
                self.record = replace(
                    self.record, status=status, decided=False, reason=reason, code=error.code
                )
            else:
                failure = f"lockstep could not {what}: {markdown_parts.sentence(cause)}"
                self.news.append(markdown_parts.paragraphs(failure, markdown_parts.explain_hint(error.code)))

    def say(self, paragraph: str) -> None:
        self.news.append(paragraph)

    def note(self, finding: str, text: str) -> None:
        self._add_finding(Finding(finding, "info", text=text))

    def markdown(self, text: str, limit: int) -> str:
        return markdown_parts.report(self.job, text, limit)

    def document(self, text: str, limit: int) -> str:
        return markdown_parts.document(text, limit)

    def with_footer(self, body: str) -> str:
        return markdown_parts.paragraphs(body, markdown_parts.footer(self.record))

    def harmless_labels(self, names: Sequence[str]) -> list[str]:
        return tickets.harmless_labels(self.job, names)

    def file_ticket(self, ticket: NewTicket, position: int) -> None:
        self.say(f"Filed {self._record_filed(tickets.file_staged(self.job, ticket, position))}.")

    def close_replaced_tickets(self, new: Sequence[NewTicket]) -> None:
        tickets.close_replaced(self.job, new)

    def submit_review(self, pull: Pull, handoff: HandOff) -> None:
        review.submit(self.job, replace(pull, head=self.approval.base), handoff, self.record)
        self.reviewed = True

    def deliver_change(self, handoff: HandOff) -> bool:
        if not destination.can_deliver(self.job, self.approval):
            return False
        if not self._has_tried_delivery:
            self._has_tried_delivery = True
            with self.step("propose the change", essential=True):
                self._deliver(handoff)
        return True

    def announce_kept_change(self, handoff: HandOff) -> None:
        self.must_announce = True
        self._add_account(handoff)

    def _add_finding(self, finding: Finding) -> None:
        self.record = replace(self.record, findings=(*self.record.findings, finding))

    def _record_filed(self, filed: Ticket) -> str:
        """Add a filed ticket to the record, and return a reference to it for the comment."""
        if filed.number is None:
            return sanitize.code(filed.title)
        self.record = replace(self.record, filed=(*self.record.filed, filed.number))
        return f"#{filed.number}"

    def _deliver(self, handoff: HandOff) -> None:
        """Propose the change on a new branch, push it to an existing branch, or offer it to the author."""
        existing_branch = destination.existing_branch(self.job, self.approval)
        state = "its proof is weak" if handoff.proof.level == "weak" else "no test proves it"
        if self.approval.merged_with:
            self._deliver_merge(handoff, existing_branch)
        elif existing_branch is None:
            self._propose(handoff)
        elif not destination.may_push(self.job, handoff.proof):
            self._offer(handoff, f"Nobody asked for this change and {state}, so it was not pushed.")
        elif destination.would_merge_unproven(self.job, self.approval, handoff.proof):
            self._offer(handoff, f"Auto-merge is on, so this change was not pushed: {state}.")
        elif not destination.is_asked_for(self.job) and not self._can_announce():
            self._offer(handoff, "lockstep has nowhere to announce a push, so this change was not pushed.")
        else:
            self._push(handoff, existing_branch)

    def _deliver_merge(self, handoff: HandOff, name: str | None) -> None:
        """Push a proven merge commit to the branch `name`, or else to a branch of its own."""
        if name is None:  # a local run that publishes nothing
            self._set_merge_aside(handoff, None)
        elif handoff.proof.level == "weak":
            self._set_merge_aside(handoff, "The proof is weak, so the merge was not pushed to this branch.")
        else:
            try:
                self._push(handoff, name)
            except Refused as refusal:
                if refusal.code != "branch-moved":
                    raise
                why = "This branch moved while the run was working, so the merge was not pushed to it."
                self._set_merge_aside(handoff, why)

    def _set_merge_aside(self, handoff: HandOff, why: str | None) -> None:
        """Put the merge commit on a branch of its own, and say how to take it from there."""
        job, approval = self.job, self.approval
        self.must_announce = True
        name = self._own_branch()
        message = proposal.commit_message(job, approval, handoff)
        commit = branch.commit_to_branch(
            job, self.record, name, str(handoff.tree), message, None, merged_with=approval.merged_with
        )
        self.record = replace(self.record, branch=name, commit=commit, kept_change=False)
        command = f"git pull --no-rebase origin {name}" if job.remote else f"git merge {name}"
        where = f"It is on the branch {self._link(name)}. To take it, run {sanitize.code(command)}."
        self.news.append(f"{why or 'The merge is ready.'} {where}")
        self._add_account(handoff)

    def _can_announce(self) -> bool:
        return push.may_announce(self.job.plan) and self.conversation() is not None

    def conversation(self) -> int | None:
        """Return the ticket to comment on. For a branch without a pull request, file it on first use."""
        if self.approval.number is None and self._notice is None:
            with self.step("file a ticket for the branch"):
                self._notice = branch_notice.open_ticket(self.job)
        return self.approval.number or self._notice

    def _push(self, handoff: HandOff, name: str) -> None:
        job, approval = self.job, self.approval
        self.must_announce = outputs.pushes(job.plan)
        message = proposal.commit_message(job, approval, handoff)
        commit = branch.commit_to_branch(
            job,
            self.record,
            name,
            str(handoff.tree),
            message,
            approval.base,
            merged_with=approval.merged_with,
        )
        number = approval.pull.number if approval.pull else None
        self.record = replace(self.record, branch=name, commit=commit, kept_change=False, pull_request=number)
        why = " for the review comments" if approval.revises else ""
        self.news.append(f"Pushed {commit}{why}.")
        if job.event.kind == "ci-failed" and job.proposer is None:
            self.news.append("A push with the job's own token starts no workflow, so CI has not run on it.")
        self._add_account(handoff)

    def _offer(self, handoff: HandOff, held_back: str) -> None:
        """Offer the change to the branch's author as a pull request, or else as a diff, without pushing."""
        job = self.job
        self.must_announce = True
        self.news.append(held_back)
        if outputs.opens_pull_requests(job.plan) and self._has_room_for_a_proposal():
            self._propose(handoff, held_back)
            return
        self._add_account(handoff)
        patch = job.git.patch(self.approval.base, str(handoff.tree)).decode(errors="replace")
        self.news.append(sanitize.block(bounded_text(patch, OFFERED_DIFF, job.secrets), OFFERED_DIFF, "diff"))

    def _has_room_for_a_proposal(self) -> bool:
        plan = self.job.plan
        if not outputs.counts_proposals(plan):
            return True
        # A write job that is run again may find its own pull request.
        others = [pull for pull in open_proposals(self.job) if pull.branch != self._own_branch()]
        return len(others) < plan.limits.max_open

    def _add_account(self, handoff: HandOff) -> None:
        if outputs.comments(self.job.plan):
            self.news.append(proposal.describe_change(self.job, self.approval, handoff))

    def _own_branch(self) -> str:
        name = self.job.plan.branch_for(self.job.run, self.approval.number)
        return name + smoke.BRANCH_SUFFIX if self.job.plan.engine.definition.is_smoke_test else name

    def _propose(self, handoff: HandOff, held_back: str | None = None) -> None:
        """Push the change to a new branch, and open its pull request."""
        job, approval = self.job, self.approval
        name = self._own_branch()
        if not (held_back or approval.ticket) and self._is_proposed_already(handoff, name):
            return
        message = proposal.commit_message(job, approval, handoff)
        target = approval.branch if approval.merge else None
        commit = branch.commit_to_branch(
            job, self.record, name, str(handoff.tree), message, None, target=target
        )
        self.record = replace(self.record, branch=name, commit=commit, kept_change=False)
        body = proposal.description(job, approval, handoff, self.record, held_back)
        title = proposal.title(job, approval, handoff)
        weak = handoff.proof.level == "weak"
        try:
            pull = (job.proposer or job.forge).open_pull(
                name, approval.branch or job.target, title, body, weak or smoke.is_requested(job.event)
            )
        except PullRequestsOff as error:
            cause = bounded_text(str(error), SENTENCE, job.secrets)
            self._add_finding(Finding("write.pull_requests_off", where=name, text=cause))
            self.news += [
                f"The change is on the branch {self._link(name)}. lockstep may not open its pull request, "
                f"so open it from there. For next time: {markdown_parts.sentence(cause)}",
            ]
            self._add_account(handoff)
        except LockstepError:
            self.news.append(f"The change is on the branch {self._link(name)}.")
            raise
        else:
            self.record = replace(self.record, pull_request=pull.number or None)
            what = f"#{pull.number}" if pull.number else f"the branch {self._link(name)}"
            self.news.append(f"Proposed {what}{', as a draft because the proof is weak' if weak else ''}.")
            self._follow_conventions(pull.number)

    def _is_proposed_already(self, handoff: HandOff, own: str) -> bool:
        """Whether an open proposal already holds this change. If so, point the record at that proposal.

        A run with no ticket may well make the same change as the previous run.
        """
        git = self.job.git
        others = [pull for pull in open_proposals(self.job) if pull.branch != own]
        for pull in others[:COMPARED_PROPOSALS]:
            git.ensure_commit(self.job.remote, pull.head)
            if git.tree_with(pull.head, handoff.change) == git.resolve(f"{pull.head}^{{tree}}"):
                self.record = replace(
                    self.record, branch=pull.branch, pull_request=pull.number or None, kept_change=False
                )
                self._add_finding(Finding("write.proposed_already", "info", where=pull.branch))
                return True
        return False

    def _follow_conventions(self, number: int) -> None:
        """Add the project's labels and reviewers to the pull request."""
        wanted = self.job.plan.proposals
        forge = self.job.forge
        with self.step("label the proposal"):
            forge.add_labels(number, tickets.harmless_labels(self.job, wanted.labels))
        # GitHub's automatic token cannot see teams, and one unknown team would fail the whole request.
        teams = [name for name in wanted.reviewers if "/" in name]
        people = [name for name in wanted.reviewers if name not in teams]
        for asker, names in ((forge, people), (self.job.proposer or forge, teams)):
            if names:
                with self.step(f"ask {', '.join(names)} for a review"):
                    asker.request_reviews(number, names)

    def _link(self, name: str) -> str:
        url = self.job.forge.branch_url(name)
        return f"[{sanitize.code(name)}]({url})" if url else sanitize.code(name)

    def _escalate(self, handoff: HandOff) -> None:
        """File and start the next attempt, or say that a person is needed if no attempts are left."""
        most = self.job.plan.limits.attempts
        if self.approval.attempt >= most:
            self.news.append(f"**A person is needed.** `attempts` is {most}, so nothing more is filed.")
            return
        filed = tickets.file_attempt(self.job, self.approval, handoff, self.record)
        self.news.append(
            f"Filed {self._record_filed(filed)} for attempt {self.approval.attempt + 1} of {most}."
        )
        if filed.number is not None:
            tickets.start_attempt(self.job, self.approval, filed, filed.number)

    def _how_to_answer(self) -> str:
        label = self.job.plan.on.label
        run = self.job.run
        options = f"reply here and then put the label {sanitize.code(label)} back, or " if label else ""
        if comment_command := self.job.plan.on.command:
            options += f"reply with {sanitize.code(comment_command)} and your answer, or "
        command = f'`lockstep resume {run} --answer "…"`'
        return f"To go on, {options}run {command} in a clone.\n\n{parked_runs.question_marker(run)}"
