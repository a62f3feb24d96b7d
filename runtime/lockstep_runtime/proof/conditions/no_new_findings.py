"""The condition that a check which fails on the base finds nothing new in the change."""

from collections.abc import Iterator

from lockstep_runtime.proof import project_checks
from lockstep_runtime.proof.green_tree import GreenTree
from lockstep_runtime.proof.problems import Doubt


def failing_checks_find_nothing_new(green: GreenTree) -> Iterator[Doubt]:
    """Yield a doubt for each failing check that reports more than it does on the base."""
    if not green.plan.is_final(green.stages[-1]):
        return
    for command in green.checks:
        if findings := project_checks.new_findings(green.runner, command, green.final.tree):
            listed = "\n".join(findings[: project_checks.SHOWN_LINES])
            yield Doubt(
                code="check-finds-more",
                text=project_checks.describe_new_findings(command, findings),
                remedy=f"Correct these new findings, and leave the base's own as they are:\n{listed}",
            )
