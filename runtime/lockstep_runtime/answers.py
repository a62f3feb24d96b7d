"""A strategy's `answer`: the typed fields that its last closing message holds beside the summary.

The work job checks them so that the model can correct a mistake, and the write job checks them again.
"""

import json
from collections.abc import Iterator, Mapping
from typing import Literal

# The name of a type, or the only texts that are allowed.
FieldType = Literal["text", "number", "boolean"] | tuple[str, ...]
Answer = dict[str, str | bool | int | float]
# An answer meets a condition if each of these fields has one of the values that are listed for it.
Condition = dict[str, tuple[str | bool, ...]]

MAX_FIELDS = 20
MAX_TEXT = 4_000  # characters
# Many JSON readers, such as jq and JavaScript, round a larger whole number.
MAX_NUMBER = 2**53

_EXPECTED = {
    "text": f"a string of at most {MAX_TEXT} characters",
    "number": "a number",
    "boolean": "true or false",
}


def expected(kind: FieldType) -> str:
    """Describe the JSON values that a field of this type may have."""
    if isinstance(kind, str):
        return _EXPECTED[kind]
    return "one of " + ", ".join(json.dumps(choice, ensure_ascii=False) for choice in kind)


def problems(fields: Mapping[str, FieldType], given: Mapping[str, object]) -> Iterator[str]:
    """Yield a sentence for each field that is missing or wrong. None of them quotes the model."""
    for name, kind in fields.items():
        if name not in given:
            yield f'"{name}" is missing; it must be {expected(kind)}'
        elif not _fits(kind, given[name]):
            yield f'"{name}" must be {expected(kind)}'


def _fits(kind: FieldType, value: object) -> bool:
    """Whether `value` has the type. A text that is too long still fits, because the write job shortens it."""
    if kind == "boolean":
        return isinstance(value, bool)
    if kind == "number":
        # The comparison is false for NaN too.
        return isinstance(value, int | float) and not isinstance(value, bool) and abs(value) <= MAX_NUMBER
    return isinstance(value, str) and (kind == "text" or value in kind)


def unmet(condition: Condition, answer: Answer) -> Condition:
    """Return the part of the condition that the answer does not meet. A missing field meets nothing."""
    return {name: values for name, values in condition.items() if answer.get(name) not in values}


def condition_in_words(condition: Condition) -> str:
    """Describe a condition, as in `severity is "high" or "urgent" and outage is true`."""
    return " and ".join(
        f"{name} is {' or '.join(json.dumps(value, ensure_ascii=False) for value in values)}"
        for name, values in condition.items()
    )


def as_lines(answer: Answer) -> list[str]:
    """Return a line for each field, for a person to read. The caller must sanitize them."""
    return [f"{name}: {json.dumps(value, ensure_ascii=False)}" for name, value in answer.items()]
