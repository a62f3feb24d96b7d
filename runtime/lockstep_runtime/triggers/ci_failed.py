"""`on: ci-failed`: a workflow fails on a branch of this repository, to which only writers can push."""

import re
from itertools import takewhile

from msgspec.structs import replace

from lockstep_runtime.forge import activity
from lockstep_runtime.forge.interface import Pull
from lockstep_runtime.forge.payloads import Repository, User
from lockstep_runtime.forge.registry import FORGES
from lockstep_runtime.formats import Frozen
from lockstep_runtime.job.context import Event, Failure, Job
from lockstep_runtime.job.sync import SYNC_BRANCH
from lockstep_runtime.plan import Plan
from lockstep_runtime.triggers import outsiders, patterns
from lockstep_runtime.triggers.approval import Ignored, Objection, from_event, is_by_insider
from lockstep_runtime.triggers.expressions import on_event
from lockstep_runtime.triggers.trigger import Authorization, Delivery, Listener, Trigger

EVENT = "workflow_run"
TRAILER = "Lockstep-Run"
_RUN = "github.event.workflow_run"
# In any other run, the commit that the event names need not be the one that was tested.
_CAUSES = ("push", "pull_request", "schedule", "workflow_dispatch")


class _Run(Frozen, frozen=True):
    id: int
    head_sha: str
    name: str | None = None
    path: str | None = None  # the workflow's file; Gitea adds `@REF`
    event: str = "push"
    conclusion: str | None = None
    head_branch: str | None = None  # Gitea leaves it out for a pull request, and the repository always
    head_repository: Repository | None = None
    run_attempt: int = 1
    actor: User | None = None


class _Workflow(Frozen, frozen=True):
    name: str | None = None


def _listeners(plan: Plan) -> list[Listener]:
    conditions = [f"{_RUN}.conclusion == 'failure'"]
    if FORGES[plan.forge].workflow.describes_workflow_runs:
        conditions.append(f"{_RUN}.head_repository.full_name == github.repository")
    is_own_commit = f"contains({_RUN}.head_commit.message, '{TRAILER}')"
    return [
        Listener(
            EVENT,
            {
                "workflows": [patterns.for_workflow(name) for name in plan.on.ci_failed],
                "types": ["completed"],
            },
            conditions=tuple(on_event(EVENT, each) for each in conditions),
            queues=(f"{_RUN}.head_sha", f"{_RUN}.conclusion"),
            meets_pulls=True,
            by_author=f"contains({{}}, {_RUN}.actor.login) ||\n{is_own_commit}",
            caveat="workflow_run has secrets; but no fork's code runs here, and a branch's only in a sandbox",
        )
    ]


def _read(delivery: Delivery) -> Event | None:
    if delivery.name != EVENT or (run := delivery.get(EVENT, _Run)) is None:
        return None
    forge = delivery.forge
    actor = run.actor or User(delivery.event.sender)
    objection = _objection(delivery, run, actor)
    pulls = [] if objection else _pulls_of(delivery, run)
    branch = pulls[0].branch if pulls else run.head_branch or ""
    # Anyone can open a pull request from a branch here. An outsider's is treated as if it did not exist.
    pull = next((each for each in pulls if is_by_insider(forge, each)), None)
    may_quote_pull = not objection and run.event.startswith("pull_request")
    is_withheld = may_quote_pull and outsiders.has_outside_pull(forge, run.head_sha)
    log = outsiders.WITHHELD_LOG if is_withheld else None
    return replace(
        delivery.event,
        kind="ci-failed",
        sender=actor.login,
        ticket=forge.ticket(pull.number) if pull else None,
        pull=pull and replace(pull, head=run.head_sha),
        failure=Failure(run.head_sha, branch, run.id, run.run_attempt, log, objection),
    )


def _pulls_of(delivery: Delivery, run: _Run) -> list[Pull]:
    """Return the failed branch's open pull requests or, if there are none, those recently closed."""
    forge = activity.remote_forge(delivery.forge)
    branch = run.head_branch
    is_trunk = branch and branch in (delivery.event.default_branch, delivery.plan.proposals.base)
    if forge is None or is_trunk:
        return []
    still_open = [
        pull
        for pull in activity.open_pulls(forge)
        if (pull.branch == branch if branch else pull.head == run.head_sha)
    ]
    return still_open or [pull for pull in activity.recently_closed_pulls(forge) if pull.head == run.head_sha]


def _objection(delivery: Delivery, run: _Run, actor: User) -> str | None:
    """Return the reason why lockstep must not respond to this CI run, or None.

    The run must be a failure of a watched workflow on a branch of this repository. A pull request's run must
    also have been started by a writer or a bot.
    """
    here = delivery.get("repository", Repository)
    source = run.head_repository
    is_described = FORGES[delivery.plan.forge].workflow.describes_workflow_runs
    name = (delivery.get("workflow", _Workflow) or run).name if is_described else None
    if run.conclusion != "failure":
        return "that run did not fail"
    is_fork = (source.full_name != here.full_name) if source else is_described
    if is_fork:
        return "that run belongs to a fork, and lockstep never runs a fork's code"
    if run.head_branch == SYNC_BRANCH:
        return "that run is on the branch of `lockstep org sync`, which holds only generated files"
    if not run.event.startswith(_CAUSES) or run.event == "pull_request_target":
        return f"that run was started by `{run.event}`, and not by a branch"
    if run.event.startswith("pull_request") and not (actor.is_bot or delivery.forge.can_write(actor.login)):
        doubt = delivery.forge.write_access_doubt(actor.login)
        return doubt or f"that run was started by {actor.login}, who does not have write access"
    if not any(name is None or patterns.is_workflow(each, name) for each in delivery.plan.on.ci_failed):
        return f"{delivery.plan.strategy} does not watch that workflow"
    if _is_locksteps_own(delivery.plan, run, name):
        return "that run is lockstep's own, and its failure says nothing about the code"
    return None if re.fullmatch(r"[0-9a-f]{40,64}", run.head_sha) else "that run names no commit"


def _is_locksteps_own(plan: Plan, run: _Run, name: str | None) -> bool:
    """Whether the run is of a generated workflow, which only a name with a wildcard can match."""
    if name is not None:
        return name.startswith("lockstep ")
    file = (run.path or "").partition("@")[0].rpartition("/")[2]
    return file.startswith("lockstep-") and any("*" in each for each in plan.on.ci_failed)


def _authorize(job: Job) -> Authorization:
    event, failure = job.event, job.event.failure
    assert failure
    if failure.objection or not failure.branch:
        raise Ignored(
            failure.objection
            or "no branch of this repository is at that commit: the branch has moved, or belongs to a fork",
            code="ci-failure-ignored",
        )
    approval = replace(
        from_event(job, f"ci-failed:{event.sender}"),
        base=failure.commit,
        branch=failure.branch,
        authors=(event.sender, *([event.pull.author] if event.pull else [])),
        key=f"ci-{job.plan.strategy}-{failure.commit}-{failure.attempt}",
        attempt=0 if job.is_trunk(failure.branch) else _own_commits(job, failure.commit),
    )
    limit = job.plan.limits.attempts
    reason = f"CI fails on lockstep's own commit again, and `attempts` is {limit}; a person is needed"
    return approval, [Objection(reason, code="attempts-used")] if approval.attempt > limit else []


def _own_commits(job: Job, commit: str) -> int:
    """Count the consecutive commits by lockstep that end at `commit`."""
    # Every compile loads this module, and importing git at the top would slow it down.
    from lockstep_runtime.git.repository import LOOK_BACK

    job.git.deepen(job.remote, commit, LOOK_BACK)
    form = f"--format=-%(trailers:key={TRAILER},valueonly,separator=%x20)"
    rows = job.git.text("log", "--first-parent", f"-{LOOK_BACK}", form, commit).splitlines()
    return len(list(takewhile(lambda row: row != "-", rows)))


TRIGGER = Trigger(
    key="ci-failed",
    takes="workflows",
    about="A run starts when one of these workflows fails on a branch of this repository.",
    starts_when="the workflow {} fails on a branch of this repository",
    is_gated=True,
    needs_ticket=False,
    meets_branches=True,
    runs_branch_setup=True,
    shows_conversation=False,
    event=EVENT,
    alternative="write `on: {ci-failed: false, command: /mend}`, and ask on the pull request",
    listeners=_listeners,
    kind="ci-failed",
    read=_read,
    authorize=_authorize,
    way="ci-failed",
    credit="after CI failed for {}",
)
