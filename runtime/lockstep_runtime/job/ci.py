"""A job, from what a runner tells it. Forgejo's runner sets the same GITHUB_ variables as GitHub's."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import msgspec

from lockstep_runtime import formats
from lockstep_runtime.errors import BadInput, Refused
from lockstep_runtime.forge import Forge
from lockstep_runtime.forge.connect import connect
from lockstep_runtime.forge.payloads import Label, User, pull_from, ticket_from
from lockstep_runtime.formats import Frozen
from lockstep_runtime.git import Git, Remote
from lockstep_runtime.job import Event, Job
from lockstep_runtime.ledger import Ledger
from lockstep_runtime.plan import Plan
from lockstep_runtime.rules.secrets import Secrets

Environment = Mapping[str, str]


class _Repository(Frozen, frozen=True):
    default_branch: str | None = None


class _Changes(Frozen, frozen=True):
    added_labels: tuple[Label, ...] | None = None


class _Payload(Frozen, frozen=True):
    action: str | None = None
    sender: User | None = None
    repository: _Repository | None = None
    issue: Any = None
    pull_request: Any = None
    label: Label | None = None
    changes: _Changes | None = None
    inputs: dict[str, Any] | None = None


def job_from(env: Environment) -> Job:
    checkout = Path(_need(env, "GITHUB_WORKSPACE"))
    plan, digest = _pinned_plan(checkout, env)
    site, repo = _need(env, "GITHUB_SERVER_URL").rstrip("/"), _need(env, "GITHUB_REPOSITORY")
    api_url, token = _need(env, "GITHUB_API_URL"), _need(env, "LOCKSTEP_TOKEN")
    git = Git(checkout)

    forge = connect(plan.forge, api_url, repo, token, site)
    # An app or a bot only proposes. A label that it applied would start runs, and count as an approval.
    proposer_token = env.get("LOCKSTEP_PROPOSER_TOKEN", "").strip()

    page = _need(env, "GITHUB_RUN_ID" if plan.forge == "github" else "GITHUB_RUN_NUMBER")
    return Job(
        plan=plan,
        plan_digest=digest,
        run=_need(env, "GITHUB_RUN_ID"),  # a re-run keeps it, and so does nothing twice
        event=_event(plan, forge, git.text("rev-parse", "HEAD"), env),
        forge=forge,
        git=git,
        remote=Remote(f"{site}/{repo}.git", proposer_token or token),
        ledger=Ledger(git, Remote(f"{site}/{repo}.git", token)),
        secrets=Secrets.in_environment(env, plan.project.setup_secrets),
        url=f"{site}/{repo}/actions/runs/{page}",
        proposer=connect(plan.forge, api_url, repo, proposer_token, site) if proposer_token else None,
    )


def _need(env: Environment, name: str) -> str:
    if value := env.get(name, "").strip():
        return value
    raise BadInput(f"{name} is not set. Generated workflows call this; elsewhere, use `lockstep run`")


def _pinned_plan(checkout: Path, env: Environment) -> tuple[Plan, str]:
    name = _need(env, "LOCKSTEP_PLAN")
    mend = "run `lockstep compile` and commit all that it writes"
    if not (checkout / name).is_file():
        raise Refused(f"{name} is missing; {mend}")
    data = (checkout / name).read_bytes()
    if (digest := formats.digest(data)) != _need(env, "LOCKSTEP_PLAN_SHA256"):
        raise Refused(f"{name} is not the plan that this workflow pins; {mend}")
    return formats.decode(data, Plan, name), digest


def _event(plan: Plan, forge: Forge, head: str, env: Environment) -> Event:
    """`head` is the commit checked out, which for a pull request can be its base and not GITHUB_SHA."""
    name = _need(env, "GITHUB_EVENT_NAME")
    payload = formats.decode(Path(_need(env, "GITHUB_EVENT_PATH")).read_bytes(), _Payload, "the event")
    default_branch = payload.repository and payload.repository.default_branch
    event = Event(
        kind="schedule",
        sender=payload.sender.login if payload.sender else _need(env, "GITHUB_ACTOR"),
        head=head,
        default_branch=default_branch or _need(env, "GITHUB_REF_NAME"),
    )
    if name == "schedule":
        return event
    if name == "workflow_dispatch":
        return _dispatched(event, payload, forge, _need(env, "GITHUB_REF"))
    if name == "issues":
        event = msgspec.structs.replace(event, kind="issue", ticket=ticket_from(payload.issue))
    elif name == "pull_request":
        ticket, pull = ticket_from(payload.pull_request), pull_from(payload.pull_request)
        event = msgspec.structs.replace(event, kind="pull-request", ticket=ticket, pull=pull)
    else:
        raise Refused(f"lockstep does not run on `{name}` events")
    if payload.action in ("labeled", "label_updated"):
        return msgspec.structs.replace(event, kind="label", label=_added_label(plan, payload))
    return event


def _added_label(plan: Plan, payload: _Payload) -> str | None:
    """GitHub and Forgejo name one label. Gitea lists all that were added at once."""
    if payload.label:
        return payload.label.name
    added = [label.name for label in (payload.changes and payload.changes.added_labels) or ()]
    ours = [name for name in added if name.casefold() == (plan.on.label or "").casefold()]
    return next(iter(ours + added), None)


def _dispatched(event: Event, payload: _Payload, forge: Forge, ref: str) -> Event:
    if ref.removeprefix("refs/heads/") != event.default_branch:
        # A proposal made there would carry that branch's own commits into the default branch.
        raise Refused(f"this run was started on {ref}; start it on {event.default_branch}")
    event = msgspec.structs.replace(event, kind="dispatch")
    typed = str((payload.inputs or {}).get("ticket") or "").strip()
    if not typed:
        return event
    if not re.fullmatch(r"#?[1-9][0-9]{0,17}", typed):
        raise BadInput(f"the input `ticket` must be a number, such as 12, not {typed!r}")
    number = int(typed.removeprefix("#"))
    ticket = forge.ticket(number)
    return msgspec.structs.replace(event, ticket=ticket, pull=forge.pull(number) if ticket.is_pull else None)
