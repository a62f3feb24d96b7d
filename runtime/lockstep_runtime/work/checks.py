"""Whether a stage is done. The runtime decides, from the workspace's real diff."""

from lockstep_runtime.handoff import Change
from lockstep_runtime.plan import Stage
from lockstep_runtime.rules.paths import change_problems, matches, patch_problems, size_problems
from lockstep_runtime.rules.secrets import MASK
from lockstep_runtime.work.proof import Miss
from lockstep_runtime.work.run import Run

NAMED_PROBLEMS = 5


def check_stage(run: Run, stage: Stage) -> Miss | None:
    state, workspace = run.state, run.workspace
    run.report(f"checking: {stage.until}")
    if problems := diff_problems(run, stage):
        miss: Miss | None = Miss("; ".join(problems[:NAMED_PROBLEMS]), "Undo what this stage may not change.")
    elif state.tree == workspace.base_tree and _change_is_due(run, stage):
        miss = Miss("no file was changed, and this stage needs a change", "")
    else:
        miss = run.prover.check(stage, state.stage_start, state.tree)
    run.report(f"not met: {miss.reason}" if miss else f"met: {stage.until}")
    return miss


def diff_problems(run: Run, stage: Stage) -> list[str]:
    git, state = run.workspace.git, run.state
    own = git.change_between(state.stage_start, state.tree)
    whole = git.change_between(run.workspace.base_tree, state.tree)
    problems = change_problems(run.plan, (stage.write,), own) + too_large(run, whole)
    return list(dict.fromkeys(problems + _late_test_edits(run, stage, own) + _written_masks(run, own)))


def too_large(run: Run, change: Change) -> list[str]:
    """`change` is the whole of it, from the base."""
    git, base = run.workspace.git, run.workspace.base_tree
    return size_problems(run.plan, change) or patch_problems(run.plan, git, base, run.state.tree)


def _late_test_edits(run: Run, stage: Stage, change: Change) -> list[str]:
    """The proof sees a changed test, but not a changed helper or fixture, which `any` would let through."""
    earlier = run.plan.stages[: run.plan.stages.index(stage)]
    if stage.write != "any" or all(each.until != "tests-fail" for each in earlier):
        return []
    edited = (file.path for file in change if matches(run.plan.project.test_files, file.path))
    return [f"{path} is a test file, and the test stage is over" for path in edited]


def _written_masks(run: Run, change: Change) -> list[str]:
    masked = [file for file in change if MASK.search(file.content.decode(errors="replace"))]
    before = run.workspace.git.blobs(f"{run.state.stage_start}:{file.path}" for file in masked)
    problems = (
        mask_problem(file.path, old or b"", file.content) for file, old in zip(masked, before, strict=True)
    )
    return list(filter(None, problems))


def mask_problem(path: str, old: bytes, new: bytes) -> str | None:
    """The model sees a mask where a file holds a secret. Writing that back would corrupt the file."""
    had, has = (set(MASK.findall(content.decode(errors="replace"))) for content in (old, new))
    if added := has - had:
        return f"{path} would gain {min(added)}, which only stands for hidden text; edit around that part"
    return None


def _change_is_due(run: Run, stage: Stage) -> bool:
    writing = [each for each in run.plan.stages if each.write != "none"]
    if stage not in writing or (run.approval.revises and stage.until == "tests-fail"):
        return False
    return stage.until != "answer" or stage == writing[-1]
