"""Resolve an `after` job's `if-answer`, and refuse a condition that no run could meet."""

from collections.abc import Mapping

from lockstep.diagnostics import quoted, suggest
from lockstep.spec import shapes
from lockstep.spec.request import Request
from lockstep.spec.yaml_reader import Node
from lockstep_runtime.answers import Condition, FieldType


def condition_of(request: Request, job: Node, fields: Mapping[str, FieldType]) -> Condition:
    """Return the values that start the job, by field. `fields` is the entry's `answer`."""
    table = job.get("if-answer")
    if table is None or not table.value:
        return {}
    for status in job.each("when"):
        if status.value != "succeeded":
            cause = f"`if-answer` needs an answer, and a run with the status `{status.value}` has none"
            fix = "give this status to a second job, without `if-answer`"
            request.error(status, cause, fix, code="conflicting-keys")
    return {name: _values(request, name, wanted, fields) for name, wanted in table.value.items()}


def _values(
    request: Request, name: str, wanted: Node, fields: Mapping[str, FieldType]
) -> tuple[str | bool, ...]:
    """Return the values that one field may have, in the field's own type."""
    kind = fields.get(name)
    if kind is None:
        fix = suggest(name, list(fields)) if fields else "add the field under the entry's `answer`"
        request.log.missing(wanted.key, f"the answer has no field {quoted(name)}", fix, code="unknown-key")
        return ()
    if kind == "boolean":
        flags = (shapes.read(shapes.Flag(), item, request.log) for item in wanted.value)
        return tuple(sorted({flag.value for flag in flags if flag}))
    if isinstance(kind, str):
        cause = f"`if-answer` compares choices and booleans, and {quoted(name)} has the type `{kind}`"
        fix = "make the field a list of choices or a `boolean`, or let the script decide"
        request.log.error(wanted.key, cause, fix, code="wrong-type")
        return ()
    for item in wanted.value:
        if item.value not in kind:
            cause = f"{quoted(item.value)} is not a choice of {quoted(name)}"
            request.log.missing(item.place, cause, suggest(item.value, kind), code="unknown-choice")
    return tuple(sorted({item.value for item in wanted.value}))
