"""`on: push`: a push to the default branch changes one of the paths. The push counts as the approval."""

from contextlib import suppress

from msgspec.structs import replace

from lockstep_runtime.job.context import Event, Job
from lockstep_runtime.plan import Plan
from lockstep_runtime.triggers import patterns
from lockstep_runtime.triggers.approval import Ignored, from_event
from lockstep_runtime.triggers.expressions import IS_TAG, on_event
from lockstep_runtime.triggers.trigger import Authorization, Delivery, Listener, Trigger


def _listeners(plan: Plan) -> list[Listener]:
    globs = () if plan.on.push == ("**",) else plan.on.push
    paths = [pattern for glob in globs for pattern in patterns.for_path(glob)]
    # Compiling does not know the default branch's name.
    condition = "github.ref_name == github.event.repository.default_branch"
    if plan.on.tag:
        condition = f"{IS_TAG} ||\n{condition}"
    filters = {"branches": ["**"]} | ({"paths": paths} if paths else {})
    return [Listener("push", filters, conditions=(on_event("push", condition),), queues=("github.ref",))]


def _read(delivery: Delivery) -> Event | None:
    if delivery.name != "push":
        return None
    before = delivery.get("before", str) or ""
    ref = delivery.get("ref", str) or delivery.ref
    return replace(delivery.event, kind="push", ref=ref, since=before if before.strip("0") else None)


def _authorize(job: Job) -> Authorization:
    event = job.event
    if not job.plan.on.push or event.ref != f"refs/heads/{event.default_branch}":
        raise Ignored(f"a push to {event.ref} does not start {job.plan.strategy}", code="trigger-not-matched")
    if event.since and not _touches(job, event.since):
        raise Ignored(f"the push changed none of {job.plan.strategy}'s paths", code="trigger-not-matched")
    return replace(from_event(job, f"pushed:{event.sender}"), key=f"push-{job.run}"), []


def _touches(job: Job, before: str) -> bool:
    """Whether the push changed any of the plan's paths. True if git cannot tell."""
    # Every compile loads this module, and importing git and pathspec at the top would slow it down.
    from lockstep_runtime.git.repository import GitError
    from lockstep_runtime.rules.paths import matches

    with suppress(GitError):  # a forced push may have left nothing to compare with
        job.git.ensure_commit(job.remote, before)
        changed = job.git.text("diff-tree", "-r", "-z", "--name-only", before, job.event.head).split("\0")
        return any(matches(job.plan.on.push, path) for path in changed if path)
    return True


TRIGGER = Trigger(
    key="push",
    takes="paths",
    when_true=("**",),
    about="A run starts when a push to the default branch changes one of these paths.",
    starts_when="a push to the default branch changes {}",
    is_gated=True,
    needs_ticket=False,
    never_has_ticket=True,
    event="push",
    listeners=_listeners,
    kind="push",
    read=_read,
    authorize=_authorize,
    way="pushed",
    credit="after a push by {}",
)
