"""A real run, written down as a case."""

import io
import re
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.scalarstring import DoubleQuotedScalarString, LiteralScalarString

from lockstep.diagnostics import Log
from lockstep.local.run import Transcript
from lockstep.scripted import cases
from lockstep.scripted.judging import ending
from lockstep.scripted.rules import Json
from lockstep_runtime.errors import BadInput
from lockstep_runtime.job import Job
from lockstep_runtime.record import Record
from lockstep_runtime.rules.secrets import Secrets

# The other endings come from a clock, a bill, a person or a fault, and a replay has none of those.
REPEATABLE = ("succeeded", "concluded", "failed", "exhausted", "parked")


def begin(job: Job, path: Path) -> Json:
    """The case, less its turns and its ending. It raises before the run has cost anything."""
    if path.suffix not in (".yml", ".yaml") or path.exists():
        raise BadInput(f"{path} cannot take the case; name a new file that ends in .yml")
    if job.plan.engine.is_foreign:
        raise BadInput("a case holds calls of lockstep's own tools, so only `engine: native` can be recorded")
    event = job.event
    case: Json = {"strategy": job.plan.strategy, "commit": event.head}
    if event.ticket:
        case["ticket"] = {"title": event.ticket.title, "body": event.ticket.body}
    told = {"comment": event.comment and event.comment.body, "ci-log": event.failure and event.failure.log}
    case |= {
        key: value for key, value in (told | {"tag": event.tag, "inputs": event.inputs}).items() if value
    }
    if event.pull:
        case["commit"] = base = job.git.text("merge-base", event.head, event.pull.head)
        change = job.git.change_between(base, event.pull.head)
        try:
            case["change"] = {file.path: file.content.decode() if file.mode else None for file in change}
        except UnicodeDecodeError as error:
            raise BadInput("the pull request changes a file that is not text, which no case holds") from error
    as_yaml(case | {"turns": [], "expect": {"status": "succeeded"}}, path, job.secrets)
    path.parent.mkdir(parents=True, exist_ok=True)
    return case


def save(path: Path, start: Json, job: Job, record: Record, transcript: Transcript) -> None:
    if record.status not in REPEATABLE:
        raise BadInput(f"the run is {record.status}, which a replay would not repeat")
    expect = {key: value for key, value in ending(record, transcript).items() if value}
    turns = [_turn(*reply) for reply in transcript.replies]
    path.write_bytes(as_yaml(start | {"turns": turns, "expect": expect}, path, job.secrets))


def _turn(content: list[Json], stop_reason: str) -> Json:
    said = "\n".join(block["text"] for block in content if block["type"] == "text")
    calls = [{"tool": b["name"], "input": b["input"]} for b in content if b["type"] == "tool_use"]
    turn: Json = {"text": said} if said else {}
    turn |= calls[0] if len(calls) == 1 else {"calls": calls} if calls else {}
    return turn | ({} if stop_reason in ("end_turn", "tool_use") else {"stop-reason": stop_reason})


def as_yaml(case: Json, path: Path, secrets: Secrets) -> bytes:
    yaml, out, log = YAML(pure=True), io.BytesIO(), Log()
    yaml.width = 1 << 30
    yaml.indent(sequence=4, offset=2)
    yaml.dump(_styled(case, secrets), out)
    cases.load(str(path), out.getvalue(), log)
    if errors := [found for found in log.diagnostics if found.severity == "error"]:
        raise BadInput(f"this run does not fit in a case: {errors[0].cause}")
    return out.getvalue()


def _styled(value: Any, secrets: Secrets) -> Any:
    """Without secrets, and with each text in a style that reads back as exactly that text."""
    if isinstance(value, dict):
        return {secrets.redact(key): _styled(item, secrets) for key, item in value.items()}
    if isinstance(value, list):
        return [_styled(item, secrets) for item in value]
    if not isinstance(value, str):
        return value
    text = secrets.redact(value)
    if re.search(r"\A\s|\s\n\Z| \n| \Z", text) or not text.replace("\n", "").isprintable():
        return DoubleQuotedScalarString(text)
    return LiteralScalarString(text) if "\n" in text else text
