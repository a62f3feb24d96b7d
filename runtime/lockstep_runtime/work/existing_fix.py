"""Stops a labelled run, once, if a person's open pull request will close its ticket already."""

import re
from itertools import islice

from lockstep_runtime import outputs
from lockstep_runtime.errors import Refused
from lockstep_runtime.forge.interface import Pull
from lockstep_runtime.forge.payloads import pull_from
from lockstep_runtime.forge.rest import RestForge
from lockstep_runtime.job.context import Job
from lockstep_runtime.text.closing_words import CLOSING_WORD
from lockstep_runtime.triggers.approval import Approval
from lockstep_runtime.triggers.label_history import HOW_TO_RENEW

SEARCHED_PULLS = 500
# A forge reads no closing word in a comment, which is where templates keep their examples, or in code.
_NOT_PROSE = re.compile(r"<!--.*?(?:-->|\Z)|```.*?(?:```|\Z)|`[^`\n]*`", re.DOTALL)


def check(job: Job, forge: RestForge, approval: Approval) -> None:
    """Raise `Refused` if the run would propose a duplicate, unless an earlier run has said so.

    Only the work job checks this, so a pull request that is opened later loses no paid change.
    """
    number = approval.number
    is_first_try = approval.label_event and not (approval.attempt or approval.parked or approval.pull)
    if not (number and is_first_try and outputs.proposes(job.plan)):
        return
    listed = islice(forge.api.pages(f"{forge.path}/pulls", {"state": "open"}), SEARCHED_PULLS)
    fixes = [
        pull.number
        for pull in map(pull_from, listed)
        if _is_by_a_person(job, pull) and job.is_trunk(pull.base_branch) and closes(pull, forge.repo, number)
    ]
    if fixes and not _was_said(job, number):
        raise Refused(
            f"the open pull request #{min(fixes)} will close this ticket already, so nothing was spent; "
            f"to have a change proposed anyway, {HOW_TO_RENEW}",
            code="ticket-has-pull-request",
        )


def closes(pull: Pull, repo: str, ticket: int) -> bool:
    """Whether the pull request's title or description says that it closes the ticket of `repo`."""
    name = re.escape(repo)
    reference = rf"(?:#|GH-|{name}#|https?://\S{{1,200}}/{name}/issues/){ticket}\b"
    prose = _NOT_PROSE.sub("…", f"{pull.title}\n{pull.body}")
    return re.search(rf"{CLOSING_WORD}:?[ \t]+{reference}", prose) is not None


def _is_by_a_person(job: Job, pull: Pull) -> bool:
    is_proposal = not pull.from_fork and pull.branch.startswith(job.plan.branch_for("", None))
    return not (pull.by_bot or is_proposal)


def _was_said(job: Job, number: int) -> bool:
    said = (job.plan.strategy, number, "ticket-has-pull-request")
    return any((record.strategy, record.ticket, record.code) == said for record in job.ledger.survey()[0])
