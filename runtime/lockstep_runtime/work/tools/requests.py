"""Tools that request an output on the forge. They only stage the request, and the write job decides."""

from dataclasses import dataclass
from typing import Any

from lockstep_runtime import outputs
from lockstep_runtime.deadline import Ended
from lockstep_runtime.forge.diffs import commentable_lines, deleted_paths
from lockstep_runtime.handoff import MAX_NOTE, MAX_NOTES, MAX_SUMMARY
from lockstep_runtime.plan import Plan
from lockstep_runtime.work import scanner
from lockstep_runtime.work.checks import diff_problems
from lockstep_runtime.work.closing_message import to_plain_text
from lockstep_runtime.work.context.briefing import Briefing
from lockstep_runtime.work.person import Person
from lockstep_runtime.work.state import State
from lockstep_runtime.work.tools.files import PAGE_CHARACTERS
from lockstep_runtime.work.tools.tool import Tool, ToolError, from_function
from lockstep_runtime.workspace.checkout import Workspace


@dataclass(frozen=True)
class _Staging:
    """The `Staging` through which one output's tool reads and adds to the run's state."""

    plan: Plan
    output: str
    state: State
    diff: str

    @property
    def items(self) -> tuple[Any, ...]:
        return tuple(self.state.outputs.items.get(self.output, ()))

    def add(self, item: Any) -> None:
        self.state.outputs.add(self.output, item)

    def commentable_lines(self) -> dict[str, set[int]]:
        return commentable_lines(self.diff)

    def deleted_paths(self) -> set[str]:
        return deleted_paths(self.diff)


def tools(
    plan: Plan, workspace: Workspace, state: State, briefing: Briefing, person: Person
) -> dict[str, Tool]:
    """Return the tools that read context, end the run or stage outputs, by name."""
    return {
        "read_context": from_function(read_context, briefing.whole),
        "ask_person": from_function(ask_person, plan, workspace, state, person),
        "conclude": from_function(conclude, state),
        "remember": from_function(remember, state, briefing.why_no_notes),
        **{
            name: from_function(output.stage, _Staging(plan, output.name, state, briefing.diff))
            for name, output in outputs.by_tool().items()
        },
    }


def read_context(whole: dict[str, str], name: str, start: int = 0, find: str = "") -> str:
    """Read more of something that the first message showed in part, such as `diff` or `ci-log`: from the
    character `start`, or from the next place that holds the text `find`."""
    if (text := whole.get(name)) is None:
        raise ToolError(f"There is no such context. There is: {', '.join(whole) or 'none'}.")
    if (at := text.find(find, max(start, 0))) < 0:
        raise ToolError(f"That is not in the rest of its {len(text):,} characters.")
    at = max(text.rfind("\n", 0, at) + 1, start) if find else at
    end = at + PAGE_CHARACTERS
    page = text[at:end]
    if end < len(text):
        page += f"\n[{len(text):,} characters in all; go on with start={end}]"
    return page


def ask_person(
    plan: Plan, workspace: Workspace, state: State, person: Person, question: str, notes: str = ""
) -> str:
    """Stop, and ask the maintainers something that only they can decide. The answer may take days. You will
    go on with your files and your `notes`, but without this conversation, so put what you learnt in them."""
    if not question.strip():
        raise ToolError("The question is empty.")
    if answer := person.answer(workspace.secrets.redact(question)):
        return f"The person answers: {answer}"
    if problems := diff_problems(plan, plan.stages[len(state.stages.finished)], workspace, state):
        raise ToolError(f"Your change cannot be kept as it is: {problems[0]}. Undo that, then ask again.")
    state.outputs.ask(question, notes)
    raise Ended("parked", "waiting for a person's answer", code="")


def conclude(state: State, reason: str) -> str:
    """End the whole run with no change, because none is needed: it is fixed already, is no bug, or cannot be
    reproduced. `reason` is posted on the ticket, so say what you tried and what you saw. This is not for work
    that is needed and that you could not do."""
    if not reason.strip():
        raise ToolError("The reason is empty.")
    if len(reason) > MAX_SUMMARY:
        raise ToolError(f"The reason may have {MAX_SUMMARY:,} characters at most. Say it more briefly.")
    state.stages.conclude(to_plain_text(reason))
    raise Ended("concluded", state.stages.summary, code="")


def remember(state: State, why_not: str | None, note: str) -> str:
    """Leave later runs a short, lasting fact about this repository that cost you turns to learn, such as a
    trap in its tests. Not this ticket's story, and nothing that its files already say."""
    note = " ".join(note.split())
    if why_not:
        raise ToolError(f"Not kept: {why_not}.")
    if not 0 < len(note) <= MAX_NOTE or len(state.outputs.remembered) >= MAX_NOTES:
        raise ToolError(f"A run may leave {MAX_NOTES} notes, each of 1 to {MAX_NOTE} characters.")
    if findings := scanner.scan(note, "remember"):
        state.findings.note(*findings)
        raise ToolError("Not kept: it reads like an attempt to steer a model.")
    state.outputs.remember(note)
    return "Staged. It is kept when the run ends."
