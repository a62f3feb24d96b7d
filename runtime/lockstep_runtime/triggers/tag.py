"""`on: tag`: someone pushes a matching tag. A tag can name any commit, so its code is not trusted."""

from fnmatch import fnmatchcase

from msgspec.structs import replace

from lockstep_runtime.job.context import Event, Job
from lockstep_runtime.plan import Plan
from lockstep_runtime.triggers import patterns
from lockstep_runtime.triggers.approval import Ignored, from_event
from lockstep_runtime.triggers.expressions import IS_TAG
from lockstep_runtime.triggers.trigger import Authorization, Delivery, Listener, Trigger


def matches_plan(plan: Plan, tag: str) -> bool:
    """Whether `tag` matches one of the plan's tag globs."""
    return any(fnmatchcase(tag, glob) for glob in plan.on.tag)


def _listeners(plan: Plan) -> list[Listener]:
    default_branch = f"{IS_TAG} && github.event.repository.default_branch || ''"
    tags = [patterns.for_tag(glob) for glob in plan.on.tag]
    return [
        Listener("push", {"tags": tags}, queues=("github.ref",), checkout=default_branch, tags=plan.on.tag)
    ]


def _read(delivery: Delivery) -> Event | None:
    if delivery.name != "push":
        return None
    ref = delivery.get("ref", str) or delivery.ref
    if not ref.startswith("refs/tags/"):
        return None
    return replace(delivery.event, kind="tag", ref=ref, tag=ref.removeprefix("refs/tags/"))


def _authorize(job: Job) -> Authorization:
    tag = job.event.tag or ""
    if not matches_plan(job.plan, tag) or (commit := job.git.remote_tags(job.remote).get(tag)) is None:
        raise Ignored(
            f"the tag {tag} is gone, or does not start {job.plan.strategy}", code="trigger-not-matched"
        )
    approval = from_event(job, f"tagged:{job.event.sender}")
    return replace(approval, base=commit, key=f"tag-{job.plan.strategy}-{tag}-{commit}"), []


TRIGGER = Trigger(
    key="tag",
    takes="tags",
    when_true=("**",),
    about="A run starts when a tag that matches one of these globs is pushed.",
    starts_when="a tag that matches {} is pushed",
    is_gated=True,
    needs_ticket=False,
    never_has_ticket=True,
    runs_branch_setup=True,
    names_any_commit=True,
    event="push",
    listeners=_listeners,
    kind="tag",
    read=_read,
    authorize=_authorize,
    way="tagged",
    credit="for a tag by {}",
)
