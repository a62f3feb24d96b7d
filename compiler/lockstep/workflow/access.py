"""Derives each job's permissions and secrets from the plan. Users never write permissions by hand."""

from typing import Literal

from lockstep.workflow.quoting import LOOKUP
from lockstep_runtime import outputs
from lockstep_runtime.forge.registry import FORGES
from lockstep_runtime.formats import Frozen
from lockstep_runtime.plan import AfterJob, Identity, Plan
from lockstep_runtime.triggers import dispatchers, enabled_triggers, listeners

# The scopes that each item of context needs, in addition to the scopes for reading the run's ticket.
_CONTEXT_SCOPES = {
    "ci-log": ("actions",),
    "merged-pull-requests": ("pull-requests",),
    "similar-issues": ("issues",),
    "alerts": ("security-events",),
}


class Permission(Frozen, frozen=True):
    """An access level for one scope, with the reason why the job needs it."""

    level: Literal["read", "write"]
    why: str


def permissions(plan: Plan) -> dict[str, dict[str, str]]:
    """Return each job's access level for each scope, without the reasons."""
    return {
        job: {scope: grant.level for scope, grant in granted.items()} for job, granted in grants(plan).items()
    }


def secrets(plan: Plan) -> dict[str, list[str]]:
    """Return the names of the secrets that each job receives."""
    proposer = identity(plan) or Identity()
    job_settings = str((plan.jobs.container, plan.jobs.services, plan.jobs.before))
    looked_up = {name.upper() for context, name in LOOKUP.findall(job_settings) if context == "secrets"}
    return {
        "work": sorted({*work_secrets(plan).values(), *looked_up}),
        "write": [name for name in (proposer.key_secret, proposer.token_secret) if name],
        **{job.job_id: list(job.secrets) for job in after_jobs(plan)},
    }


def grants(plan: Plan) -> dict[str, dict[str, Permission]]:
    """Return each job's permissions by scope, with the reason for each."""
    subscribed = listeners(plan)
    handles_pulls = any(listener.meets_pulls for listener in subscribed)
    has_tickets = handles_pulls or any(listener.ticket for listener in subscribed)
    reads = {"issues": Permission("read", "the ticket, and who labelled it")} if has_tickets else {}
    if handles_pulls:
        reads["pull-requests"] = Permission("read", "a pull request, and its reviews")
    work = {"contents": Permission("read", "the code and the ledger"), **reads}
    for name in plan.context:
        for scope in _CONTEXT_SCOPES.get(name, ()):
            work.setdefault(scope, Permission("read", f"the context `{name}`"))
    if plan.memory and outputs.proposes(plan):
        work.setdefault("pull-requests", Permission("read", "why earlier proposals were closed"))
        work.setdefault("issues", Permission("read", "the comments on those"))
    if outputs.counts_proposals(plan):
        work.setdefault("pull-requests", Permission("read", "count the open proposals"))
    if plan.provider.needs_id_token:
        work["id-token"] = Permission("write", "sign in to the model's provider")
    write = {"contents": Permission("write", "add the record to the ledger"), **reads}
    finds_cancelled_runs = FORGES[plan.forge].workflow.cancelling_stops_write_job
    if finds_cancelled_runs:
        write["actions"] = Permission("read", "find the runs that were cancelled")
    if plan.mode == "live":
        write |= _write_permissions(plan, has_tickets, handles_pulls)
    start = {"contents": Permission("write", "reserve the budget in the ledger"), **reads}
    if finds_cancelled_runs:
        start["actions"] = Permission("read", "find the runs that were cancelled")
    granted = {"start": start, "work": work, "write": write}
    for trigger, _ in enabled_triggers(plan.on):
        for needed in trigger.writes(plan):
            granted[needed.job][needed.scope] = Permission("write", needed.why)
    for dispatcher in dispatchers(plan):
        granted[dispatcher.job] = {scope: Permission(*need) for scope, need in dispatcher.permissions.items()}
    return granted | {job.job_id: _after_permissions(job) for job in after_jobs(plan)}


def after_jobs(plan: Plan) -> tuple[AfterJob, ...]:
    """Return the `after` jobs that the workflow has. In shadow mode it has none."""
    return plan.after if plan.mode == "live" else ()


def _after_permissions(job: AfterJob) -> dict[str, Permission]:
    asked = {scope: Permission(level, "the spec asks for it") for scope, level in job.permissions.items()}
    return {"contents": Permission("read", "the default branch")} | asked


def work_secrets(plan: Plan) -> dict[str, str]:
    """Return the secret's name for each environment variable of the work step that holds a secret."""
    key = {plan.provider.variable: plan.provider.secret} if plan.provider.secret else {}
    return {name: name for name in plan.secret_variables} | key


def gets_read_token(plan: Plan) -> bool:
    """Whether lockstep's own steps get the optional secret LOCKSTEP_READ_TOKEN."""
    return FORGES[plan.forge].uses_read_token and not plan.jobs.denies_read_token


def identity(plan: Plan) -> Identity | None:
    """Return the identity that the write job uses, or None.

    An identity only pushes and opens proposals, so a plan that does neither does not get its secret.
    """
    return plan.jobs.identity if outputs.commits(plan) and plan.mode == "live" else None


def _write_permissions(plan: Plan, has_tickets: bool, handles_pulls: bool) -> dict[str, Permission]:
    """Return the permissions that publishing needs. If outputs share a scope, the first gives the reason."""
    enabled = outputs.enabled(plan)
    parks = any("ask_person" in stage.tools for stage in plan.stages)
    answers = has_tickets and (parks or any(output.writes_to_ticket(plan) for output in enabled))
    reasons: dict[str, str] = {}
    for output in enabled:
        reasons = output.permissions(plan, answers) | reasons
    if answers:
        reasons.setdefault("issues", "comment and label")
    if answers and handles_pulls:
        reasons.setdefault("pull-requests", "comment and label there too")
    return {scope: Permission("write", reasons[scope]) for scope in sorted(reasons)}
