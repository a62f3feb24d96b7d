"""Reads and validates a case: a repository, a ticket, the model's turns and the expected result."""

import json
import posixpath
import re
from typing import get_args

from lockstep.diagnostics import Fault, Log, quoted
from lockstep.files import is_outside
from lockstep.spec import grammar, shapes, yaml_reader
from lockstep.spec import text_types as w
from lockstep.spec.shapes import Choice, Either, Flag, Many, Named, Schema, Table, Text, Word
from lockstep.spec.yaml_reader import Node
from lockstep_runtime.outputs import all_tools
from lockstep_runtime.record import ProofLevel, Status

# A case may set only these keys of an entry, because none of them has an effect outside the sandbox.
_ENTRY_KEYS = (
    "build",
    "test",
    "dir",
    "test-files",
    "reports",
    "checks",
    "format",
    "score",
    "score-goal",
    "on",
    "answer",
    "outputs",
    "labels",
    "limits",
    "scan",
    "deny-tools",
    "protect",
    "model",
    "provider",
)
_NOT_TOGETHER = (
    ("commit", "files"),
    ("commit", "from"),
    ("strategy", "entry"),
    ("text", "summary"),
    ("text", "answer"),
    ("tool", "calls"),
)


class _Unchecked:
    def read(self, node: Node, log: Log) -> Node:
        return node

    def schema(self) -> Schema:
        return {}


def _file_name(text: str) -> str:
    parts = text.lower().split("/")
    if is_outside(text) or posixpath.normpath(text) != text or {".", ".git"} & set(parts):
        raise Fault(
            f"{quoted(text)} is not a file of the case's repository",
            "write a path such as src/a.py",
            code="case-files-invalid",
        )
    return w.SOURCE.clean(text)


def _is_null(value: object) -> bool:
    return value is None


_FILES = Named(Text(_file_name, verbatim=True), Either(_is_null, _Unchecked(), w.VERBATIM))
_CALL: shapes.Keys = {
    "tool": (w.TEXT, "A tool that the model calls."),
    "input": (Named(w.VERBATIM, _Unchecked()), "Its arguments."),
}
_ANSWER = Named(w.VERBATIM, _Unchecked())
_TURN = Table(
    {
        **_CALL,
        "calls": (Many(Table(_CALL, required=("tool",))), "Several calls in one turn."),
        "summary": (w.VERBATIM, "The closing message that ends a stage."),
        "answer": (_ANSWER, "The closing message's other fields."),
        "text": (w.VERBATIM, "Anything else that the model says."),
        "stop-reason": (w.IDENTIFIER, "Such as `refusal` or `max_tokens`."),
    }
)
_EXPECT = Table(
    {
        "status": (Choice("a status", *get_args(Status)), "How the run ends."),
        "code": (w.LINE, "The record's error code."),
        "reason": (w.TEXT, "A part of the record's reason."),
        "proof": (Choice("a level of proof", *get_args(ProofLevel)), "The proof's level."),
        "changed": (Many(w.VERBATIM), "Every path that the run changes."),
        "labels": (Many(w.LINE), "Every label that it asks for."),
        "review": (Many(Word(r".+:[1-9]\d*", "a comment's place", "write PATH:LINE")), "Every comment."),
        "answer": (_ANSWER, "Some of the fields of the record's answer."),
        "after": (Many(w.AFTER_NAME), "Every `after` job that the run would start. None is run."),
        "findings": (Many(w.LINE), "Some of the findings' ids."),
    },
    required=("status",),
)
_ENTRY = Table(
    {key: grammar.ENTRY.keys[key] for key in _ENTRY_KEYS},
    misplaced=dict.fromkeys(
        grammar.ENTRY.keys,
        "a case cannot set it, because a case may come from anyone and must stay in the sandbox",
    ),
)
_TICKET = Table({"title": (w.TEXT, "Its title."), "body": (w.VERBATIM, "Its text.")}, required=("title",))
_CASE = Table(
    {
        "description": (w.TEXT, "What the case shows."),
        "strategy": (w.STRATEGY_NAME, "An entry of this repository's spec."),
        "entry": (_ENTRY, "Keys that an entry would give the strategy."),
        "commit": (Word(r"[0-9a-f]{7,64}", "a commit", "write its hash"), "The commit to work on."),
        "from": (w.SOURCE, "A folder that holds the repository's files."),
        "files": (_FILES, "The repository's files, by path."),
        "ticket": (_TICKET, "The ticket or the pull request."),
        "comment": (w.TEXT, "A writer's command."),
        "ci-log": (w.VERBATIM, "What CI printed when it failed."),
        "tag": (w.LINE, "The tag that was pushed."),
        "inputs": (Named(w.INPUT, w.VERBATIM), "What a run by hand was given."),
        "change": (_FILES, "The files that a pull request changes."),
        "merged": (Flag(), "Whether the pull request has been merged into `main`."),
        "branches": (Named(w.BRANCH, _FILES), "What each branch, such as `main`, has changed since `files`."),
        "turns": (Many(_TURN), "What the model says, in order."),
        "expect": (_EXPECT, "How the run must end."),
    },
    required=("turns", "expect"),
    misplaced=dict.fromkeys(_ENTRY_KEYS, "indent it under `entry:`")
    | dict.fromkeys(_EXPECT.keys.keys() - {"labels", "answer"}, "indent it under `expect:`"),
)


def parse(file: str, content: bytes, log: Log) -> Node | None:
    """Parse a case's YAML without validating its keys."""
    text = yaml_reader.decode(file, content, log)
    return None if text is None else yaml_reader.parse(file, text, log)


def load(file: str, content: bytes, log: Log) -> Node | None:
    """Parse and validate a case, and return its valid keys. Errors go to `log`."""
    root = parse(file, content, log)
    case = root and shapes.read(_CASE, root, log)
    for table in (case, *case.each("turns")) if case else ():
        for first, second in _NOT_TOGETHER:
            if table.get(first) and (found := table.get(second)):
                log.error(
                    found.key,
                    f"`{first}` and `{second}` cannot be used together",
                    "remove one",
                    code="conflicting-keys",
                )
        if table is not case and (found := table.get("input")) and not table.get("tool"):
            log.missing(found.key, "these arguments have no tool", "add `tool: NAME`", code="missing-key")
    return case


def turns_of(case: Node) -> list[dict[str, object]]:
    """Return the case's turns in the form that the scripted model takes."""
    return [_turn(node) for node in case.each("turns")]


def answer_in(node: Node) -> dict[str, object]:
    """Return the `answer` of a turn or of `expect`. Unquoted numbers and booleans get JSON's types."""
    answer = node.get("answer")
    return {name: _typed(value) for name, value in answer.value.items()} if answer else {}


def _turn(node: Node) -> dict[str, object]:
    calls = [node] if node.get("tool") else node.each("calls")
    turn: dict[str, object] = {"calls": [_call(call) for call in calls]}
    if node.get("summary") or node.get("answer"):
        turn["text"] = json.dumps({"summary": node.of("summary", ""), **answer_in(node)})
    elif node.get("text"):
        turn["text"] = node.of("text")
    if node.get("stop-reason"):
        turn["stop_reason"] = node.of("stop-reason")
    return turn


def _call(node: Node) -> dict[str, object]:
    """Convert one tool call for the scripted model.

    A built-in tool converts text to the type that it needs, but an MCP server needs JSON's types.
    """
    tool = node.of("tool")
    arguments = node.get("input") or node.holding({})
    return {"tool": tool, "input": arguments.data if tool in all_tools() else _typed(arguments)}


def _typed(node: Node) -> object:
    if isinstance(node.value, dict):
        return {key: _typed(item) for key, item in node.value.items()}
    if isinstance(node.value, list):
        return [_typed(item) for item in node.value]
    is_json = node.plain and re.fullmatch(
        r"true|false|-?(0|[1-9][0-9]{0,30})(\.[0-9]+)?(e[+-]?[0-9]{1,2})?", node.value
    )
    return json.loads(node.value) if is_json else node.value
