"""GitHub's classic branch protection, which its API for rulesets does not report.

Only an administrator may list the rules. A job's token may read the rule of a branch that exists, and that
rule's pattern then tells whether it also covers a branch that is still to be created.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

from lockstep_runtime.forge.branch_rules import BranchRule
from lockstep_runtime.forge.interface import ForgeError
from lockstep_runtime.forge.payloads import parse
from lockstep_runtime.formats import Frozen

if TYPE_CHECKING:
    from lockstep_runtime.forge.github.client import GitHub

_ACTIONS_APP = "github-actions"
_VISIBLE_RULES = """
query($owner: String!, $name: String!, $branch: String!, $folder: String!, $ledger: String!) {
  repository(owner: $owner, name: $name) {
    branch: ref(qualifiedName: $branch) { ...protection }
    siblings: refs(refPrefix: $folder, first: 1) { nodes { ...protection } }
    ledger: ref(qualifiedName: $ledger) { ...protection }
  }
}
fragment protection on Ref {
  refUpdateRule {
    pattern blocksCreations requiresSignatures requiredStatusCheckContexts
    requiredApprovingReviewCount requiresCodeOwnerReviews
  }
}"""
_ALL_RULES = """
query($owner: String!, $name: String!, $after: String) {
  repository(owner: $owner, name: $name) {
    viewerPermission
    branchProtectionRules(first: 50, after: $after) {
      pageInfo { hasNextPage endCursor }
      nodes {
        databaseId pattern blocksCreations lockBranch restrictsPushes requiresCommitSignatures
        requiresApprovingReviews requiresDeployments requiresStatusChecks requiredStatusCheckContexts
        pushAllowances(first: 100) { nodes { actor { ... on App { slug } } } }
        bypassPullRequestAllowances(first: 100) { nodes { actor { ... on App { slug } } } }
      }
    }
  }
}"""


class ClassicRule(Frozen, frozen=True):
    """A classic protection rule, with its requirements named as rulesets name them."""

    pattern: str
    always: tuple[str, ...] = ()
    once_created: tuple[str, ...] = ()  # these do not apply to the push that creates the branch

    def covers(self, branch: str) -> bool:
        return _matches(self.pattern.split("/"), branch.split("/"))


def _matches(pattern: Sequence[str], branch: Sequence[str]) -> bool:
    """Match a pattern against a branch name, both split at slashes.

    GitHub's `*` never matches a slash, and `**/` matches any number of folders.
    """
    if not pattern or not branch:
        return not pattern and not branch
    if pattern[0] == "**" and len(pattern) > 1:
        return _matches(pattern[1:], branch) or _matches(pattern, branch[1:])
    return fnmatchcase(branch[0], pattern[0]) and _matches(pattern[1:], branch[1:])


def _required_names(demands: dict[str, object]) -> tuple[str, ...]:
    return tuple(name for name, is_demanded in demands.items() if is_demanded)


def visible_rule(forge: GitHub, branch: str, ledger_branch: str) -> ClassicRule | None:
    """Return the rule for `branch`, as far as a token that only reads the code can find it.

    A branch that does not exist yet gets the rule of a branch in the same folder, or else the ledger's rule,
    provided that the pattern covers it. If GraphQL is refused, only the required status checks are found.
    """
    folder = f"refs/heads/{branch}".rpartition("/")[0] + "/"
    found = forge.query_repository(
        _VISIBLE_RULES, branch=f"refs/heads/{branch}", folder=folder, ledger=f"refs/heads/{ledger_branch}"
    )
    if not found:
        return _required_checks(forge, branch)
    if found.get("branch"):
        return _rule_of_ref(found["branch"])
    # Only one rule applies to a branch, so the closest existing branch is the best guide.
    closest = next(iter((found.get("siblings") or {}).get("nodes") or ()), found.get("ledger"))
    rule = _rule_of_ref(closest) if closest else None
    return rule if rule and rule.covers(branch) else None


def _rule_of_ref(ref: dict[str, Any]) -> ClassicRule | None:
    # `viewerCanPush` is left unread: the viewer here is the read-only token, not the one that will push.
    if not (rule := ref.get("refUpdateRule")):
        return None
    always = {
        "required_status_checks": rule.get("requiredStatusCheckContexts"),
        "required_signatures": rule.get("requiresSignatures"),
        "push_restriction": rule.get("blocksCreations"),
    }
    needs_review = rule.get("requiredApprovingReviewCount") or rule.get("requiresCodeOwnerReviews")
    return ClassicRule(
        rule["pattern"], _required_names(always), _required_names({"pull_request": needs_review})
    )


def _required_checks(forge: GitHub, branch: str) -> ClassicRule | None:
    """Return a rule for the branch's required status checks, if it has any.

    They are the only part of a classic rule that the REST API shows to a non-administrator.
    """
    return ClassicRule(branch, ("required_status_checks",)) if required_contexts(forge, branch) else None


def required_contexts(forge: GitHub, branch: str) -> list[str]:
    """Return the names of the status checks that the branch's classic rule requires."""
    facts = parse(forge.api.find(f"{forge.path}/branches/{quote(branch)}") or {}, dict[str, Any])
    checks = (facts.get("protection") or {}).get("required_status_checks") or {}
    return [] if checks.get("enforcement_level") == "off" else parse(checks.get("contexts") or [], list[str])


def all_rules(forge: GitHub) -> list[ClassicRule]:
    """Return every rule as it applies to the automatic token, oldest first. This needs an administrator."""
    return [
        _rule_of_node(node) for node in sorted(_rule_nodes(forge), key=lambda node: node["databaseId"] or 0)
    ]


def rule_in_force(rules: Sequence[ClassicRule], branch: str) -> ClassicRule | None:
    """Return the rule that applies to `branch`: a rule with its exact name, or else the oldest match."""
    covering = [rule for rule in rules if rule.covers(branch)]
    return min(covering, key=lambda rule: rule.pattern != branch, default=None)


def as_branch_rules(rule: ClassicRule | None) -> list[BranchRule]:
    """Convert a classic branch protection rule to the equivalent ruleset rules."""
    if rule is None:
        return []
    once_created = [
        BranchRule(name, parameters={"do_not_enforce_on_create": True}) for name in rule.once_created
    ]
    return [*(BranchRule(name) for name in rule.always), *once_created]


def _rule_nodes(forge: GitHub) -> Iterator[dict[str, Any]]:
    after = None
    while True:
        found = forge.query_repository(_ALL_RULES, after=after)
        # An app has no `viewerPermission`. It gets no list at all unless it may read the rules.
        if not found.get("branchProtectionRules") or found.get("viewerPermission") not in ("ADMIN", None):
            raise ForgeError(
                "only an administrator may list the classic branch protection rules",
                403,
                code="forge-forbidden",
            )
        page = found["branchProtectionRules"]
        yield from page["nodes"]
        if not page["pageInfo"]["hasNextPage"]:
            return
        after = page["pageInfo"]["endCursor"]


def _rule_of_node(node: dict[str, Any]) -> ClassicRule:
    def exempts_actions(allowances: str) -> bool:
        return any((each["actor"] or {}).get("slug") == _ACTIONS_APP for each in node[allowances]["nodes"])

    is_restricted = node["restrictsPushes"] and not exempts_actions("pushAllowances")
    always = {
        "required_status_checks": node["requiresStatusChecks"] and node["requiredStatusCheckContexts"],
        "required_signatures": node["requiresCommitSignatures"],
        "push_restriction": is_restricted and node["blocksCreations"],
    }
    once_created = {
        "pull_request": node["requiresApprovingReviews"]
        and not exempts_actions("bypassPullRequestAllowances"),
        "required_deployments": node["requiresDeployments"],
        "push_restriction": is_restricted,
        "update": node["lockBranch"],
    }
    return ClassicRule(node["pattern"], _required_names(always), _required_names(once_created))
