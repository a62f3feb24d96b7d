"""Records a real run as a case."""

import io
import re
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.scalarstring import DoubleQuotedScalarString, LiteralScalarString

from lockstep.diagnostics import Log
from lockstep.local.run import Transcript
from lockstep.scripted import cases
from lockstep.scripted.case_runner import actual_results
from lockstep.scripted.rules import Json
from lockstep_runtime.errors import BadInput
from lockstep_runtime.job.context import Job
from lockstep_runtime.record import Record
from lockstep_runtime.rules.secrets import Secrets

# The other statuses depend on time, cost, a person or an outage, so a replay would not repeat them.
REPEATABLE = ("succeeded", "concluded", "failed", "exhausted", "parked")


def begin(job: Job, path: Path) -> Json:
    """Return the case for `job`, without its turns and expected result.

    Call it before the run, so that a run that cannot be recorded fails before it costs anything.
    """
    if path.suffix not in (".yml", ".yaml") or path.exists():
        raise BadInput(
            f"{path} cannot be used for the case; name a new file that ends in .yml", code="case-path-invalid"
        )
    if job.plan.engine.is_external:
        raise BadInput(
            "a case holds calls of lockstep's own tools, so only `engine: native` can be recorded",
            code="run-not-recordable",
        )
    event = job.event
    case: Json = {"strategy": job.plan.strategy, "commit": event.head}
    if event.ticket:
        case["ticket"] = {"title": event.ticket.title, "body": event.ticket.body}
    from_event = {
        "comment": event.comment and event.comment.body,
        "ci-log": event.failure and event.failure.log,
    }
    case |= {
        key: value
        for key, value in (from_event | {"tag": event.tag, "inputs": event.inputs}).items()
        if value
    }
    if event.pull:
        case["commit"] = base = job.git.text("merge-base", event.head, event.pull.head)
        change = job.git.change_between(base, event.pull.head)
        try:
            case["change"] = {file.path: file.content.decode() if file.mode else None for file in change}
        except UnicodeDecodeError as error:
            raise BadInput(
                "the pull request changes a file that is not text, which no case holds",
                code="run-not-recordable",
            ) from error
    as_yaml(case | {"turns": [], "expect": {"status": "succeeded"}}, path, job.secrets)
    path.parent.mkdir(parents=True, exist_ok=True)
    return case


def save(path: Path, start: Json, job: Job, record: Record, transcript: Transcript) -> None:
    """Complete the case `start` with the run's turns and result, and write it to `path`."""
    if record.status not in REPEATABLE:
        raise BadInput(
            f"the run is {record.status}, which a replay would not repeat", code="run-not-recordable"
        )
    expect = {key: value for key, value in actual_results(job.plan, record, transcript).items() if value}
    if record.answer:
        expect["answer"] = record.answer
    turns = [_turn(*reply) for reply in transcript.replies]
    path.write_bytes(as_yaml(start | {"turns": turns, "expect": expect}, path, job.secrets))


def _turn(content: list[Json], stop_reason: str) -> Json:
    text = "\n".join(block["text"] for block in content if block["type"] == "text")
    calls = [{"tool": b["name"], "input": b["input"]} for b in content if b["type"] == "tool_use"]
    turn: Json = {"text": text} if text else {}
    if len(calls) == 1:
        turn |= calls[0]
    elif calls:
        turn["calls"] = calls
    if stop_reason not in ("end_turn", "tool_use"):
        turn["stop-reason"] = stop_reason
    return turn


def as_yaml(case: Json, path: Path, secrets: Secrets) -> bytes:
    """Return the case as YAML without secrets, or raise BadInput if it would not be a valid case."""
    yaml = YAML(pure=True)
    out = io.BytesIO()
    log = Log()
    yaml.width = 1 << 30
    yaml.indent(sequence=4, offset=2)
    yaml.dump(_styled(case, secrets), out)
    cases.load(str(path), out.getvalue(), log)
    if errors := [found for found in log.diagnostics if found.severity == "error"]:
        raise BadInput(f"this run does not fit in a case: {errors[0].cause}", code="run-not-recordable")
    return out.getvalue()


def _styled(value: Any, secrets: Secrets) -> Any:
    """Return `value` with secrets redacted, and each string in a YAML style that reads back unchanged."""
    if isinstance(value, dict):
        return {secrets.redact(key): _styled(item, secrets) for key, item in value.items()}
    if isinstance(value, list):
        return [_styled(item, secrets) for item in value]
    if not isinstance(value, str):
        return value
    text = secrets.redact(value)
    if text.startswith(("\u201c", "\u2018")):  # unquoted, the reader takes curly quotes for a typing mistake
        return DoubleQuotedScalarString(text)
    if re.search(r"\A\s|\s\n\Z| \n| \Z", text) or not text.replace("\n", "").isprintable():
        return DoubleQuotedScalarString(text)
    return LiteralScalarString(text) if "\n" in text else text
