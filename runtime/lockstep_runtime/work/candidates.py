"""Several tries at one stage, side by side. The proof picks one, so no model judges."""

import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass

from lockstep_runtime.errors import LockstepError
from lockstep_runtime.handoff import Change
from lockstep_runtime.plan import Stage
from lockstep_runtime.record import Candidates, Finding, Ground
from lockstep_runtime.work import stages
from lockstep_runtime.work.ending import POLL_SECONDS, Ended
from lockstep_runtime.work.proof import sides
from lockstep_runtime.work.proof.suite import Hung
from lockstep_runtime.work.stages import Worker


@dataclass(eq=False)
class _Try:
    number: int
    worker: Worker
    error: BaseException | None = None

    @property
    def change(self) -> Change:
        workspace = self.worker.checker.workspace
        return workspace.git.change_between(workspace.base_tree, self.worker.state.last_tree)


def contest(workers: Sequence[Worker], stage: Stage, keep: Callable[[Worker], None]) -> Worker:
    """The first of `workers` has done the earlier stages. `keep` is told whose work to hand off."""
    tries = [_Try(number, worker) for number, worker in enumerate(workers, 1)]
    proven = _run(tries, stage, keep)
    endings = sorted((each for each in tries if each.error), key=_gravity)
    is_halted = bool(endings) and getattr(endings[0].error, "status", "") == "halted"
    picked, why = _pick(proven) if proven else (endings[0], "none")
    state = picked.worker.state
    keep(picked.worker)
    state.candidate, state.candidates = 0, Candidates(len(tries), len(proven), picked.number, why)
    for each in tries:
        if each is not picked and (door := each.worker.checker.workspace.door):
            state.note(
                *(Finding("sandbox.host_refused", count=n, where=host) for host, n in door.refused.items())
            )
        if each.error:
            state.note(
                Finding(
                    "candidate.lost", "info", where=f"{stage.name}#{each.number}", text=str(each.error)[:300]
                )
            )
    if (is_halted or not proven) and endings[0].error:
        raise endings[0].error
    return picked.worker


def _run(tries: list[_Try], stage: Stage, keep: Callable[[Worker], None]) -> list[_Try]:
    first, proven = tries[0].worker, list[_Try]()
    finished, change = tuple(first.state.finished), tries[0].change
    for each in tries:
        each.worker.state.inherit(first.state)
        each.worker.state.candidate, each.worker.model = each.number, first.model

    def attempt(each: _Try, over: threading.Event) -> None:
        try:
            if each.worker is not first:
                stages.restore(finished, change, each.worker.checker)
            each.worker.do(stage)
            proven.append(each)
            keep(proven[0].worker)
        except Exception as error:
            each.error = error
            with suppress(OSError, LockstepError):
                each.worker.state.catch_up()
        finally:
            over.set()

    # Not `join`, which takes a thread for ended once a signal has interrupted it.
    ends = [threading.Event() for _ in tries]
    for each, over in zip(tries, ends, strict=True):
        threading.Thread(target=attempt, args=(each, over), daemon=True).start()
    try:
        _wait(ends)
    except KeyboardInterrupt:
        first.meter.deadline.cut.set()
        _wait(ends)
        keep(next(iter(proven or [each for each in tries if each.change != change] or tries)).worker)
        raise
    return sorted(proven, key=lambda each: each.number)


def _wait(ends: list[threading.Event]) -> None:
    for over in ends:
        while not over.wait(POLL_SECONDS):
            pass


def _gravity(lost: _Try) -> tuple[bool, ...]:
    """With none proven, the least of these ends the run. A claim that nothing is needed counts for least."""
    status, state = getattr(lost.error, "status", "errored"), lost.worker.state
    is_idle = state.last_tree == state.stage_start
    return status != "halted", status != "parked", status == "concluded", is_idle, status != "failed"


def _pick(proven: list[_Try]) -> tuple[_Try, Ground]:
    """Each measure is taken only of those that the earlier ones left level. Less is better."""
    measures: dict[Ground, Callable[[_Try], float]] = {
        "proven": lambda each: not each.change,  # an optional stage is also met by doing nothing
        "proof": _weakness,
        "tests": lambda each: sum(_missed(each, other) for other in proven if other is not each),
        "score": _score,
        "size": _size,
        "first": lambda each: each.number,
    }
    left = proven
    for ground, measure in measures.items():
        try:
            taken = {each: measure(each) for each in left}
        except Ended:  # there is no time to run more tests
            continue
        if len(left := [each for each in left if taken[each] == min(taken.values())]) == 1:
            return left[0], ground
    raise AssertionError("no two candidates have one number")


def _weakness(each: _Try) -> int:
    """Stray files weaken the proof only when the run ends, so they are looked for here."""
    return each.worker.checker.prover.proof().level != "strong" or bool(each.worker.stray_files())


def _missed(each: _Try, other: _Try) -> int:
    """How many of the tests that `other` added do not pass on the source of `each`."""
    checker, theirs = each.worker.checker, other.worker.checker
    git, tree = checker.workspace.git, checker.state.tree
    base, final = (theirs.prover.suite.known(t) for t in (theirs.workspace.base_tree, theirs.state.tree))
    new = [test for test in final.ids("passed") if test not in base.tests] if base and final else []
    tests = sides.tests_from(
        git, checker.plan.project, git.tree_with(checker.workspace.base_tree, other.change), onto=tree
    )
    if not (new and tests):
        return 0
    checker.announce(f"running the tests of candidate {other.number}")
    with suppress(Hung):
        results = checker.prover.suite.results(git.tree_with(tree, tests))
        return sum(results.outcome(test) != "passed" for test in new)
    return len(new)


def _score(each: _Try) -> float:
    checker = each.worker.checker
    _, score = checker.prover.proof().scores(checker.state.tree) or (0, 0)
    return -score if checker.plan.project.score_goal == "higher" else score


def _size(each: _Try) -> int:
    """Of the source alone, so that a further test does not count against a change."""
    checker = each.worker.checker
    git, base, tree = checker.workspace.git, checker.workspace.base_tree, checker.state.tree
    return git.changed_bytes(
        base, git.tree_with(tree, sides.tests_from(git, checker.plan.project, base, onto=tree))
    )
