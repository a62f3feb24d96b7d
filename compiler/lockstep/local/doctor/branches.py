"""The checks of the default branch, and of the rules that meet lockstep's own branches."""

import re
from collections.abc import Iterator
from typing import Any
from urllib.parse import quote

from lockstep.diagnostics import listed
from lockstep.local.doctor.findings import Diagnosis
from lockstep.local.doctor.local import lacking
from lockstep.local.doctor.remote import RemoteRepo
from lockstep_runtime import ledger
from lockstep_runtime.forge import ForgeError
from lockstep_runtime.forge.payloads import parse
from lockstep_runtime.text.cutting import named

# Rules go by GitHub's names on every forge.
_SIGNED = "required_signatures"
_REFUSING = {_SIGNED, "creation", "update", "pull_request", "required_status_checks", "required_deployments"}
_GLOB = {"[!": "[^", "**": ".*", "*": "[^/]*", "?": "[^/]", "{": "(", ",": "|", "}": ")"}


def default_branch(site: RemoteRepo) -> Iterator[Diagnosis]:
    git, branch = site.checkout.git, site.repository.default_branch
    mend = f"push or merge them to {branch}, where the forge looks for workflows; or pull, if it is ahead"
    if not (tip := git.remote_ref(site.remote, f"refs/heads/{branch}")):
        yield Diagnosis("problem", f"origin has no branch {branch} yet", "push it")
        return
    git.ensure_commit(site.remote, tip)
    if paths := lacking(site.checkout, tip):
        yield Diagnosis("problem", f"missing or different on origin's {branch}: {named(paths)}", mend)
    else:
        yield Diagnosis("ok", f"origin's {branch} has the spec and the generated files")


def protection(site: RemoteRepo) -> Iterator[Diagnosis]:
    branch = site.repository.default_branch
    if site.get(f"/branches/{quote(branch)}").get("protected"):
        yield Diagnosis("ok", f"{branch} is protected")
    else:
        message = f"{branch} is not protected, and every job's token here can push to it"
        yield Diagnosis(
            "problem", message, "add a rule for it under Settings, Branches, and require a review"
        )


def signed_commits(site: RemoteRepo) -> Iterator[Diagnosis]:
    if not site.checkout.proposing:
        return
    branch = site.repository.default_branch
    if _SIGNED in _rules(site, branch) or _classic_rule_wants_signatures(site, branch):
        message = f"{branch} requires signed commits, and a proposal's commit is not signed"
        yield Diagnosis(
            "problem", message, "drop that rule, or sign each proposal yourself before merging it"
        )
    else:
        yield Diagnosis("ok", f"{branch} takes unsigned commits")


def branch_rules(site: RemoteRepo) -> Iterator[Diagnosis]:
    ours = [ledger.BRANCH, *(f"lockstep/{plan.strategy}/1-1" for plan in site.checkout.proposing)]
    rules = {rule for branch in ours for rule in _rules(site, branch)}
    mend = "leave the branches under lockstep/ out of those rules"
    if refusing := sorted(rules & _REFUSING):
        yield Diagnosis("problem", f"rules refuse pushes to lockstep's branches: {listed(refusing)}", mend)
    elif doubtful := sorted(rule for rule in rules if rule.endswith(("_pattern", "protection"))):
        yield Diagnosis(
            "warning", f"rules may refuse pushes to lockstep's branches: {listed(doubtful)}", mend
        )
    else:
        kind = "ruleset" if site.checkout.kind == "github" else "rule"
        yield Diagnosis("ok", f"no {kind} refuses pushes to lockstep's branches")


def _rules(site: RemoteRepo, branch: str) -> set[str]:
    """Those that apply to `branch`, which need not exist."""
    api, path = site.forge.api, site.forge.path
    if site.checkout.kind == "github":
        try:
            return {str(rule.get("type")) for rule in api.pages(f"{path}/rules/branches/{quote(branch)}")}
        except ForgeError as error:
            if "Upgrade to GitHub" in str(error):  # a private repository on a plan that has no rules
                return set()
            raise
    # They come in the order in which the server tries them, and only the first that matches counts.
    for rule in parse(api.get(f"{path}/branch_protections") or [], list[dict[str, Any]]):
        if _covers(str(rule.get("rule_name")), branch):
            holds = {
                "protection": True,
                "update": not rule.get("enable_push") or rule.get("enable_push_whitelist"),
                _SIGNED: rule.get("require_signed_commits"),
            }
            return {name for name, held in holds.items() if held}
    return set()


def _covers(glob: str, branch: str) -> bool:
    pattern = re.sub(r"\*\*|\[!|[^\w\[\]-]", lambda found: _GLOB.get(found[0], re.escape(found[0])), glob)
    try:
        return glob.lower() == branch.lower() or bool(re.fullmatch(pattern, branch))
    except re.error:  # the server too takes a broken glob for a plain name
        return False


def _classic_rule_wants_signatures(site: RemoteRepo, branch: str) -> bool:
    if site.checkout.kind != "github":
        return False
    try:
        return bool(site.get(f"/branches/{quote(branch)}/protection/required_signatures").get("enabled"))
    except ForgeError as error:
        # Any other 404 means that the token may not look.
        if re.search("Branch not protected|Upgrade to GitHub", str(error)):
            return False
        raise
