"""Whether a stage is done. The runtime decides, from the workspace's real diff."""

from collections.abc import Callable
from dataclasses import dataclass

from lockstep_runtime.git import Git
from lockstep_runtime.handoff import Change
from lockstep_runtime.plan import Plan, Stage
from lockstep_runtime.rules.paths import change_problems, is_test_side, patch_problems, size_problems
from lockstep_runtime.rules.secrets import MASK, mask_problem
from lockstep_runtime.work import oversize
from lockstep_runtime.work.proof import Miss, Prover
from lockstep_runtime.work.state import Announce, State
from lockstep_runtime.work.workspace import Workspace

NAMED_PROBLEMS = 5


@dataclass(frozen=True)
class Checker:
    plan: Plan
    workspace: Workspace
    prover: Prover
    state: State
    revises: bool
    announce: Announce
    checkpoint: Callable[[], None] = lambda: None
    log: Callable[[str, str, str, bool], None] = lambda *_: None

    def look(self) -> None:
        """Before a check, since an engine need not change files through our tools."""
        self.state.look(self.workspace.snapshot())
        self.checkpoint()

    def check(self, stage: Stage) -> Miss | None:
        self.announce(f"checking: {stage.until}")
        miss = self._miss(stage)
        self.announce(f"not met: {miss.reason}" if miss else f"met: {stage.until}")
        self.log(
            "check", stage.until, f"{miss.reason}\n\n{miss.output}".strip() if miss else "met", bool(miss)
        )
        return miss

    def foresee(self) -> str:
        """What the check of the present stage would say. Its runs are kept, so the real one costs no more."""
        stage, prover = self.plan.stages[len(self.state.finished)], self.prover
        if stage.repeat > 1 or not prover.suite.known(self.state.tree) or prover.seconds_before_check() < 0:
            return ""
        rewind = prover.mark()
        try:
            miss, proof = self._miss(stage), prover.proof()
        finally:
            rewind()
        if miss:
            return f"The stage's check would not pass: {miss.reason}."
        weak = f" The proof would be weak, so mend this if it is your doing: {' '.join(proof.doubts)}"
        return "The stage's check would pass." + weak * (proof.level == "weak")

    def _miss(self, stage: Stage) -> Miss | None:
        state = self.state
        if problems := diff_problems(self.plan, stage, self.workspace, state):
            return Miss("; ".join(problems[:NAMED_PROBLEMS]), "Undo what this stage may not change.")
        if state.tree == self.workspace.base_tree and stage.change == "optional":
            return None
        if state.tree == self.workspace.base_tree and self._change_is_due(stage):
            return Miss("no file was changed, and this stage needs a change", "")
        return self.prover.check(stage, state.stage_start, state.tree)

    def _change_is_due(self, stage: Stage) -> bool:
        writing = [each for each in self.plan.stages if each.write != "none" and each.change == "required"]
        if stage not in writing or (self.revises and stage.until == "tests-fail"):
            return False
        return stage.until != "answer" or stage == writing[-1]


def diff_problems(plan: Plan, stage: Stage, workspace: Workspace, state: State) -> list[str]:
    own = workspace.git.change_between(state.stage_start, state.tree)
    whole = workspace.git.change_between(workspace.base_tree, state.tree)
    excess = too_large(plan, workspace, state.tree, whole)
    problems = [oversize.culprits(workspace, whole), *excess] if excess else []
    problems += change_problems(plan, (stage.write,), own)
    problems += _late_test_edits(plan, stage, own) + _written_masks(workspace.git, state.stage_start, own)
    problems += workspace.problems(own)
    return list(dict.fromkeys(filter(None, [*problems, workspace.unstorable])))


def too_large(plan: Plan, workspace: Workspace, tree: str, change: Change) -> list[str]:
    """`change` is the whole of it, from the base to `tree`."""
    return size_problems(plan, change) or patch_problems(plan, workspace.git, workspace.base_tree, tree)


def _late_test_edits(plan: Plan, stage: Stage, change: Change) -> list[str]:
    """A stage that can reconfigure the runner cannot also change what the test stage left."""
    earlier = plan.stages[: plan.stages.index(stage)]
    if stage.write != "any" or all(each.until != "tests-fail" for each in earlier):
        return []
    edited = (file.path for file in change if is_test_side(plan.project, file.path))
    return [f"{path} is a test file, and the test stage is over" for path in edited]


def _written_masks(git: Git, start: str, change: Change) -> list[str]:
    masked = [file for file in change if MASK.search(file.content.decode(errors="replace"))]
    before = git.blobs(f"{start}:{file.path}" for file in masked)
    problems = (
        mask_problem(file.path, old or b"", file.content) for file, old in zip(masked, before, strict=True)
    )
    return list(filter(None, problems))
