"""Write the introduction in a repository's first pull request, for people who may not know lockstep."""

from collections.abc import Iterator

from lockstep.build import Resolution
from lockstep.workflow import access, archive
from lockstep_runtime import outputs
from lockstep_runtime.forge.registry import FORGES
from lockstep_runtime.plan import Plan
from lockstep_runtime.triggers import enabled_triggers
from lockstep_runtime.write import sanitize
from lockstep_runtime.write.markdown_parts import bullets, dollars, paragraphs

_ABOUT = (
    "This sets up **lockstep**, which runs a coding agent in this repository's CI, within limits that your "
    "organisation sets. The agent works in a sandbox, and another job with no model checks its work before "
    "anything is posted. It never merges. `lockstep.yml` is yours to edit; "
    "the other files are generated from it."
)


def welcome(resolution: Resolution) -> str:
    """Return Markdown that explains what lockstep will do, what it may spend, and what is left to set up."""
    plans = list(resolution.plans.values())
    daily = max((plan.limits.daily_usd for plan in plans), default=0)
    return paragraphs(
        _ABOUT,
        "### What it will do, and may spend",
        bullets([_strategy(plan, resolution.descriptions[plan.strategy]) for plan in plans], 30),
        f"No run starts once this repository has spent {dollars(daily)} in a day.",
        "### Left to set up",
        bullets(list(_to_do(resolution.forge, plans))),
        "### To try it",
        f"After merging, run `uvx --from ./{archive.PATH} lockstep doctor --smoke` in a clone, "
        "with your token in `LOCKSTEP_TOKEN`. It checks the above, and takes a test issue to a pull request "
        "with no model and at no cost. `lockstep halt` stops every run.",
    )


def _strategy(plan: Plan, description: str) -> str:
    starts = [
        each.starts_when.format(sanitize.code(each.describe(v)))
        for each, values in enabled_triggers(plan.on)
        for v in values
    ]
    return (
        f"`{plan.strategy}`, when {' or '.join(starts[:5])}: up to {dollars(plan.limits.budget_usd)} a run. "
        f"{sanitize.line(description, 300)}"
    )


def _to_do(forge: str, plans: list[Plan]) -> Iterator[str]:
    if secrets := sorted({name for plan in plans for job in access.secrets(plan).values() for name in job}):
        yield f"Unless the organisation has them, add the secrets {', '.join(map(sanitize.code, secrets))}."
    if labels := [plan.on.label for plan in plans if plan.on.label]:
        yield f"Create the labels {', '.join(map(sanitize.code, labels))}; `lockstep doctor --fix` does that."
    if any(outputs.proposes(plan) and not plan.jobs.identity for plan in plans):
        bot = "name a bot account's token under `identity`"
        yield f"So that it may open pull requests, {FORGES[forge].allow_pull_requests or bot}."
    if any(plan.runs_tests for plan in plans):
        yield "Check that `setup` and `test` in `lockstep.yml` are how you run the tests."
