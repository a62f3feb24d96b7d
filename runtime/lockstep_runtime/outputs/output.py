"""The base classes of outputs. An output is one kind of thing that a run may write to the forge.

The defaults are the cautious ones: a new output has no permission, and a stranger cannot start a run with it.
"""

from collections.abc import Iterable, Sequence
from typing import Any, Generic, TypeVar

import msgspec

from lockstep_runtime.errors import BadInput
from lockstep_runtime.handoff import HandOff
from lockstep_runtime.job.context import Job
from lockstep_runtime.outputs.interfaces import Clean, Entry, Publishing, SpecProblem, Subject
from lockstep_runtime.plan import Plan
from lockstep_runtime.text.limits import BODY

Item = TypeVar("Item")


class Output:
    """An output that needs no data of its own, because it publishes the run's change or its summary."""

    name: str  # as a spec's `outputs` and a policy's `allow-outputs` spell it
    publish_order = 100  # outputs are published from the lowest number to the highest

    open_to_strangers = False  # a strategy that anyone can start may have it
    needs_ticket = False  # it is lost in a run that has no ticket
    stands_alone = False  # it gives a run that has no ticket somewhere to put its result
    uses_labels = False  # it applies labels from the entry's `labels`
    commits = False  # it makes a commit of the run's change
    opens_pull_requests = False
    pushes = False  # it may write to a branch that is someone else's
    comments = False  # it lets the run report in a comment
    files_tickets = False
    closes_ticket = False  # it may close the run's ticket, so the start job notes the ticket's state
    reviews = False  # it is about a pull request's diff, which the model is therefore shown

    def spec_problems(self, entry: Entry) -> Iterable[SpecProblem]:
        """Yield the reasons why a spec's entry cannot have this output."""
        return ()

    def writes_to_ticket(self, plan: Plan) -> bool:
        """Whether the write job needs write access to the run's own issue or pull request."""
        return False

    def permissions(self, plan: Plan, writes_to_ticket: bool) -> dict[str, str]:
        """Return any other scopes that the write job must be able to write, each with the reason.

        `writes_to_ticket` says whether anything in the plan writes to the run's own ticket.
        """
        return {}

    def check_run(self, job: Job, subject: Subject) -> None:
        """Raise `Refused` if this run could not publish the output. No money has been spent yet."""

    def publish(self, publisher: Publishing, handoff: HandOff) -> None:
        """Write the output to the forge. The write job may be run again, so a repeat must do no harm."""

    def unposted_text(self, handoff: HandOff) -> str:
        """Return what the record should say in place of the output, when the run has no ticket."""
        return ""


class StagedOutput(Output, Generic[Item]):
    """An output that carries its own data: items that the work job stages and the write job checks again."""

    item_type: type[Item]
    tool: str | None = None  # the name under which the model is offered `stage`
    # The hand-off's own field for the items. Without one, they travel in `HandOff.staged` under `name`.
    handoff_field: str | None = None

    def stage(self, *arguments: Any, **named: Any) -> str:
        """Carry out a call of the tool, and return what the model is told.

        The first parameter is a `Staging`. The others, and the docstring, are what the model sees.
        """
        raise NotImplementedError

    def limit(self, plan: Plan) -> int:
        """Return how many items one run may have."""
        return 1

    def count(self, items: Sequence[Item]) -> int:
        """Return the number that is compared with `limit`."""
        return len(items)

    def problems(self, plan: Plan, subject: Subject, items: Sequence[Item]) -> Iterable[str]:
        """Yield the reasons to refuse a hand-off that holds `items`, each as a clause about "it"."""
        return ()

    def bounded(self, plan: Plan, items: Sequence[Item], clean: Clean) -> Sequence[Item]:
        """Return the items with every text cleaned and shortened.

        One item too many is kept, so that admission still sees the excess.
        """
        kept = msgspec.to_builtins(items[: self.limit(plan) + 1])
        return self._typed(_with_clean_text(kept, clean))

    def items(self, handoff: HandOff) -> Sequence[Item]:
        """Return this output's items in `handoff`, or raise BadInput if they are not of `item_type`."""
        if self.handoff_field:
            return tuple(getattr(handoff, self.handoff_field))
        return self._typed(handoff.staged.get(self.name, ()))

    def with_items(self, handoff: HandOff, items: Sequence[Item]) -> HandOff:
        """Return a copy of `handoff` in which this output's items are `items`."""
        if self.handoff_field:
            return msgspec.structs.replace(handoff, **{self.handoff_field: tuple(items)})
        staged = {name: others for name, others in handoff.staged.items() if name != self.name}
        if items:
            staged[self.name] = tuple(msgspec.to_builtins(item) for item in items)
        return msgspec.structs.replace(handoff, staged=staged)

    def _typed(self, values: Iterable[Any]) -> tuple[Item, ...]:
        try:
            return tuple(msgspec.convert(value, self.item_type) for value in values)
        except msgspec.ValidationError as error:
            cause = f"its data for the output `{self.name}` is invalid: {error}"
            raise BadInput(cause, code="handoff-invalid") from error


def _with_clean_text(value: Any, clean: Clean) -> Any:
    """Return plain data in which every string, including every key, has gone through `clean`."""
    match value:
        case str():
            return clean(value, BODY)
        case dict():
            return {
                _with_clean_text(key, clean): _with_clean_text(item, clean) for key, item in value.items()
            }
        case list() | tuple():
            return [_with_clean_text(item, clean) for item in value]
        case _:
            return value
