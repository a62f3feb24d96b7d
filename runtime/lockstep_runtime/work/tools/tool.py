"""What a tool is, and how a plain function becomes one."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import msgspec


class ToolError(Exception):
    """The call did not work. The model is told why, and the run goes on."""


@dataclass(frozen=True)
class Tool:
    description: str
    schema: dict[str, Any]
    call: Callable[[dict[str, Any]], str]


def from_function(function: Callable[..., str], *bound: object) -> Tool:
    """Its docstring is what the model reads, and its parameters after those `bound` are the arguments."""
    parameters = list(inspect.signature(function).parameters.values())[len(bound) :]
    fields = [
        (each.name, each.annotation)
        if each.default is each.empty
        else (each.name, each.annotation, each.default)
        for each in parameters
    ]
    arguments = msgspec.defstruct("Arguments", fields, forbid_unknown_fields=True)
    schema = msgspec.json.schema(arguments)["$defs"]["Arguments"]
    del schema["title"]

    def call(given: dict[str, Any]) -> str:
        try:
            checked = msgspec.convert(given, arguments, strict=False)
        except msgspec.ValidationError as error:
            raise ToolError(f"bad arguments: {error}") from error
        return function(*bound, **msgspec.structs.asdict(checked))

    return Tool(" ".join((function.__doc__ or "").split()), schema, call)
