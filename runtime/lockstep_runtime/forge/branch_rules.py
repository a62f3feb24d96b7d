"""The forge's rules for a branch that need not exist yet. They go by GitHub's names on every forge."""

import re
from typing import Any
from urllib.parse import quote

from msgspec import field

from lockstep_runtime.forge import ForgeError
from lockstep_runtime.forge.payloads import parse
from lockstep_runtime.forge.rest import RestForge
from lockstep_runtime.formats import Frozen

SIGNED = "required_signatures"
_REFUSING = {
    *("creation", "update", "pull_request", "merge_queue"),
    *("required_status_checks", "required_deployments", "workflows"),
}
_GLOB = {"[!": "[^", "**": ".*", "*": "[^/]*", "?": "[^/]", "{": "(", ",": "|", "}": ")"}
_AS_PATTERN = {"starts_with": r"\A{}", "ends_with": r"{}\Z", "contains": "{}"}


class BranchRule(Frozen, frozen=True):
    type: str
    ruleset_id: int = 0
    parameters: dict[str, Any] = field(default_factory=dict)

    def refuses(self, branch: str, *, signed: bool, exists: bool) -> bool:
        """Whether it is sure to turn down a direct push."""
        if self.type == SIGNED:
            return not signed
        if self.type == "branch_name_pattern":
            return not exists and self._fails(branch)
        if self.parameters.get("do_not_enforce_on_create"):
            return exists
        if self.type == "creation":
            return not exists
        return self.type in _REFUSING

    def _fails(self, text: str) -> bool:
        pattern, operator = str(self.parameters.get("pattern", "")), self.parameters.get("operator", "")
        if operator in _AS_PATTERN:
            pattern = _AS_PATTERN[operator].format(re.escape(pattern))
        try:
            return bool(re.search(pattern, text)) == bool(self.parameters.get("negate"))
        except re.error:  # GitHub's dialect is not quite Python's
            return False


def rules_for(forge: RestForge, branch: str) -> list[BranchRule]:
    """On Forgejo this takes an administrator."""
    if forge.api.kind == "github":
        try:
            return parse(
                list(forge.api.pages(f"{forge.path}/rules/branches/{quote(branch)}")), list[BranchRule]
            )
        except ForgeError as error:
            if "Upgrade to GitHub" in str(error):  # a private repository on a plan that has no rules
                return []
            raise
    # They come in the order in which the server tries them, and only the first that matches counts.
    for rule in parse(forge.api.get(f"{forge.path}/branch_protections") or [], list[dict[str, Any]]):
        if _covers(str(rule.get("rule_name")), branch):
            holds = {
                "protection": True,
                "update": not rule.get("enable_push"),
                "push_allow_list": rule.get("enable_push") and rule.get("enable_push_whitelist"),
                SIGNED: rule.get("require_signed_commits"),
            }
            return [BranchRule(name) for name, held in holds.items() if held]
    return []


def obstacles(forge: RestForge, branch: str, *, signed: bool, exists: bool) -> list[str]:
    """The rules that would refuse this token's push, as far as it may see them."""
    try:
        rules = [
            rule for rule in rules_for(forge, branch) if rule.refuses(branch, signed=signed, exists=exists)
        ]
        return sorted({rule.type for rule in rules if not _may_bypass(forge, rule)})
    except ForgeError as error:
        if error.status not in (403, 404):
            raise
    if forge.api.kind == "github" or not exists:
        return []
    facts = parse(forge.api.find(f"{forge.path}/branches/{quote(branch)}") or {}, dict[str, Any])
    return ["update"] if facts.get("protected") and not facts.get("user_can_push") else []


def _may_bypass(forge: RestForge, rule: BranchRule) -> bool:
    ruleset = forge.api.find(f"{forge.path}/rulesets/{rule.ruleset_id}") if rule.ruleset_id else None
    return parse(ruleset or {}, dict[str, Any]).get("current_user_can_bypass") in ("always", "exempt")


def _covers(glob: str, branch: str) -> bool:
    pattern = re.sub(r"\*\*|\[!|[^\w\[\]-]", lambda found: _GLOB.get(found[0], re.escape(found[0])), glob)
    try:
        return glob.lower() == branch.lower() or bool(re.fullmatch(pattern, branch))
    except re.error:  # the server too takes a broken glob for a plain name
        return False
