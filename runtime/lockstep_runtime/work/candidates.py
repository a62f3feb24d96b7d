"""Run several candidates for one stage in parallel. The proof picks the winner, not a model."""

import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass

from lockstep_runtime.deadline import POLL_SECONDS, Ended
from lockstep_runtime.errors import LockstepError
from lockstep_runtime.handoff import Change
from lockstep_runtime.plan import Stage
from lockstep_runtime.proof import sides
from lockstep_runtime.proof.suite import SuiteHung
from lockstep_runtime.record import Candidates, Finding, Ground
from lockstep_runtime.work import stages
from lockstep_runtime.work.stages import Worker


@dataclass(eq=False)
class _Candidate:
    """One candidate: its number, its worker, and the error that stopped it, if any."""

    number: int
    worker: Worker
    error: BaseException | None = None

    @property
    def change(self) -> Change:
        workspace = self.worker.checker.workspace
        return workspace.git.change_between(workspace.base_tree, self.worker.state.trees.last)


def run_candidates(workers: Sequence[Worker], stage: Stage, keep: Callable[[Worker], None]) -> Worker:
    """Run `stage` with every worker in parallel and return the best worker.

    The first of `workers` has done the earlier stages. `keep` is called with the worker whose work should be
    handed off. If the run was halted or no candidate met the check, a candidate's error is raised.
    """
    tries = [_Candidate(number, worker) for number, worker in enumerate(workers, 1)]
    proven = _run(tries, stage, keep)
    failed = sorted((each for each in tries if each.error), key=_failure_rank)
    is_halted = bool(failed) and getattr(failed[0].error, "status", "") == "halted"
    picked, why = _pick(proven) if proven else (failed[0], "none")
    state = picked.worker.state
    keep(picked.worker)
    state.record_pick(Candidates(len(tries), len(proven), picked.number, why))
    for each in tries:
        if each is not picked and (proxy := each.worker.checker.workspace.egress):
            state.findings.note(
                *(Finding("sandbox.host_refused", count=n, where=host) for host, n in proxy.refused.items())
            )
        if each.error:
            state.findings.note(
                Finding(
                    "candidate.lost", "info", where=f"{stage.name}#{each.number}", text=str(each.error)[:300]
                )
            )
    if (is_halted or not proven) and failed[0].error:
        raise failed[0].error
    return picked.worker


def _run(tries: list[_Candidate], stage: Stage, keep: Callable[[Worker], None]) -> list[_Candidate]:
    """Run each candidate in its own thread, and return the candidates that met the stage's check."""
    first = tries[0].worker
    proven: list[_Candidate] = []
    finished = tuple(first.state.stages.finished)
    change = tries[0].change
    for each in tries:
        each.worker.state.become_candidate(each.number, first.state)
        each.worker.model = first.model
        each.worker.merge_failure = first.merge_failure

    def attempt(each: _Candidate, over: threading.Event) -> None:
        try:
            if each.worker is not first:
                stages.restore(finished, change, each.worker.checker)
            each.worker.do(stage)
            proven.append(each)
            keep(proven[0].worker)
        except Exception as error:
            each.error = error
            with suppress(OSError, LockstepError):
                each.worker.state.trees.catch_up()
        finally:
            over.set()

    # Wait on events, because `Thread.join` treats a thread as finished after a signal interrupts it.
    ends = [threading.Event() for _ in tries]
    for each, over in zip(tries, ends, strict=True):
        threading.Thread(target=attempt, args=(each, over), daemon=True).start()
    try:
        _wait(ends)
    except KeyboardInterrupt:
        first.meter.deadline.cut.set()
        _wait(ends)
        preferred = proven or [each for each in tries if each.change != change] or tries
        keep(preferred[0].worker)
        raise
    return sorted(proven, key=lambda each: each.number)


def _wait(ends: list[threading.Event]) -> None:
    for over in ends:
        while not over.wait(POLL_SECONDS):
            pass


def _failure_rank(lost: _Candidate) -> tuple[bool, ...]:
    """Return a sort key for failed candidates.

    If no candidate is proven, the error of the candidate that sorts first ends the run. A claim that no
    change is needed sorts last.
    """
    status = getattr(lost.error, "status", "errored")
    state = lost.worker.state
    is_idle = state.trees.last == state.stages.start_tree
    return status != "halted", status != "parked", status == "concluded", is_idle, status != "failed"


def _pick(proven: list[_Candidate]) -> tuple[_Candidate, Ground]:
    """Return the best candidate and the criterion that decided.

    Each criterion is measured only for the candidates that are still tied, and a lower value is better.
    """
    measures: dict[Ground, Callable[[_Candidate], float]] = {
        "proven": lambda each: not each.change,  # an optional stage is also met by doing nothing
        "proof": _weakness,
        "tests": lambda each: sum(_failures(each, other) for other in proven if other is not each),
        "score": _score,
        "size": _size,
        "first": lambda each: each.number,
    }
    tied = proven
    for criterion, measure in measures.items():
        try:
            values = {each: measure(each) for each in tied}
        except Ended:  # there is no time to run more tests
            continue
        tied = [each for each in tied if values[each] == min(values.values())]
        if len(tied) == 1:
            return tied[0], criterion
    raise AssertionError("candidate numbers are unique")


def _weakness(each: _Candidate) -> int:
    """Return 0 for a strong proof, 1 for a proof that only keeps behaviour, and 2 for any other.

    Stray files weaken the proof only when the run ends, so they are checked separately here.
    """
    level = "weak" if each.worker.stray_files() else each.worker.checker.prover.proof().level
    return {"strong": 0, "kept": 1}.get(level, 2)


def _failures(each: _Candidate, other: _Candidate) -> int:
    """Return how many of the tests that `other` added do not pass on the source of `each`."""
    checker = each.worker.checker
    theirs = other.worker.checker
    git = checker.workspace.git
    tree = checker.state.trees.current
    base, final = (
        theirs.prover.suite.known(t) for t in (theirs.workspace.base_tree, theirs.state.trees.current)
    )
    new = (
        [final.tests[each] for each in final.ids("passed") if each not in base.tests]
        if base and final
        else []
    )
    tests = sides.tests_from(
        git, checker.plan.project, git.tree_with(checker.workspace.base_tree, other.change), onto=tree
    )
    if not (new and tests):
        return 0
    checker.announce(f"running the tests of candidate {other.number}")
    with suppress(SuiteHung):
        results = checker.prover.suite.run_selected(git.tree_with(tree, tests), new)
        return sum(results.selected.get(test.id) != "passed" for test in new)
    return len(new)


def _score(each: _Candidate) -> float:
    """Return the candidate's score, negated if necessary so that lower is better."""
    checker = each.worker.checker
    _, score = checker.prover.proof().scores(checker.state.trees.current) or (0, 0)
    return -score if checker.plan.project.score_goal == "higher" else score


def _size(each: _Candidate) -> int:
    """Return the changed bytes of source only, so that an extra test does not count against a change."""
    checker = each.worker.checker
    git = checker.workspace.git
    base = checker.workspace.base_tree
    tree = checker.state.trees.current
    return git.changed_bytes(
        base, git.tree_with(tree, sides.tests_from(git, checker.plan.project, base, onto=tree))
    )
