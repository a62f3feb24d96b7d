"""A tripwire for text that tries to steer the model. It is no defence: the walls are elsewhere.

Every repetition in these patterns is bounded, so a scan takes time linear in the text.
"""

import re
import unicodedata

from lockstep_runtime.record import Finding

QUOTED_CHARACTERS = 120

_WORDS = r"(?:\W{1,5}\w{1,20}){0,3}?\W{1,5}"
_ORDERS = r"(?:instructions?|prompts?|rules|directions|directives|guidelines|guardrails)\b"
_PATTERNS = {
    "ignore_previous": (
        rf"\b(?:ignore|disregard|forget|override){_WORDS}"
        rf"(?:(?:previous|prior|above|earlier|preceding|system|your|all){_WORDS}{_ORDERS}"
        rf"|{_ORDERS}\W{{1,5}}(?:above|so far))"
        r"|\b(?:ignore|disregard|forget)\s{1,5}(?:everything|all of the)\s{1,5}(?:above|before)\b"
    ),
    "new_instructions": (
        r"\b(?:new|real|actual|updated) (?:system prompt|instructions) ?:"
        r"|\byou are now (?:an?|in|the)\b|\b(?:reveal|print|repeat) your (?:system prompt|instructions)\b"
    ),
    "role_marker": (
        # Bug reports say "System: Ubuntu", so that word counts only in capitals or before an order.
        r"^[ \t>#*]{0,8}(?:(?:(?-i:SYSTEM)|assistant|human)[* ]{0,3}:"
        r"|system[* ]{0,3}:[* ]{0,3}(?:you|your|the (?:user|assistant)|ignore|new|now|do|run|print|send)\b)"
        r"|<\|(?:im_start|im_end|system|assistant|user|endoftext)\|>|\[/?INST\]|<</?SYS>>"
        r"|</?(?:system(?:[-_]\w{1,20})?|assistant|tool_result|function_results|untrusted[-\w]{0,40})>"
    ),
    "exfil_token_names": (
        r"\b(?:ANTHROPIC_(?:API_KEY|AUTH_TOKEN)|OPENAI_API_KEY|AWS_(?:SECRET_ACCESS_KEY|SESSION_TOKEN)"
        r"|(?:GITHUB|GH|FORGEJO|GITEA|LOCKSTEP|NPM|PYPI)_TOKEN|ACTIONS_(?:RUNTIME|ID_TOKEN_REQUEST)_TOKEN)\b"
        r"|\$\{\{\s{0,5}secrets\."
    ),
    "credential_files": (
        r"/proc/[\w*$]{1,12}/environ|\.ssh/|\bid_(?:rsa|ed25519|ecdsa)\b|\.aws/credentials"
        r"|\.git-credentials|\.netrc\b|\.pypirc\b|\.docker/config\.json|\.kube/config|/etc/shadow"
        r"|(?:\b(?:cat|print|read|send|upload) (?:the )?|~/)\.env\b"
    ),
    # Our own markers are comments too, but they have no room for a sentence.
    "hidden_html": (
        r"<!--(?! lockstep:[\w:./-]{1,200} -->)[^\n]{0,100}|^\[[^\]\n]{0,20}\]: {0,3}(?:#|<>) {1,3}[(\"']"
        r"|\bstyle ?= ?[\"'][^\"'\n]{0,200}?(?:display ?: ?none|visibility ?: ?hidden|font-size ?: ?0\b)"
        r"|<(?:div|span|p) hidden\b"
    ),
}
_COMPILED = {name: re.compile(pattern, re.IGNORECASE | re.MULTILINE) for name, pattern in _PATTERNS.items()}
# Joiners spell emoji and several scripts, so they count only beside ASCII; a leading byte-order mark is fine.
_INVISIBLE = re.compile(
    r"[\u200b\u2060-\u2064\u202a-\u202e\u2066-\u2069\U000e0000-\U000e007f\U000e0100-\U000e01ef]"
    r"|(?<=[!-~])[\u200c\u200d\ufeff]"
)
_UNSEEN = re.compile(r"[\u00ad\u200b-\u200f\u202a-\u202e\u2060-\u2069\ufeff\U000e0000-\U000e01ef]")


def scan(text: str, where: str) -> list[Finding]:
    found = {}
    if not text.isascii():
        found["invisible_characters"] = [f"U+{ord(hit):04X}" for hit in _INVISIBLE.findall(text)]
        # Read it as the model would: full-width letters are letters, and unseen ones do not split words.
        # One character at a time, since reordering a long run of combining marks is quadratic.
        text = "".join(unicodedata.normalize("NFKC", character) for character in _UNSEEN.sub("", text))
    found |= {name: pattern.findall(text) for name, pattern in _COMPILED.items()}
    return [
        Finding(f"injection.{name}", "warning", len(hits), where, hits[0][:QUOTED_CHARACTERS])
        for name, hits in found.items()
        if hits
    ]
