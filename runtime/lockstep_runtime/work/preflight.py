"""What would waste the run, as far as a token that only reads can tell before any money is spent."""

from lockstep_runtime import ledger
from lockstep_runtime.errors import Refused
from lockstep_runtime.forge.branch_rules import SIGNED, obstacles
from lockstep_runtime.forge.rest import RestForge
from lockstep_runtime.job import Job
from lockstep_runtime.triggers.approval import Approval


def check(job: Job, approval: Approval) -> None:
    plan, forge, pull = job.plan, job.forge, approval.pull
    branch = pull.branch if approval.revises and pull else plan.branch_for(job.run, approval.number)
    ledger.check_room(job.git, job.remote, branch)
    if plan.outputs == ("review",) and pull is None:
        raise Refused(f"{plan.strategy} only writes reviews, and this run is not about a pull request")
    if not isinstance(forge, RestForge):
        return
    if forge.repository.archived:
        raise Refused("the repository is archived, so nothing can be written to it")
    if plan.proposes and not forge.repository.has_pull_requests:
        raise Refused("pull requests are turned off in the repository's settings")
    exists = {ledger.BRANCH: bool(job.git.tip(job.remote, ledger.REF))}
    # An identity may be allowed to bypass a rule, and this job does not hold its token.
    if plan.proposes and (plan.jobs.identity is None or job.event.kind == "local"):
        exists[branch] = approval.revises
    for name in exists:
        if rules := obstacles(forge, name, signed=job.notary is not None, exists=exists[name]):
            why = "; only GitHub, in a workflow, signs lockstep's commits" * (SIGNED in rules)
            raise Refused(
                f"a rule of the forge would refuse the push to {name} ({', '.join(rules)}{why}). "
                "Leave lockstep's branches out of that rule"
            )
