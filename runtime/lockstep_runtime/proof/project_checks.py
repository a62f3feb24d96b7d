"""The `checks` of the repository and its projects, which a change has to pass unless the base fails them."""

from collections.abc import Iterator, Sequence

from lockstep_runtime.projects import Command
from lockstep_runtime.proof.problems import CheckFailure
from lockstep_runtime.proof.proof_runner import ProofRunner
from lockstep_runtime.proof.reading import check_output
from lockstep_runtime.proof.suite import FailedBuild
from lockstep_runtime.sandbox import Result
from lockstep_runtime.text.truncate import cut, join_names, tail

SHOWN_LINES = 60
FINDING_CHARACTERS = 500


def failure_of(failed: Sequence[tuple[Command, Result]]) -> CheckFailure | None:
    """Describe every failed check at once, so that the model needs only one more try for all of them."""
    if not failed:
        return None
    reason = "; ".join(_why_failed(command, result) for command, result in failed)
    if len(failed) == 1:
        output = tail(failed[0][1].output, SHOWN_LINES)
    else:
        output = "\n\n".join(
            f"--- {command.name}\n{tail(result.output, SHOWN_LINES)}" for command, result in failed
        )
    return CheckFailure(reason, output, code="check-command-fails")


def _why_failed(command: Command, result: Result) -> str:
    check = f"the check `{join_names([command.name])}`"
    if isinstance(result, FailedBuild):
        build = f"the build `{join_names([result.build])}`"
        return f"{check} could not run, because {build} exited with {result.exit_code}"
    return f"{check} exited with {result.exit_code}"


def new_failure(runner: ProofRunner, checks: Sequence[Command], tree: str) -> CheckFailure | None:
    """Run `checks` on `tree`, and report those that fail there and pass on the base.

    A check runs on the base only after it has failed, so a good change pays for one run of each.
    """
    results = [(command, runner.checked(tree, command)) for command in checks]
    return failure_of(
        [
            (command, result)
            for command, result in results
            if result.exit_code and not runner.checked(runner.base_tree, command).exit_code
        ]
    )


def new_findings(runner: ProofRunner, command: Command, tree: str) -> list[str]:
    """If a check fails on both `tree` and the base, return what it reports only on `tree`."""
    after = runner.checked(tree, command)
    if not after.exit_code:
        return []
    before = runner.checked(runner.base_tree, command)
    if not before.exit_code:
        return []
    changed = [file.path for file in runner.git.change_between(runner.base_tree, tree)]
    found = check_output.new_findings(before.output, after.output, runner.base_paths, changed)
    return [cut(finding, FINDING_CHARACTERS) for finding in found]


def describe_new_findings(command: Command, findings: Sequence[str]) -> str:
    return (
        f"The check `{join_names([command.name])}` fails on the base too, "
        f"but it reports more with this change: {join_names(findings)}."
    )


def worse_than_base(runner: ProofRunner, checks: Sequence[Command], tree: str) -> CheckFailure | None:
    """Report the first of `checks` that fails on the base and has new findings on `tree`."""
    for command in checks:
        if findings := new_findings(runner, command, tree):
            reason = describe_new_findings(command, findings)
            return CheckFailure(reason, "\n".join(findings[:SHOWN_LINES]), code="check-finds-more")
    return None


def failing_already(runner: ProofRunner, checks: Sequence[Command], tree: str) -> Iterator[str]:
    """After `new_failure` has found nothing, yield a sentence for each check that fails on both trees."""
    for command in checks:
        if findings := new_findings(runner, command, tree):
            yield describe_new_findings(command, findings)
        elif runner.checked(tree, command).exit_code:
            yield (
                f"The check `{join_names([command.name])}` fails on the base too. "
                "No new finding was seen in its output, but it may have stopped early."
            )


def passing_by_own_rules(runner: ProofRunner, checks: Sequence[Command], tree: str) -> Iterator[str]:
    """Yield a sentence for each check that passes only because `tree` edits its script or its settings."""
    judge = runner.judge_files(tree)
    for command in checks:
        restored = judge.to_restore(command.text, "check", command.project)
        if not restored or runner.checked(tree, command).exit_code:
            continue
        with_old_judge = runner.tree_with_texts(tree, restored)
        if runner.suite.command(with_old_judge, command.text, command.project.name).exit_code:
            yield (
                f"The check `{join_names([command.name])}` passes only because "
                f"the change edits {join_names(restored)}."
            )
