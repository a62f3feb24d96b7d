"""Scan untrusted text before the model sees it, and withhold the text if the policy says so."""

import hashlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from msgspec.structs import replace

from lockstep_runtime.errors import Refused
from lockstep_runtime.job.steps import Step
from lockstep_runtime.record import Finding
from lockstep_runtime.rules.secrets import MASK, Secrets
from lockstep_runtime.text.hidden_text import split_hidden
from lockstep_runtime.text.truncate import cut_middle
from lockstep_runtime.work import scanner
from lockstep_runtime.work.state import State

RESULT_CHARACTERS = 20_000
_TAG_CHARACTERS = 200
# The name under which the results of an external engine's own tools are screened.
_ENGINE = "engine"
_DIRECT_ORDERS = ("injection.ignore_previous", "injection.new_instructions", "injection.role_marker")


def untrusted(text: str, source: str) -> str:
    """Wrap `text` in tags that mark it as untrusted.

    The tag's name holds a hash of the text, so the text cannot contain its own closing tag.
    """
    text = text.replace("\0", "")  # UTF-16 output is full of NULs, and some providers reject them
    tag = f"untrusted-{hashlib.sha256(text.encode(errors='replace')).hexdigest()[:16]}"
    return f'<{tag} source="{source}">\n{text}\n</{tag}>'


def _refusal(findings: list[Finding]) -> Refused:
    matched = ", ".join(f"{finding.id} in the {finding.where}" for finding in findings)
    return Refused(f"policy sets `scan: block`, and the scanner matched {matched}", code="scanner-matched")


@dataclass(frozen=True)
class Screen:
    """Redacts and scans text for the model. If `blocks` is set, suspected prompt injection is withheld."""

    state: State
    secrets: Secrets
    blocks: bool
    on_step: Callable[[Step], None] = lambda step: None
    _private_tools: set[str] = field(default_factory=set)

    def keep_private(self, tool: str) -> None:
        """From now on, keep the results of `tool` out of the steps and the findings, which others can read.

        An external engine calls the tool from its shell, so any of its later outputs can hold such a result.
        """
        self._private_tools.update((tool, _ENGINE))

    def log(self, name: str, given: str, result: str, failed: bool = False) -> None:
        """Report one step to `on_step`, with its texts redacted and shortened."""
        redact = self.secrets.redact
        if name in self._private_tools:
            result = f"[{len(result):,} characters left out, which may come from a remote MCP server]"
        texts = (
            cut_middle(redact(each), RESULT_CHARACTERS).encode(errors="replace").decode()
            for each in (name, given, result)
        )
        name, given, result = texts
        self.on_step(Step(self.state.where, self.state.turns, name, given, result, failed))

    def blocking(self, text: str, source: str) -> list[Finding]:
        """Scan `text`, record the findings, and return the findings that keep it from the model."""
        findings = scanner.scan(text, source)
        if source.removeprefix("tool:") in self._private_tools:
            findings = [replace(finding, text="") for finding in findings]
        self.state.findings.note(*findings)
        return scanner.attempts(findings) if self.blocks else []

    def admit(self, texts: Mapping[str, str]) -> None:
        """Scan texts that the run cannot do without, keyed by source. Refuse the run if any is blocked."""
        if findings := [found for source, text in texts.items() for found in self.blocking(text, source)]:
            raise _refusal(findings)

    def admit_hidden(self, markdown: str, source: str) -> None:
        """Scan the parts of a ticket that the forge hides, although the model is never given them.

        Templates talk about tokens and AI in their comments, so only a direct order counts as an attempt.
        """
        findings = [
            finding if finding.id in _DIRECT_ORDERS else replace(finding, severity="info")
            for finding in scanner.scan(split_hidden(markdown).hidden, f"hidden text of the {source}")
        ]
        self.state.findings.note(*findings)
        if self.blocks and (orders := scanner.attempts(findings)):
            raise _refusal(orders)

    def result(self, text: str, source: str) -> str:
        """Return repository text or command output for the model: redacted, cut and marked as untrusted.

        If the text is blocked, return a notice instead.
        """
        # Redacted first, so that the cut cannot leave half of a secret unrecognised.
        text = cut_middle(self.secrets.redact(text), RESULT_CHARACTERS - _TAG_CHARACTERS)
        return self.withheld(text, source) or untrusted(text, source)

    def withheld(self, text: str, source: str) -> str | None:
        """Return the notice that replaces a blocked tool result, or None if the model may see the result."""
        # A mask holds its secret's name, which the scanner would take for an attack.
        if findings := self.blocking(MASK.sub("[redacted]", text), f"tool:{source}"):
            return f"This result is withheld: it matches {', '.join(finding.id for finding in findings)}."
        return None
