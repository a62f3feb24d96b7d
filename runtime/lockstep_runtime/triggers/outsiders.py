"""Keep what outsiders wrote away from runs that can commit.

Anyone who can read a repository can open a pull request from one of its branches, and can edit that
pull request's title and body at any time.
"""

from itertools import chain

from msgspec.structs import replace

from lockstep_runtime import outputs
from lockstep_runtime.forge import activity
from lockstep_runtime.forge.interface import Forge
from lockstep_runtime.forge.payloads import pull_from
from lockstep_runtime.job.context import Job
from lockstep_runtime.triggers.approval import Approval, is_by_insider

WITHHELD_TITLE = "A pull request"
WITHHELD_BODY = "Its title and description are withheld: its author is not known to have write access."
WITHHELD_LOG = (
    "The log is withheld, because it may quote a pull request whose author does not have write access. "
    "Run the tests to see the failure."
)


def without_outside_text(job: Job, approval: Approval) -> Approval:
    """Remove the title and body of an outsider's pull request, if the run could commit to it."""
    ticket, pull = approval.ticket, approval.pull
    if not (ticket and pull and outputs.commits(job.plan) and activity.remote_forge(job.forge)):
        return approval
    cannot_commit = pull.from_fork and not outputs.takes_merged_pulls(job.plan)
    if cannot_commit or is_by_insider(job.forge, ticket):
        return approval
    return replace(approval, ticket=replace(ticket, title=WITHHELD_TITLE, body=WITHHELD_BODY))


def has_outside_pull(forge: Forge, commit: str) -> bool:
    """Whether an outsider's pull request is at `commit`, so that a CI log of that commit may quote it."""
    if (rest := activity.remote_forge(forge)) is None:
        return False
    # A fork's pull request counts too, since it can point at a commit of this repository.
    still_open = map(pull_from, rest.api.pages(f"{rest.path}/pulls", {"state": "open"}))
    pulls = chain(still_open, activity.recently_closed_pulls(rest))
    return any(pull.head == commit and not is_by_insider(forge, pull) for pull in pulls)
