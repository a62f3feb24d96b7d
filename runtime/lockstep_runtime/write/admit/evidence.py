"""Checks that a hand-off's receipts support its claim to have `succeeded` at the plan's stages."""

from collections.abc import Iterator

from lockstep_runtime import projects
from lockstep_runtime.handoff import HandOff, Proof
from lockstep_runtime.plan import Plan, Stage
from lockstep_runtime.proof import error_rates
from lockstep_runtime.proof.goals.goal import Claim
from lockstep_runtime.record import Receipt

# A receipt's command is cut to size, so only its start is compared.
_COMPARED = 900


def problems(plan: Plan, handoff: HandOff, tree: str | None, revises: bool) -> Iterator[str]:
    """Yield each way in which the receipts fail to support the claim of success.

    `tree` is the tree that admission built, or None if it could not build one.
    """
    proof = handoff.proof
    stages = _stages_to_prove(plan, handoff)
    checked = [stage for stage in stages if stage.goal.runs_tests]
    ends_green = bool(checked) and checked[-1].goal.ends_green
    finished = [receipt for receipt in proof.receipts if receipt.exit_code is not None]
    if handoff.stage not in (None, plan.stages[-1].name):
        yield f"it claims success, but stopped in the stage {handoff.stage}"
    if not plan.runs_tests and proof.level != "none":
        yield "it claims a proof, but the plan runs no tests"
    if ends_green and proof.level == "none":
        yield "it claims success without a proof"
    if not (handoff.change or handoff.merged_with) and any(stage.write != "none" for stage in checked):
        yield "it claims success without a change"
    for goal in dict.fromkeys(stage.goal for stage in stages):
        yield from goal.missing_receipts(Claim(plan.project, proof, tree, revises))
    suites = _receipts_by_suite(plan, handoff, finished)
    for name, own in suites.items():
        if ends_green and tree and not _green(own, tree):
            tests = f"the tests of {name}" if name else "the tests"
            yield f"no receipt shows {tests} passing on the tree that the change gives"
    repeats = max((stage.repeat for stage in checked), default=1) - 1
    if tree and any(_whole_reruns(own, tree) < repeats for own in suites.values()):
        yield "too few receipts show the suite being run again"
    yield from _level_problems(plan, proof, finished, tree)
    passed = {
        (r.command[:_COMPARED], r.tree)
        for r in finished
        if r.check == "check" and r.exit_code == 0 and not r.project
    }
    # An earlier stage's check ran on that stage's tree, and need not hold for the final one.
    final_checks = plan.stages[-1].checks if tree and plan.stages[-1] in stages else ()
    for command in sorted({command for stage in stages for command in stage.checks}):
        if not any(command[:_COMPARED] == ran for ran, _ in passed):
            yield f"no receipt shows the check `{command}` passing"
        elif command in final_checks and (command[:_COMPARED], tree) not in passed:
            yield f"no receipt shows the check `{command}` passing on the tree that the change gives"


def check_problems(plan: Plan, handoff: HandOff, tree: str, base_tree: str) -> Iterator[str]:
    """Yield each project's check that was seen neither to pass on `tree` nor to fail on both trees."""
    exit_codes = {
        (r.project, r.command[:_COMPARED], r.tree): r.exit_code
        for r in handoff.proof.receipts
        if r.check == "check"
    }
    for command in projects.checks_for(plan, [file.path for file in handoff.change]):
        on_change, on_base = (
            exit_codes.get((command.project.name, command.text[:_COMPARED], each))
            for each in (tree, base_tree)
        )
        if not (on_change == 0 or (on_change and on_base)):
            yield f"no receipt shows the check `{command.name}` passing on the tree that the change gives"


def _receipts_by_suite(plan: Plan, handoff: HandOff, receipts: list[Receipt]) -> dict[str, list[Receipt]]:
    """Return the receipts of each project whose suite the change can affect, by the project's name."""
    paths = [file.path for file in handoff.change]
    tested = [command.project for command in projects.test_commands(plan)] or [plan.project]
    return {
        project.name: [receipt for receipt in receipts if receipt.project == project.name]
        for project in tested
        if projects.is_affected(plan, project, paths)
    }


def _whole_reruns(receipts: list[Receipt], tree: str) -> int:
    return sum(r.runs for r in receipts if r.check == "rerun" and r.tree == tree and not r.selected)


def _stages_to_prove(plan: Plan, handoff: HandOff) -> list[Stage]:
    """Return the stages that must have receipts.

    An optional stage is not checked while nothing has changed. If there is a change, it existed by the end of
    the last stage that may write, so that stage counts.
    """
    last_writing = [stage for stage in plan.stages if stage.write != "none"][-1:] if handoff.change else []
    return [stage for stage in plan.stages if stage.change == "required" or stage in last_writing]


def _level_problems(plan: Plan, proof: Proof, receipts: list[Receipt], tree: str | None) -> Iterator[str]:
    """Yield each way in which a claim of `strong` or `kept` goes beyond the plan and the receipts."""
    if proof.level in ("strong", "kept") and (proof.doubts or proof.doubt_codes):
        yield f"it claims a {proof.level} proof, but lists doubts"
    if proof.level == "kept" and not plan.may_keep_behaviour:
        yield "it claims only to keep behaviour, but the plan asks for evidence of a change"
    if proof.level not in ("strong", "kept") or tree is None:
        return
    on_base = [r for r in receipts if r.check == "base"]
    on_change = [r for r in receipts if r.check == "green" and r.tree == tree and not r.selected]
    for name in dict.fromkeys(r.project for r in on_change):
        has_failed = all(r.failed or r.exit_code for r in on_change if r.project == name)
        if has_failed and not _is_excused([r for r in receipts if r.project == name], tree):
            yield f"it claims a {proof.level} proof, but the suite failed, and no receipt shows a flaky test"
    if proof.level == "kept":
        watching = {project.name for project in plan.projects if project.watch}
        ran = {r.project for r in on_change}
        # A project that the change cannot affect keeps its results from the base.
        unaffected = [r for r in on_base if r.project not in ran and r.project in watching]
        if not (any(r.passed for r in on_base) and any(r.passed for r in (*on_change, *unaffected))):
            yield "it claims to keep behaviour, but no receipts show an old test passing on both trees"
        return
    if not (proof.red_to_green or plan.measures_score):
        yield "it claims a strong proof, but names nothing that went from red to green"
    if proof.red_to_green and not _repeated(receipts, tree):
        yield "too few receipts show the reproducer failing without the change and passing with it"


def _is_excused(receipts: list[Receipt], tree: str) -> bool:
    """Whether the base failed too, or runs were made that could show a test to be flaky.

    Those are reruns on the base, or of the whole suite on `tree`. Repeating the reproducer shows nothing.
    """
    base_trees = {r.tree for r in receipts if r.check == "base"}
    return any(
        (r.check == "base" and (r.failed or r.exit_code))
        or (r.check == "rerun" and (r.tree in base_trees or (r.tree == tree and not r.selected)))
        for r in receipts
    )


def _repeated(receipts: list[Receipt], tree: str) -> bool:
    """Whether enough red runs and reruns follow the first run in which the whole suite passed on `tree`."""
    start = next(
        (at for at, r in enumerate(receipts) if r.check == "green" and r.tree == tree), len(receipts)
    )
    red = sum(
        r.runs for r in receipts[start:] if r.check == "red" and r.tree != tree and (r.failed or r.exit_code)
    )
    # A flaky old test may fail beside the reproducer. A check's receipt counts no tests, only its exit code.
    green = sum(
        r.runs
        for r in receipts[start:]
        if r.check == "rerun" and r.tree == tree and (r.passed or not (r.selected or r.exit_code))
    )
    red_needed, green_needed = error_rates.repeats_needed(error_rates.rate_for(1))
    return red >= red_needed and green >= green_needed


def _green(receipts: list[Receipt], tree: str) -> bool:
    """Whether a receipt shows the whole suite passing on `tree`.

    Failures are excused only if the base had failures too, or tests were run again on `tree` as flaky.
    """
    excused = any(
        (r.check == "rerun" and r.tree == tree) or (r.check == "base" and (r.failed or r.exit_code))
        for r in receipts
    )
    whole = [r for r in receipts if r.check == "green" and r.tree == tree and not r.selected]
    return any(excused or not r.failed for r in whole)
