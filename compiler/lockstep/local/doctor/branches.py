"""The checks of the default branch, and of the rules that meet lockstep's own branches."""

from collections.abc import Iterator
from urllib.parse import quote

from lockstep.diagnostics import listed
from lockstep.local.doctor.findings import Diagnosis
from lockstep.local.doctor.local import lacking
from lockstep.local.doctor.remote import RemoteRepo
from lockstep_runtime import ledger
from lockstep_runtime.forge.branch_rules import SIGNED, rules_for
from lockstep_runtime.text.cutting import named

_DOUBTFUL = ("message_pattern", "email_pattern", "protection", "allow_list")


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
    for branch in sorted(
        {plan.proposals.base or site.repository.default_branch for plan in site.checkout.proposing}
    ):
        if site.checkout.kind == "github":
            yield Diagnosis("ok", f"GitHub signs the commits that lockstep proposes to {branch}")
        elif any(rule.type == SIGNED for rule in rules_for(site.forge, branch)):
            message = f"{branch} requires signed commits, and a proposal's commit is not signed here"
            yield Diagnosis(
                "problem", message, "drop that rule, or sign each proposal yourself before merging it"
            )
        else:
            yield Diagnosis("ok", f"{branch} takes unsigned commits")


def branch_rules(site: RemoteRepo) -> Iterator[Diagnosis]:
    ours = [ledger.BRANCH, *(plan.branch_for("1", 1) for plan in site.checkout.proposing)]
    found = [(branch, rule) for branch in ours for rule in rules_for(site.forge, branch)]
    is_github, has_ledger = (
        site.checkout.kind == "github",
        site.checkout.git.remote_ref(site.remote, ledger.REF),
    )
    refusing = {
        rule.type
        for branch, rule in found
        if rule.refuses(branch, signed=is_github, exists=bool(has_ledger and branch == ledger.BRANCH))
    }
    mend = "leave lockstep's branches out of those rules, or let whoever pushes them bypass the rules"
    if refusing:
        yield Diagnosis(
            "problem", f"rules refuse pushes to lockstep's branches: {listed(sorted(refusing))}", mend
        )
    elif doubtful := sorted({rule.type for _, rule in found if rule.type.endswith(_DOUBTFUL)}):
        yield Diagnosis(
            "warning", f"rules may refuse pushes to lockstep's branches: {listed(doubtful)}", mend
        )
    else:
        yield Diagnosis(
            "ok", f"no {'ruleset' if is_github else 'rule'} refuses pushes to lockstep's branches"
        )


def base_branches(site: RemoteRepo) -> Iterator[Diagnosis]:
    for branch in sorted({base for plan in site.checkout.proposing if (base := plan.proposals.base)}):
        if site.checkout.git.remote_ref(site.remote, f"refs/heads/{branch}"):
            yield Diagnosis("ok", f"origin has {branch}")
        else:
            yield Diagnosis("problem", f"origin has no branch {branch}", "correct `proposals.base`")
