"""Checks a hand-off against the plan's rules, treating it as an untrusted upload."""

from collections.abc import Iterator

from msgspec.structs import replace

from lockstep_runtime import answers, outputs
from lockstep_runtime.errors import Refused
from lockstep_runtime.handoff import HandOff, Pause
from lockstep_runtime.job.context import Job
from lockstep_runtime.plan import Plan, Stage, Write
from lockstep_runtime.record import Finding
from lockstep_runtime.triggers.approval import Approval
from lockstep_runtime.triggers.note_permission import why_no_notes
from lockstep_runtime.write.admit import evidence, merged
from lockstep_runtime.write.admit.change import rebuild
from lockstep_runtime.write.bounds import bounded_text
from lockstep_runtime.write.verdict import PUBLISHED_STATUSES, allows_model

MAX_REASONS = 5


def check_handoff(job: Job, approval: Approval, handoff: HandOff) -> HandOff:
    """Return `handoff` with the tree that its change really gives, or raise Refused with its problems."""
    problems = [*_origin_problems(job, approval, handoff), *_output_problems(job.plan, approval, handoff)]
    tree, change, change_problems = rebuild(
        job, approval.work_base, _writes_for(job.plan, handoff), handoff.change
    )
    if (handoff.change or handoff.tree) and not change_problems and tree != handoff.tree:
        change_problems.append("the change does not give the tree that the hand-off names")
    # Without a valid change no receipt can match, so the change's problems are then the cause.
    code = "change-refused" if change_problems and not problems else "handoff-refused"
    if handoff.status == "succeeded":
        problems += _answer_problems(job, handoff)
        built = None if change_problems else tree
        problems += evidence.problems(job.plan, handoff, built, approval.revises)
        if built and approval.merge:
            problems += merged.problems(job.git, approval.merge, handoff.proof, built)
        if built and handoff.change and job.plan.has_checks:
            base_tree = job.git.text("rev-parse", f"{approval.work_base}^{{tree}}")
            problems += evidence.check_problems(job.plan, handoff, built, base_tree)
    if handoff.status == "concluded":
        problems += _conclusion_problems(job.plan, handoff)
    if handoff.status == "parked":
        problems += _pause_problems(job, approval, handoff)
    handoff = replace(handoff, remembered=_notes(job, approval, handoff))
    # An interrupted run may have stopped part way through a forbidden change. Drop the change, but keep the
    # status that the run reported.
    if change_problems and not problems and handoff.status not in ("succeeded", "failed", "parked"):
        finding = Finding("write.change_dropped", text=bounded_text(change_problems[0], 300, job.secrets))
        return replace(handoff, tree=None, change=(), findings=(*handoff.findings, finding))
    if problems := problems + change_problems:
        more = [f"and {len(problems) - MAX_REASONS} more"] if len(problems) > MAX_REASONS else []
        listed = [bounded_text(problem, 300, job.secrets) for problem in problems[:MAX_REASONS]]
        raise Refused("the hand-off was refused: " + "; ".join(listed + more), code=code)
    return replace(handoff, tree=tree, change=change, pause=_priced(job.plan, approval, handoff))


def _notes(job: Job, approval: Approval, handoff: HandOff) -> tuple[str, ...]:
    """Return the notes that the run may save.

    Other notes are dropped and not refused, so that an outsider's comment during the run cannot get the run's
    change rejected.
    """
    is_offered = any("remember" in stage.tools for stage in job.plan.stages)
    is_kept = handoff.remembered and is_offered and not why_no_notes(job, approval)
    return tuple(filter(str.strip, handoff.remembered)) if is_kept else ()


def _priced(plan: Plan, approval: Approval, handoff: HandOff) -> Pause | None:
    """Return the hand-off's pause, with the model's prices taken from the plan or the earlier pause.

    A later run is billed at these prices, so the hand-off must not set them.
    """
    earlier = approval.parked.pause.model if approval.parked else None
    return handoff.pause and replace(handoff.pause, model=plan.models.get(handoff.model, earlier))


def _origin_problems(job: Job, approval: Approval, handoff: HandOff) -> Iterator[str]:
    """Yield the ways in which the hand-off does not match this run, plan and base commit."""
    if handoff.run != job.run:
        yield "it belongs to another run"
    if handoff.plan != job.plan_digest:
        yield "it was made under another plan"
    # A work job that stopped before its first stage may not know its base, and has no change.
    worked = handoff.stage is not None or handoff.status in PUBLISHED_STATUSES or handoff.change
    if worked and handoff.base != approval.base:
        yield f"it was made on another commit than {approval.base[:12]}"
    if worked and handoff.merged_with != approval.merged_with:
        yield "it merges a commit that the pull request's base branch does not have"
    if worked and not allows_model(job.plan, approval, handoff.model):
        yield f"the plan has no model {handoff.model}"
    if (ran := handoff.candidates) and not max(ran.proven, ran.picked) <= ran.tried <= job.plan.candidates:
        yield "it counts more candidates than the plan has"
    if handoff.stage not in (None, *(stage.name for stage in job.plan.stages)):
        yield f"the plan has no stage {handoff.stage}"


def _output_problems(plan: Plan, approval: Approval, handoff: HandOff) -> Iterator[str]:
    """Yield a problem for each output that the plan forbids, that is over its limit, or that is invalid."""
    known = outputs.staged_outputs()
    for output in known:
        count = output.count(output.items(handoff))
        if count and (output.name not in plan.outputs or output.tool in plan.deny_tools):
            yield f"the plan does not allow the output `{output.name}`"
        elif count > output.limit(plan):
            yield f"it has {count} of the output `{output.name}`; the limit is {output.limit(plan)}"
    for name in sorted(handoff.staged.keys() - {output.name for output in known if not output.handoff_field}):
        yield f"it has data under `{name}`, which no output reads"
    for output in known:
        if items := output.items(handoff):
            yield from output.problems(plan, approval, items)


def _answer_problems(job: Job, handoff: HandOff) -> Iterator[str]:
    """Yield the ways in which a successful run's answer does not match the plan's `answer`."""
    for problem in answers.problems(job.plan.answer, handoff.answer):
        yield f"in its answer, {problem}"
    if handoff.answer.keys() - job.plan.answer.keys():
        yield "its answer has a field that the plan lacks"
    # A text has been redacted, which a number cannot be.
    numbers = (value for value in handoff.answer.values() if isinstance(value, int | float))
    if any(job.secrets.found_in(str(number).encode()) for number in numbers):
        yield "a number in its answer holds a secret"


def _conclusion_problems(plan: Plan, handoff: HandOff) -> Iterator[str]:
    if not handoff.summary.strip() or handoff.stage is None:
        yield "it is concluded, but has no reason or no stage"
    elif "conclude" not in _stages_until(plan, handoff.stage)[-1].tools:
        yield f"it is concluded, but the stage {handoff.stage} cannot conclude"


def _pause_problems(job: Job, approval: Approval, handoff: HandOff) -> Iterator[str]:
    if handoff.pause is None or not handoff.pause.question.strip() or handoff.stage is None:
        yield "it is parked, but has no question or no stage"
        return
    stages = _stages_until(job.plan, handoff.stage)
    if "ask_person" not in stages[-1].tools:
        yield f"it is parked, but the stage {stages[-1].name} cannot ask a person"
    if [stage.name for stage in handoff.pause.finished] != [stage.name for stage in stages[:-1]]:
        yield "its finished stages are not those before the one that it parked in"
        return
    for count, finished in enumerate(handoff.pause.finished, start=1):
        yield from rebuild(job, approval.base, _writes_of(stages[:count]), finished.change)[2]


def _writes_for(plan: Plan, handoff: HandOff) -> tuple[Write, ...]:
    """Return the `write` settings that the hand-off's change must satisfy."""
    if handoff.status not in ("succeeded", "parked"):
        # The change is only kept for a person to read, and may show the very mistake that failed the run.
        return ("any",)
    return _writes_of(_stages_until(plan, handoff.stage if handoff.status == "parked" else None))


def _writes_of(stages: tuple[Stage, ...]) -> tuple[Write, ...]:
    return tuple(stage.write for stage in stages)


def _stages_until(plan: Plan, name: str | None) -> tuple[Stage, ...]:
    """Return the stages up to and including `name`, or all stages if none has that name."""
    names = [stage.name for stage in plan.stages]
    return plan.stages[: names.index(name) + 1] if name in names else plan.stages
