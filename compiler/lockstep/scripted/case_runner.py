"""Replays one case through the work and write jobs in a temporary repository, and checks the result."""

import os
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from lockstep.local.run import RunOptions, Transcript, with_simulated_trigger
from lockstep.scripted import cases
from lockstep.scripted.case_finder import PreparedCase, encoded
from lockstep.scripted.replay import replay
from lockstep.scripted.rules import Json
from lockstep_runtime import after
from lockstep_runtime.forge.interface import Pull, PullCommit, Ticket
from lockstep_runtime.forge.local import LocalForge
from lockstep_runtime.formats import Frozen, digest, encode
from lockstep_runtime.git.repository import Git
from lockstep_runtime.handoff import File
from lockstep_runtime.job.context import Event, Job
from lockstep_runtime.ledger.store import Ledger
from lockstep_runtime.plan import Plan
from lockstep_runtime.record import Record
from lockstep_runtime.rules.secrets import Secrets
from lockstep_runtime.temporary import temporary_folder
from lockstep_runtime.work.state import Progress
from lockstep_runtime.workspace.export import copy_objects

_NO_MORE_TURNS = "the script has no more turns"
_SHOWN_LINES = 5
_NUMBER = 1
_BRANCH = "proposal"


class CaseResult(Frozen, frozen=True):
    case: str
    ok: bool
    problems: tuple[str, ...]
    record: Record


@dataclass
class _CaseForge(LocalForge):
    opened: Pull | None = None
    diff: str = ""

    def pull(self, number: int) -> Pull:
        return self.opened or super().pull(number)

    def pull_diff(self, number: int) -> str:
        return self.diff

    def pull_commits(self, number: int) -> list[PullCommit]:
        return []  # A merged case has one merge commit, which needs no list to be understood.


def actual_results(plan: Plan, record: Record, transcript: Transcript) -> dict[str, Any]:
    """Return the results of a run that a case's `expect` compares exactly."""
    handoff = transcript.handoff
    assert handoff is not None
    return {
        "status": record.status,
        "proof": record.proof,
        "changed": sorted(file.path for file in handoff.change),
        "labels": sorted(handoff.labels),
        "review": sorted(f"{comment.path}:{comment.line}" for comment in handoff.review),
        "after": [job.name for job in plan.after if not after.why_skipped(plan, job, record)],
    }


def run_case(
    trial: PreparedCase, root: Path, show: Callable[[Progress], None], no_sandbox: bool
) -> CaseResult:
    """Run a case against the scripted model, and report how the result differs from what it expects."""
    turns = cases.turns_of(trial.case)
    transcript = Transcript()
    overruns = []
    rejections = []

    def run_out(request: Json) -> Json:
        overruns.append(request)
        return {"status": 400, "error": {"message": _NO_MORE_TURNS}}

    def watch(progress: Progress) -> None:
        if progress.code and progress.turn == len(turns):
            rejections.append(progress.doing)
        show(progress)

    with temporary_folder("case") as folder:
        job = _job(trial, root, folder)
        record = replay(
            job, [*turns, run_out], watch, no_sandbox, transcript, our_python=not trial.case.get("commit")
        )
    if overruns and record.code == "provider-refused":
        # The scripted model can stop a run only by refusing a call, but no provider is at fault.
        record = replace(record, code="script-ran-out", reason=_NO_MORE_TURNS)
    problems = list(_unmet_expectations(trial.case.of("expect"), trial.plan, record, transcript))
    for name, wanted in cases.answer_in(trial.case.value["expect"]).items():
        got = record.answer.get(name)
        # In Python, True equals 1.
        if got != wanted or isinstance(got, bool) != isinstance(wanted, bool):
            problems.append(f"answer.{name}: expected {wanted!r}, got {got!r}")
    # A script need not answer the offer to correct a weak proof, because the change stands without an answer.
    declined = any(each.id == "proof.correction_dropped" for each in record.findings)
    if overruns and not (declined and record.status == "succeeded"):
        problems.append(f"the script ran out: the run went on after turn {len(turns)}")
        problems += [f"a call failed: {text}" for text in _tool_errors(overruns[0])]
        if rejections and transcript.handoff:
            problems.append(f"the last turn was rejected: {rejections[-1].removeprefix('not met: ')}")
            problems += [f"| {line}" for line in transcript.handoff.failure.splitlines()[-_SHOWN_LINES:]]
    elif len(transcript.replies) < len(turns):
        problems.append(
            f"the script is not used up: the run took {len(transcript.replies)} of {len(turns)} turns"
        )
    lacks_repository = trial.case.get("strategy") and not trial.case.get("commit")
    if problems and lacks_repository and record.status == "blocked":
        problems.append("without `commit`, a case gets none of your files, and no `setup`, `env` or services")
    return CaseResult(trial.name, not problems, tuple(problems), record)


def _tool_errors(request: Json) -> Iterator[str]:
    """Yield the errors of the failed tool calls in `request`, the usual reason why a script runs out."""
    blocks = (block for message in request["messages"] for block in message["content"])
    for block in (block for block in blocks if block.get("is_error")):
        yield re.sub(r"</?untrusted-[^>]*>", "", block["content"]).strip()


def _unmet_expectations(
    expected: dict[str, Any], plan: Plan, record: Record, transcript: Transcript
) -> Iterator[str]:
    for key, value in actual_results(plan, record, transcript).items():
        wanted = expected.get(key, value)
        if not isinstance(wanted, str):
            wanted = sorted(wanted)
        if wanted != value:
            yield f"{key}: expected {wanted}, got {value}"
    if expected.get("code", record.code) != record.code:
        yield f"code: expected {expected['code']}, got {record.code or 'none'}"
    if expected.get("reason", "") not in record.reason:
        yield f"reason: expected it to hold {expected['reason']!r}"
    found = [finding.id for finding in record.findings]
    if missing := [each for each in expected.get("findings", ()) if each not in found]:
        yield f"findings: expected {missing} among {found}"


def _job(trial: PreparedCase, root: Path, folder: Path) -> Job:
    """Build the job that a case runs as.

    The files go straight into git's objects, so no path in a case is ever opened for writing.
    """
    case = trial.case
    plan = trial.plan
    store = {"GIT_DIR": str(folder / "git")}
    # At `root`, a run hides the checkout from the sandbox, and redirects editable installs.
    git = Git(root if case.get("commit") else folder, store)
    git.run("init", "-q", "--bare", "--template=")
    if case.get("commit"):
        head = Git(root).text("rev-parse", f"{case.of('commit')}^{{commit}}")
        copy_objects(Git(root), head, git)
        (folder / "git/shallow").write_text(f"{head}\n")
    else:
        head = _commit(git, [], trial.files)

    tips = {name: _commit(git, [head], encoded(files)) for name, files in case.of("branches", {}).items()}
    for name, tip in ({"main": head} | tips).items():
        git.run("update-ref", f"refs/heads/{name}", tip)

    forge = _CaseForge(folder / "forge")
    ledger = Ledger(git, None)
    ticket = None
    if case.get("ticket") or case.get("change"):
        given = case.of("ticket", {"title": "A change"})
        ticket = Ticket(_NUMBER, given["title"], given.get("body", ""), is_pull=bool(case.get("change")))
    if ticket and ticket.is_pull:
        changed = _commit(git, [head], encoded(case.of("change")))
        forge.opened = Pull(_NUMBER, None, _BRANCH, changed, "main", ticket.title, ticket.body)
        if case.of("merged", False):
            landed = git.commit(f"{changed}^{{tree}}", [head, changed], "merge")
            forge.opened = replace(forge.opened, is_open=False, merged=True, merge_commit=landed)
        forge.diff = git.run("diff-tree", "-p", head, changed).decode(errors="replace")
        # A strategy revises only its own proposals, so the ledger needs a record of this one.
        earlier: dict[str, Any] = dict.fromkeys(("run", "plan", "policy", "model"), "earlier")
        earlier |= {"strategy": plan.strategy, "head": head, "branch": _BRANCH, "started": datetime.now(UTC)}
        ledger.save(Record(status="succeeded", decided=True, **earlier))
    event = Event("local", "case", head, "main", ticket, forge.opened)
    options = {
        key.replace("-", "_"): case.of(key) for key in ("comment", "ci-log", "tag", "inputs") if case.get(key)
    }
    event = with_simulated_trigger(git, event, RunOptions(**options))
    secrets = Secrets.in_environment(os.environ, plan.secret_variables)
    return Job(plan, digest(encode(plan)), "case", event, forge, git, None, ledger, secrets)


def _commit(git: Git, parents: list[str], files: dict[str, bytes | None]) -> str:
    change = tuple(
        File(path, None if data is None else "100644", data or b"") for path, data in files.items()
    )
    return git.commit(git.tree_with(parents[0] if parents else git.text("mktree"), change), parents, "case")
