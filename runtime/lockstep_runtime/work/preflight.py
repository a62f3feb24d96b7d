"""Refuse a run whose result could not be delivered, as far as a read-only token can tell in advance."""

from lockstep_runtime import outputs
from lockstep_runtime.errors import Refused
from lockstep_runtime.forge.branch_rules import SIGNED, blocking_rules, rules_blocking_everyone
from lockstep_runtime.forge.rest import RestForge
from lockstep_runtime.job.context import Job
from lockstep_runtime.job.proposals import open_proposals
from lockstep_runtime.ledger import store as ledger
from lockstep_runtime.outputs import push
from lockstep_runtime.text.truncate import pluralize
from lockstep_runtime.triggers import destination
from lockstep_runtime.triggers.approval import Approval
from lockstep_runtime.work import existing_fix


def check(job: Job, approval: Approval) -> None:
    """Raise `Refused`, before any money is spent, if the run's outputs could not be written."""
    plan = job.plan
    forge = job.forge
    existing_branch = destination.existing_branch(job, approval)
    branch = existing_branch or plan.branch_for(job.run, approval.number)
    ledger.check_branch_conflicts(job.git, job.remote, branch)
    for output in outputs.enabled(plan):
        output.check_run(job, approval)
    _check_destination(job, approval, existing_branch)
    if not isinstance(forge, RestForge):
        return
    if forge.repository.archived:
        raise Refused(
            "the repository is archived, so nothing can be written to it", code="repository-archived"
        )
    if outputs.proposes(plan) and not forge.repository.has_pull_requests:
        raise Refused(
            "pull requests are turned off in the repository's settings", code="pull-requests-disabled"
        )
    existing_fix.check(job, forge, approval)
    if existing_branch and plan.mode == "live" and not destination.is_asked_for(job):
        _check_author_can_be_notified(job, forge, approval)
    signed = job.signer is not None
    has_ledger = bool(job.git.tip(job.remote, ledger.REF))
    _refuse_push(
        ledger.BRANCH, blocking_rules(forge, ledger.BRANCH, signed=signed, exists=has_ledger, repeatedly=True)
    )
    if not (outputs.proposes(plan) or (existing_branch and plan.mode == "live")):
        return
    if plan.jobs.identity is None or job.event.kind == "local":
        _refuse_push(branch, blocking_rules(forge, branch, signed=signed, exists=existing_branch is not None))
    else:
        # An identity may be allowed to bypass a rule, and this job does not hold its token.
        _refuse_push(branch, rules_blocking_everyone(forge, branch))


def _check_author_can_be_notified(job: Job, forge: RestForge, approval: Approval) -> None:
    """Refuse the run if the branch's author could not be told of the change.

    A change that nobody asked for, and that nobody would hear about, is not worth paying for.
    """
    plan = job.plan
    can_file = push.may_file_notice(plan) and forge.repository.has_issues
    if can_file or (approval.number and push.may_announce(plan)):
        return
    if outputs.proposes(plan) and (
        not outputs.counts_proposals(plan) or len(open_proposals(job)) < plan.limits.max_open
    ):
        return
    if not push.may_announce(plan):
        obstacle = "`allow-outputs` lacks `comment`"
    elif not push.may_file_notice(plan):
        obstacle = "the branch has no pull request, `allow-outputs` lacks `ticket`"
    else:
        obstacle = "the branch has no pull request, issues are turned off"
    limit = "is at `max-open`" if outputs.proposes(plan) else "lacks the `pull-request` output"
    raise Refused(
        "lockstep has nowhere to tell the branch's author of a change: "
        f"{obstacle}, and {plan.strategy} {limit}",
        code="nowhere-to-announce",
    )


def _refuse_push(branch: str, rules: list[str]) -> None:
    """Raise `Refused` if there are any `rules` that would block a push to `branch`."""
    if rules:
        why = "; only GitHub, in a workflow, signs lockstep's commits" if SIGNED in rules else ""
        raise Refused(
            f"a rule of the forge would refuse the push to {branch} ({', '.join(rules)}{why}). "
            "Leave lockstep's branches out of that rule",
            code="branch-rule-refuses",
        )


def _check_destination(job: Job, approval: Approval, theirs: str | None) -> None:
    """Refuse a run that has no branch to push to, or whose strategy has reached `max-open`."""
    plan = job.plan
    must_change = any(stage.write != "none" and stage.change == "required" for stage in plan.stages)
    if outputs.pushes(plan) and must_change and not destination.can_deliver(job, approval):
        raise Refused(
            f"{plan.strategy} pushes its change, and this run is on no branch that it may push to",
            code="no-branch-to-push",
        )
    if (
        outputs.counts_proposals(plan)
        and not theirs
        and (count := len(open_proposals(job))) >= plan.limits.max_open
    ):
        raise Refused(
            f"{plan.strategy} has {pluralize(count, 'open proposal')}, and `max-open` is "
            f"{plan.limits.max_open}; merge or close one",
            code="too-many-proposals",
        )
