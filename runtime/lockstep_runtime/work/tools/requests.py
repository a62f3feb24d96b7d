"""Tools that ask for something on the forge. They only stage it: the write job decides."""

from collections.abc import Callable

from lockstep_runtime.forge.diffs import commentable_lines
from lockstep_runtime.handoff import MAX_REVIEW_COMMENTS, MAX_TICKETS, NewTicket, ReviewComment
from lockstep_runtime.work.checks import diff_problems
from lockstep_runtime.work.ending import Ended
from lockstep_runtime.work.run import Run
from lockstep_runtime.work.tools.tool import ToolError


def ask_person(run: Run, question: str, notes: str = "") -> str:
    """Stop, and ask the maintainers something that only they can decide. The answer may take days. You will
    go on with your files and your `notes`, but without this conversation, so put what you learnt in them."""
    if not question.strip():
        raise ToolError("The question is empty.")
    if problems := diff_problems(run, run.plan.stages[len(run.state.finished)]):
        raise ToolError(f"Your change cannot be kept as it is: {problems[0]}. Undo that, then ask again.")
    run.state.question, run.state.notes = question, notes
    raise Ended("parked", "waiting for a person's answer")


def file_ticket(run: Run, title: str, body: str, labels: tuple[str, ...] = ()) -> str:
    """File a ticket about a separate problem that you noticed and should not solve here."""
    if not title.strip():
        raise ToolError("The title is empty.")
    if len(run.state.tickets) >= MAX_TICKETS:
        raise ToolError(f"A run may file {MAX_TICKETS} tickets at most.")
    run.state.tickets.append(NewTicket(title, body, labels))
    return "Staged. It is filed when the run ends."


def add_labels(run: Run, labels: tuple[str, ...]) -> str:
    """Put labels on the ticket."""
    if unknown := [label for label in labels if label not in run.plan.labels]:
        raise ToolError(f"Not allowed: {', '.join(unknown)}. Choose from: {', '.join(run.plan.labels)}.")
    run.state.labels[:] = dict.fromkeys([*run.state.labels, *labels])
    return "Staged. They are applied when the run ends."


def review_comment(run: Run, path: str, line: int, body: str) -> str:
    """Comment on one line of the pull request's diff. `line` is its number in the new file."""
    if line not in commentable_lines(run.diff).get(path, ()):
        raise ToolError(f"The diff has no line {line} in {path}. Use a number that the diff shows.")
    if not body.strip():
        raise ToolError("The comment is empty.")
    if len(run.state.review) >= MAX_REVIEW_COMMENTS:
        raise ToolError(f"A review may have {MAX_REVIEW_COMMENTS} comments at most.")
    run.state.review.append(ReviewComment(path, line, body))
    return "Staged. It is posted with the review."


FUNCTIONS: dict[str, Callable[..., str]] = {
    function.__name__: function for function in (ask_person, file_ticket, add_labels, review_comment)
}
