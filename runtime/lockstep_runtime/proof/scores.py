"""Measure the scores of two trees in turns, and decide whether the difference is more than noise."""

import math
import re
import time
from dataclasses import dataclass
from statistics import median

from lockstep_runtime.errors import Refused
from lockstep_runtime.proof import error_rates
from lockstep_runtime.proof.problems import CheckFailure
from lockstep_runtime.proof.proof_runner import ProofRunner
from lockstep_runtime.proof.suite import FailedBuild
from lockstep_runtime.record import Receipt
from lockstep_runtime.sandbox import Result
from lockstep_runtime.text.truncate import tail

PAIRS_BEFORE_GIVING_UP = 3


@dataclass(frozen=True)
class Comparison:
    """The scores of two trees, measured equally often."""

    before: list[float]
    after: list[float]
    is_higher_better: bool
    rate: float

    @property
    def is_better(self) -> bool:
        """Whether the median has moved in the right direction."""
        before, after = self._higher_is_better()
        return median(after) > median(before)

    @property
    def is_beyond_noise(self) -> bool:
        return error_rates.chance_of_gain(*self._higher_is_better()) <= self.rate

    def _higher_is_better(self) -> tuple[list[float], list[float]]:
        sign = 1 if self.is_higher_better else -1
        return [sign * each for each in self.before], [sign * each for each in self.after]


def score_of(result: Result) -> float | None:
    """Return the finite number on the last line of a successful command's output, or None."""
    last = result.output.strip().split("\n")[-1].strip()
    is_number = re.fullmatch(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?", last, re.ASCII)
    return float(last) if result.exit_code == 0 and is_number and math.isfinite(float(last)) else None


def require_base_score(runner: ProofRunner) -> None:
    """Measure the base once, and raise `Refused` if it has no score."""
    command = runner.project.score
    if not command:
        raise Refused("this strategy improves a score, and the spec has no `score` command", code="no-score")
    result = runner.suite.command(runner.base_tree, command)
    score = _score_or_failure(result)
    if isinstance(score, CheckFailure):
        raise Refused(f"the base has no score: {score.reason}.\n{score.output}", code="no-score")
    receipt = Receipt("score", runner.base_tree, command, 0, result.seconds, score=score)
    runner.receipts["score", runner.base_tree] = receipt


def estimate(runner: ProofRunner, reference: str, tree: str) -> Comparison | CheckFailure:
    """Compare one cached measurement of each tree. This is enough to advise the model, and proves nothing."""
    before, after = (
        _score_or_failure(runner.suite.command(each, runner.project.score or ""))
        for each in (reference, tree)
    )
    if isinstance(after, CheckFailure):
        return after
    if isinstance(before, CheckFailure):
        return before
    return Comparison([before], [after], runner.project.score_goal == "higher", rate=1.0)


def compare(
    runner: ProofRunner, reference: str, tree: str, *, record: bool = True
) -> Comparison | CheckFailure:
    """Measure `tree` against `reference`, and add a receipt for each if `record` is set."""
    # The scores are tested twice, after the fewest pairs that could do and after twice as many.
    rate = runner.error_rate("score" if record else "score without receipts", tree) / 2
    started = time.monotonic()
    before, after = runner.scores.get((reference, tree), ([], []))
    comparison = Comparison(before, after, runner.project.score_goal == "higher", rate)
    if not comparison.after:
        if failure := _measure(runner, reference, tree, comparison):
            return failure
        runner.scores[reference, tree] = comparison.before, comparison.after
    if not record:
        return comparison
    seconds = round((time.monotonic() - started) / 2, 3)
    for each, scores in ((reference, comparison.before), (tree, comparison.after)):
        runner.receipts["score", each] = Receipt(
            "score", each, runner.project.score or "", 0, seconds, score=median(scores), runs=len(scores)
        )
    return comparison


def _measure(runner: ProofRunner, reference: str, tree: str, comparison: Comparison) -> CheckFailure | None:
    """Add pairs of scores to `comparison` until it is decided, or until there is no time for more."""
    pairs = error_rates.pairs_needed(comparison.rate)
    turns = [(tree, comparison.after), (reference, comparison.before)]
    for number in range(1, 2 * pairs + 1):
        started = time.monotonic()
        for each, scores in turns:
            score = _score_or_failure(runner.suite.run_command(each, runner.project.score or ""))
            if isinstance(score, CheckFailure):
                return score
            scores.append(score)
        turns.reverse()  # so that a drift, or the advantage of going second, favours neither tree
        is_hopeless = number in (PAIRS_BEFORE_GIVING_UP, pairs) and not comparison.is_better
        is_late = runner.spare_seconds() < 2 * (time.monotonic() - started)
        if is_hopeless or is_late or (number == pairs and comparison.is_beyond_noise):
            break
    return None


def _score_or_failure(result: Result) -> float | CheckFailure:
    if (score := score_of(result)) is not None:
        return score
    reason = "the last line that the score command printed is not a finite number"
    if isinstance(result, FailedBuild):
        reason = f"the score command could not run, because the build exited with {result.exit_code}"
    elif result.exit_code:
        reason = f"the score command exited with {result.exit_code}"
    return CheckFailure(reason, tail(result.output), code="no-score")
