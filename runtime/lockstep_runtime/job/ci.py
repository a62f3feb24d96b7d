"""Builds a `Job` from a CI runner's environment. Every forge sets the same GITHUB_ variables."""

from collections.abc import Mapping
from datetime import UTC, datetime
from pathlib import Path

from lockstep_runtime import formats, outputs
from lockstep_runtime.errors import BadInput, Refused
from lockstep_runtime.forge.connect import connect
from lockstep_runtime.forge.interface import Forge
from lockstep_runtime.forge.payloads import User
from lockstep_runtime.forge.rest import RestForge
from lockstep_runtime.formats import Frozen
from lockstep_runtime.git.repository import Git, Remote
from lockstep_runtime.job import smoke
from lockstep_runtime.job.context import Event, Job
from lockstep_runtime.ledger.store import Ledger
from lockstep_runtime.plan import READ_TOKEN, Plan
from lockstep_runtime.rules.secrets import Secrets
from lockstep_runtime.triggers import TRIGGERS
from lockstep_runtime.triggers.trigger import Delivery

Environment = Mapping[str, str]
# How long to retry a single call. The job has 15 minutes, and can be run again.
WRITE_PATIENCE_SECONDS = 240


class _Repository(Frozen, frozen=True):
    default_branch: str | None = None


class _Payload(Frozen, frozen=True):
    sender: User | None = None
    repository: _Repository | None = None


def job_from_environment(env: Environment, role: str = "write") -> Job:
    """Build the `Job` that the runner's environment variables describe."""
    checkout = Path(_need(env, "GITHUB_WORKSPACE"))
    plan, digest, refusal = _pinned_plan(checkout, env)
    plan = plan.on_day(datetime.now(UTC).date())
    site = _need(env, "GITHUB_SERVER_URL").rstrip("/")
    repo = _need(env, "GITHUB_REPOSITORY")
    api_url = _need(env, "GITHUB_API_URL")
    token = _need(env, "LOCKSTEP_TOKEN")
    patience = plan.limits.minutes * 60 if role == "work" else WRITE_PATIENCE_SECONDS

    def connect_with(token: str) -> tuple[RestForge, Remote]:
        forge = connect(plan.forge, api_url, repo, token, site, env.get(READ_TOKEN))
        forge.api.unattended(patience)
        return forge, Remote(f"{site}/{repo}.git", token, patience)

    git = Git(checkout)
    forge, remote = connect_with(token)
    # An app or a bot only proposes. A label that it applied would start runs, and count as an approval.
    proposer_token = env.get("LOCKSTEP_PROPOSER_TOKEN", "").strip()
    proposer, proposer_remote = connect_with(proposer_token) if proposer_token else (None, remote)
    signer = forge.commit_signer(remote)
    page = _need(env, forge.profile.workflow.run_page_variable)
    event = _event(plan, forge, git.text("rev-parse", "HEAD"), env)
    return Job(
        plan=smoke.plan_for(plan) if smoke.is_requested(event) else plan,
        plan_digest=digest,
        run=_need(env, "GITHUB_RUN_ID"),  # a re-run has the same id, so it repeats no write
        event=event,
        forge=forge,
        git=git,
        remote=proposer_remote,
        ledger=Ledger(git, remote, signer),
        secrets=Secrets.in_environment(env, plan.secret_variables),
        url=f"{site}/{repo}/actions/runs/{page}",
        proposer=proposer,
        signer=signer,
        refusal=refusal,
        never_began=env.get("LOCKSTEP_WORK_STEP") == "skipped",
        needs_reservation=bool(env.get("LOCKSTEP_START_JOB")),
        run_attempt=int(attempt) if (attempt := env.get("GITHUB_RUN_ATTEMPT", "")).isdecimal() else 1,
    )


def _need(env: Environment, name: str) -> str:
    if value := env.get(name, "").strip():
        return value
    raise BadInput(
        f"{name} is not set. Generated workflows call this; elsewhere, use `lockstep run`",
        code="not-in-workflow",
    )


def _pinned_plan(checkout: Path, env: Environment) -> tuple[Plan, str, str | None]:
    """Return the plan, its hash, and a reason to refuse the run if the workflow pins a different plan.

    A plan that does not match the pin is used only to record why the run was refused.
    """
    name = _need(env, "LOCKSTEP_PLAN")
    hint = "run `lockstep compile` and commit all that it writes"
    if not (checkout / name).is_file():
        raise Refused(f"{name} is missing; {hint}", code="plan-mismatch")
    data = (checkout / name).read_bytes()
    digest = formats.digest(data)
    refusal = None
    if digest != _need(env, "LOCKSTEP_PLAN_SHA256"):
        refusal = (
            f"{name} is not the plan that this workflow pins. If a pull request changes the plan, "
            f"merge that change first; otherwise {hint}"
        )
    try:
        plan = formats.decode(data, Plan, name)
        outputs.enabled(plan)  # an unknown output must stop the job before it reserves or spends anything
        return plan, digest, refusal
    except BadInput as error:
        raise Refused(refusal, code="plan-mismatch") if refusal else error from error


def _event(plan: Plan, forge: Forge, head: str, env: Environment) -> Event:
    """Read the runner's event with the first trigger that recognises it.

    `head` is the commit that is checked out. For a pull request, it can be the base and not GITHUB_SHA.
    """
    name = _need(env, "GITHUB_EVENT_NAME")
    body = Path(_need(env, "GITHUB_EVENT_PATH")).read_bytes()
    payload = formats.decode(body, _Payload, "the event")
    default_branch = payload.repository and payload.repository.default_branch
    event = Event(
        kind="",
        sender=payload.sender.login if payload.sender else _need(env, "GITHUB_ACTOR"),
        head=head,
        default_branch=default_branch or _need(env, "GITHUB_REF_NAME"),
    )
    delivery = Delivery(name, body, env.get("GITHUB_REF", ""), event, plan, forge)
    for trigger in TRIGGERS:
        if found := trigger.read(delivery):
            return found
    raise Refused(f"lockstep does not run on `{name}` events", code="event-unsupported")
