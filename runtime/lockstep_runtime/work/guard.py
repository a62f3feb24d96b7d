"""What is asked before every turn. The budget is asked later, when the size of the call is known."""

from lockstep_runtime.ledger import halt
from lockstep_runtime.triggers.label import withdrawn
from lockstep_runtime.work.ending import Ended
from lockstep_runtime.work.run import Run

WARN_AT_TURNS_LEFT = 3
WARN_AT_SECONDS_LEFT = 90


def check_switch(run: Run) -> None:
    job = run.job

    def why_stop() -> str | None:
        return halt.halted(job.git, job.remote or job.watched) or withdrawn(job, run.approval)

    if reason := run.deadline.wait_for(why_stop):
        raise Ended("halted", reason)


def check_turn(run: Run) -> None:
    limits, state = run.plan.limits, run.state
    check_switch(run)  # and the clock, which it waits under
    if state.turns >= limits.turns:
        raise Ended("exhausted", f"all {limits.turns} turns are used")
    if state.idle_turns >= limits.idle_turns:
        raise Ended("exhausted", f"{state.idle_turns} idle turns in a row changed nothing")


def check_time_to_mend(run: Run) -> None:
    """A miss with no time left for another check is running out, and no verdict on the change."""
    if run.deadline.left() < run.prover.reserve_seconds():
        raise Ended("timed-out", f"too little of the {run.deadline.minutes:g} minutes is left to check again")


def warning(run: Run) -> str | None:
    """Advice to finish, so that a run that is nearly done does not run out instead."""
    limits, state = run.plan.limits, run.state
    turns = min(limits.turns - state.turns, limits.idle_turns - state.idle_turns)
    if 0 < turns <= WARN_AT_TURNS_LEFT:
        return f"Turns left: {turns}. Your closing message takes one."
    if run.deadline.left() < run.prover.reserve_seconds() + WARN_AT_SECONDS_LEFT:
        return "Time is nearly up, and the checks need some of it. Finish now."
    return None
