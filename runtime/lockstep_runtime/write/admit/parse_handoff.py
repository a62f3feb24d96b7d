"""Parses the artifact into a hand-off, and truncates and redacts its text before anything else reads it."""

import math
import re

from msgspec.structs import replace

from lockstep_runtime import answers, outputs
from lockstep_runtime.errors import BadInput, is_code
from lockstep_runtime.formats import decode
from lockstep_runtime.handoff import MAX_NOTE, MAX_NOTES, Account, HandOff, Pause, Proof
from lockstep_runtime.job.context import Job
from lockstep_runtime.plan import Plan
from lockstep_runtime.record import EXIT_ZERO, Finding, Receipt
from lockstep_runtime.rules import paths
from lockstep_runtime.rules.secrets import Secrets
from lockstep_runtime.text.limits import BODY, NAME, SENTENCE, SUMMARY
from lockstep_runtime.text.truncate import cut_middle
from lockstep_runtime.write import sanitize
from lockstep_runtime.write.bounds import MARGIN, bounded_reason, bounded_text, redact_visible

TEXT_BYTES = 4 * 1024 * 1024
MAX_FINDINGS = 50
MAX_RECEIPTS = 400
MAX_TESTS = 1_000
MAX_ACCOUNTS = 6


def artifact_limit(plan: Plan) -> int:
    """Return the maximum hand-off size in bytes. A parked run holds a base64 change for each stage."""
    return TEXT_BYTES + (len(plan.stages) + 1) * paths.MAX_CONTENT_BYTES * 4 // 3


def read(job: Job, artifact: bytes | None) -> HandOff:
    """Return the hand-off, truncated and redacted. Raise BadInput if it is missing or invalid."""
    if artifact is None:
        raise BadInput(
            "the work job left no hand-off: it failed to start, was cancelled, or was killed",
            code="handoff-missing",
        )
    if len(artifact) > artifact_limit(job.plan):
        raise BadInput(
            f"the hand-off was refused: it is over {artifact_limit(job.plan) // 1024} KB",
            code="handoff-invalid",
        )
    try:
        return _bounded(job.plan, decode(artifact, HandOff, "it"), job.secrets)
    except BadInput as error:
        raise BadInput(
            f"the hand-off was refused: {bounded_text(str(error), 300, job.secrets)}", code="handoff-invalid"
        ) from error


def _bounded(plan: Plan, handoff: HandOff, secrets: Secrets) -> HandOff:
    """Truncate and redact the hand-off's text, and shorten its lists."""

    def text(value: str, limit: int) -> str:
        return bounded_text(value, limit, secrets)

    for output in outputs.staged_outputs():
        handoff = output.with_items(handoff, output.bounded(plan, output.items(handoff), text))
    return replace(
        handoff,
        reason=bounded_reason(handoff.reason, secrets),
        code=_code(handoff, secrets),
        sandbox=handoff.sandbox and text(handoff.sandbox, 30),
        summary=text(handoff.summary, SUMMARY),
        answer=_answer(plan, handoff.answer, secrets) if handoff.status == "succeeded" else {},
        accounts=tuple(
            Account(text(each.stage, NAME), text(each.text, SUMMARY))
            for each in handoff.accounts[:MAX_ACCOUNTS]
        ),
        failure=cut_middle(redact_visible(handoff.failure, secrets), BODY, count=False),
        findings=_findings(handoff.findings, secrets),
        proof=_proof(handoff.proof, secrets),
        remembered=tuple(text(note, MAX_NOTE) for note in handoff.remembered[:MAX_NOTES]),
        pause=_pause(handoff.pause, secrets) if handoff.pause and handoff.status == "parked" else None,
    )


def _answer(plan: Plan, answer: answers.Answer, secrets: Secrets) -> answers.Answer:
    """Truncate and redact the fields that hold free text. Admission checks every other value."""
    return {
        name: bounded_text(value, answers.MAX_TEXT, secrets)
        if isinstance(value, str) and plan.answer.get(name) == "text"
        else value
        for name, value in answer.items()
    }


def _code(handoff: HandOff, secrets: Secrets) -> str:
    """Return the hand-off's error code, or an empty string if it cannot be the code of a work job.

    A code is published as it is, so it must have the form of a code and hold no secret. Only the write job
    gives the codes that start with `write-`.
    """
    code = handoff.code
    is_plausible = is_code(code) and not code.startswith("write-") and handoff.status not in EXIT_ZERO
    return code if is_plausible and secrets.redact(code) == code else ""


def _findings(findings: tuple[Finding, ...], secrets: Secrets) -> tuple[Finding, ...]:
    """Limit the findings. If there are too many, keep the most severe, so a flood cannot push them out."""
    by_severity = sorted(findings, key=lambda finding: ("error", "warning", "info").index(finding.severity))
    return tuple(
        replace(
            finding,
            id=re.sub(r"[^\w.-]", "_", bounded_text(finding.id, 80, secrets)),
            where=bounded_text(finding.where, NAME, secrets),
            text=bounded_text(_escape_invisible(finding.text[: NAME + MARGIN], secrets), NAME, secrets),
        )
        for finding in (by_severity[:MAX_FINDINGS] if len(findings) > MAX_FINDINGS else findings)
    )


def _escape_invisible(text: str, secrets: Secrets) -> str:
    """Write invisible characters as `<U+XXXX>`, or a finding about them would be empty.

    Text that holds a secret is returned unchanged, so that the secret can still be redacted.
    """
    if secrets.found_in(sanitize.visible(text).encode()):
        return text
    return "".join(c if c.isspace() or sanitize.visible(c) else f"<U+{ord(c):04X}>" for c in text)


def _proof(proof: Proof, secrets: Secrets) -> Proof:
    def receipt(given: Receipt) -> Receipt:
        return replace(
            given,
            tree=given.tree if re.fullmatch(r"[0-9a-f]{40}|[0-9a-f]{64}", given.tree) else "",
            command=bounded_text(given.command, SENTENCE, secrets),
            project=bounded_text(given.project, NAME, secrets),
            exit_code=given.exit_code if abs(given.exit_code or 0) < 2**32 else None,
            score=given.score if math.isfinite(given.score or 0) else None,
        )

    # The first receipts are the base's, and the last ones prove the result.
    half = MAX_RECEIPTS // 2
    kept = proof.receipts[:half] + proof.receipts[half:][-half:]
    return replace(
        proof,
        red_to_green=tuple(bounded_text(test, NAME, secrets) for test in proof.red_to_green[:MAX_TESTS]),
        tests_changed=tuple(bounded_text(test, NAME, secrets) for test in proof.tests_changed[:MAX_TESTS]),
        doubts=tuple(bounded_text(doubt, SENTENCE, secrets) for doubt in proof.doubts[:10]),
        doubt_codes=tuple(_doubt_code(code, secrets) for code in proof.doubt_codes[:10]),
        unseen=tuple(bounded_text(each, 3 * SENTENCE, secrets) for each in proof.unseen[:10]),
        unneeded_hunks=tuple(bounded_text(each, NAME, secrets) for each in proof.unneeded_hunks[:MAX_TESTS]),
        receipts=tuple(map(receipt, kept)),
    )


def _doubt_code(code: str, secrets: Secrets) -> str:
    """Return `code`, or "" if it does not have the form of a code."""
    return code if re.fullmatch(r"[a-z][a-z-]{0,60}", code) and not secrets.found_in(code.encode()) else ""


def _pause(pause: Pause, secrets: Secrets) -> Pause:
    return replace(
        pause,
        question=bounded_text(pause.question, SUMMARY, secrets),
        notes=bounded_text(pause.notes, SUMMARY, secrets),
        finished=tuple(
            replace(stage, summary=bounded_text(stage.summary, SUMMARY, secrets))
            for stage in pause.finished[:MAX_RECEIPTS]
        ),
    )
