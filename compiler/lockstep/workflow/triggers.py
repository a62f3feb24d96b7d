"""Which events a workflow hears, and which of those start a run."""

from lockstep.workflow import access
from lockstep.workflow.quoting import literal
from lockstep_runtime.plan import Plan


def activities(plan: Plan) -> dict[str, list[str]]:
    """The `types` of each event that has them. Never `pull_request_target`, which gives forks secrets."""
    issues = ["opened"] * plan.on.issue + ["labeled"] * bool(plan.on.label)
    pulls = ["opened", "reopened", "synchronize"] * plan.on.pull_request
    pulls += ["labeled"] * access.labels_pulls(plan)
    return {event: types for event, types in (("issues", issues), ("pull_request", pulls)) if types}


def is_dispatched(plan: Plan) -> bool:
    return plan.on.manual or access.starts_attempts(plan)


def reasons(plan: Plan) -> dict[str, str]:
    """Why the workflow hears an event that the spec does not name."""
    why = {}
    if access.labels_pulls(plan):
        why["pull_request"] = (
            "the label on one of its own proposals asks for a revision"
            if "pull-request" in plan.outputs
            else "the label on a pull request asks for a review"
        )
    if access.starts_attempts(plan):
        why["workflow_dispatch"] = "`write` starts the next attempt this way"
    return why


def conditions(plan: Plan) -> list[str]:
    """What must all hold for the work job to start."""
    needs = [_is_our_label(plan, literal(plan.on.label))] if plan.on.label else []
    if "pull_request" in activities(plan):
        ours = "github.event.pull_request.head.repo.full_name == github.repository"
        needs.append(f"(!github.event.pull_request || {ours})")
    if plan.on.pull_request and plan.forge == "github":
        needs.append("github.secret_source != 'Dependabot'")  # like a fork, it gets no secrets
    return needs


def concurrency_group(plan: Plan) -> str:
    """Runs of one ticket queue. A newcomer cancels whatever waits, so other labels get a group apart."""
    heard = activities(plan)
    numbers = ["github.event.issue.number"] * ("issues" in heard)
    numbers += ["github.event.pull_request.number"] * ("pull_request" in heard)
    numbers += ["inputs.ticket"] * is_dispatched(plan)
    parts = [" || ".join(numbers)] if numbers else []
    if plan.on.label:
        parts.append(_added_label(plan))
    return "-".join(["${{ github.workflow }}", *(f"${{{{ {part} }}}}" for part in parts)])


def base_to_check_out(plan: Plan) -> str | None:
    """A model may have written the pull request, and `before` and `setup` run outside the sandbox."""
    acts = plan.runs_commands or plan.jobs.before or "pull-request" in plan.outputs
    if not acts or "pull_request" not in activities(plan):
        return None
    # The base whose plan the workflow pins: GitHub takes it from the merge, and Forgejo from the head.
    return f"github.event.pull_request.{'base.ref' if plan.forge == 'github' else 'merge_base'}"


def _added_label(plan: Plan) -> str:
    if plan.forge == "github":
        return "github.event.label.name"
    return "github.event.label.name || join(github.event.changes.added_labels.*.name)"


def _is_our_label(plan: Plan, label: str) -> str:
    if plan.forge == "github":
        return f"(github.event.action != 'labeled' || github.event.label.name == {label})"
    # Forgejo names the one label; Gitea lists all that were added.
    return (
        f"(github.event.action != 'label_updated' || github.event.label.name == {label} ||\n"
        f"contains(github.event.changes.added_labels.*.name, {label}))"
    )
