"""Resolve the fields of an entry's `answer`."""

from lockstep.spec.request import Request
from lockstep_runtime.answers import MAX_FIELDS, FieldType


def answer_of(request: Request) -> dict[str, FieldType]:
    """Return each field's type by its name, and report an `answer` with too many fields."""
    node = request.node.get("answer")
    if node is None:
        return {}
    if len(node.value) > MAX_FIELDS:
        cause = f"this answer has {len(node.value)} fields"
        request.error(node, cause, f"keep {MAX_FIELDS} at most", code="too-many")
    fields: dict[str, FieldType] = node.data
    return {
        name: kind if isinstance(kind, str) else tuple(dict.fromkeys(kind)) for name, kind in fields.items()
    }
