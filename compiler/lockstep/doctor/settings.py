"""Checks of the repository's settings on the forge."""

import re
from collections import ChainMap
from collections.abc import Iterable, Iterator
from fnmatch import fnmatchcase
from typing import Any

from lockstep.diagnostics import listed
from lockstep.doctor.findings import Diagnosis, Status
from lockstep.doctor.remote import Listing, RemoteRepo, Setting
from lockstep.workflow import access
from lockstep_runtime.forge.interface import ForgeError
from lockstep_runtime.forge.labels import normalize_label
from lockstep_runtime.forge.payloads import parse
from lockstep_runtime.forge.registry import FORGES
from lockstep_runtime.ledger import halt
from lockstep_runtime.triggers import listeners

_MAY_PROPOSE = "can_approve_pull_request_reviews"


def _absent(listing: Listing, message: str, hint: str, *, code: str) -> Diagnosis:
    """Report a missing item: as a problem if the whole list was read, and otherwise as unknown."""
    if not listing.unread:
        return Diagnosis("problem", message, hint, code=code)
    hint = f"check with an owner's token or in the forge's settings; if need be, {hint}"
    return Diagnosis(
        "unknown", f"{message}, as far as can be seen", hint, "\n".join(listing.unread), code=code
    )


def actions(site: RemoteRepo) -> Iterator[Diagnosis]:
    """Check that the repository's settings let lockstep's workflows run."""
    checkout, repository = site.checkout, site.repository
    if repository.archived:
        yield Diagnosis(
            "problem",
            "the repository is archived",
            "unarchive it in its settings",
            code="repository-archived",
        )
    events = {listener.event for plan in checkout.plans for listener in listeners(plan)}
    if not repository.has_issues and "issues" in events:
        yield Diagnosis(
            "problem",
            "issues are turned off",
            "turn them on in the repository's settings",
            code="issues-disabled",
        )
    server, folder = site.forge.server.profile, checkout.profile.workflow.folder
    if folder not in (server.workflow.folder, *server.workflow.fallback_folders):
        message = f"the server is {server.title}, which never reads {folder}"
        yield Diagnosis("problem", message, f"write `forge: {server.name}` in the spec", code="wrong-forge")
    rules = site.get("/actions/permissions") if checkout.profile.has_actions_policies else {}
    if not rules.get("enabled", repository.has_actions):
        yield Diagnosis(
            "problem",
            "Actions is turned off",
            "turn it on in the repository's settings",
            code="actions-disabled",
        )
    else:
        yield _forbidden_actions(site, site.forge.path, rules, "repository") or Diagnosis(
            "ok", "Actions is turned on"
        )


def organisation(site: RemoteRepo) -> Iterator[Diagnosis]:
    """Check the organisation's Actions policies, which override the repository's settings."""
    if not site.in_organisation:
        return
    owner, get = f"/orgs/{site.repository.owner.login}", site.forge.api.get
    rules = parse(get(f"{owner}/actions/permissions"), dict[str, Any])
    needs_setting = not all(plan.jobs.identity for plan in site.checkout.proposing)
    if rules.get("enabled_repositories") == "none":
        yield Diagnosis(
            "problem",
            "the organisation has turned Actions off",
            "turn it on in its settings",
            code="actions-disabled",
        )
    elif forbidden := _forbidden_actions(site, owner, rules, "organisation"):
        yield forbidden
    elif needs_setting and not parse(get(f"{owner}/actions/permissions/workflow"), dict[str, Any]).get(
        _MAY_PROPOSE
    ):
        yield Diagnosis(
            "problem",
            "the organisation does not let Actions open pull requests",
            _how_to_allow_pulls(site),
            code="pull-requests-disabled",
        )
    else:
        yield Diagnosis("ok", "the organisation's Actions policies allow these workflows")


def _how_to_allow_pulls(site: RemoteRepo) -> str:
    return site.checkout.profile.allow_pull_requests or "name a bot account's token under `identity`"


def _forbidden_actions(site: RemoteRepo, path: str, rules: dict[str, Any], whose: str) -> Diagnosis | None:
    if rules.get("allowed_actions", "all") == "all":
        return None
    is_selected = rules["allowed_actions"] == "selected"
    allowed = parse(
        site.forge.api.get(f"{path}/actions/permissions/selected-actions") if is_selected else {},
        dict[str, Any],
    )
    patterns = [f"{site.repository.owner.login}/*", *(allowed.get("patterns_allowed") or ())]
    if allowed.get("github_owned_allowed"):
        patterns += ["actions/*", "github/*"]

    def is_allowed(action: str) -> bool:
        hits = [each for each in patterns if fnmatchcase(action.lower(), each.strip().lstrip("!").lower())]
        return bool(hits) and not any(each.strip().startswith("!") for each in hits)

    workflows = (
        text.decode()
        for name, text in site.checkout.generated.items()
        if name.endswith(".yml") and "/workflows/" in name
    )
    used = {action for text in workflows for action in re.findall(r'(?m)^ +(?:- )?uses: "?([^\s"]+)', text)}
    if not (missing := sorted(action.partition("@")[0] + "@*" for action in used if not is_allowed(action))):
        return None
    # No API says who is a verified creator.
    status: Status = "warning" if allowed.get("verified_allowed") else "problem"
    hint = f"allow them under the {whose}'s Settings, Actions, General"
    return Diagnosis(
        status, f"the {whose} does not list the actions {listed(missing)}", hint, code="action-not-allowed"
    )


def secrets(site: RemoteRepo) -> Iterator[Diagnosis]:
    """Check that every secret that the workflows use is set."""
    needed = {name for plan in site.checkout.plans for job in access.secrets(plan).values() for name in job}
    needed -= {f"{name.upper()}_TOKEN" for name in FORGES}  # every job gets the automatic token
    if not needed:
        return
    listing = site.listing("secrets")
    present = {row.name.upper() for row in listing.rows}
    if missing := sorted(name for name in needed if name.upper() not in present):
        hint = "add each to the Actions secrets of the repository or its organisation"
        yield _absent(listing, f"no secret is named {listed(missing)}", hint, code="secret-missing")
    else:
        yield Diagnosis("ok", f"set: {listed(sorted(needed))}")


def labels(site: RemoteRepo, fix: bool) -> Iterator[Diagnosis]:
    """Check the labels that start runs, and labels given by id. `fix` creates missing trigger labels.

    Any other label is created when a run first needs it.
    """
    wanted, known = site.checkout.trigger_labels, site.forge.labels()
    ids = {each for plan in site.checkout.plans for each in plan.ticket_labels if isinstance(each, int)}
    if unknown := sorted(ids - {label.id for label in known}):
        yield Diagnosis(
            "problem",
            f"no label has the id {listed(unknown)}",
            "correct `ticket-labels`",
            code="unknown-label-id",
        )
    missing = [
        name
        for name in wanted
        if normalize_label(name) not in {normalize_label(label.name) for label in known}
    ]
    if missing and not fix:
        yield Diagnosis(
            "problem",
            f"no label is named {listed(missing)}",
            "run `lockstep doctor --fix`",
            code="label-missing",
        )
    elif missing:
        try:
            yield Diagnosis(
                "ok", f"created {listed(each.name for each in site.forge.ensure_labels(missing))}"
            )
        except ForgeError as error:
            hint = "use a token that may write issues"
            yield Diagnosis(
                "problem", f"could not create {listed(missing)}", hint, str(error), code=error.code
            )
    elif wanted:
        yield Diagnosis("ok", f"present: {listed(wanted)}")


def pull_requests(site: RemoteRepo) -> Iterator[Diagnosis]:
    """Check that a job's token may open pull requests, unless an identity opens them all."""
    if all(plan.jobs.identity for plan in site.checkout.proposing):
        return
    if site.get("/actions/permissions/workflow").get(_MAY_PROPOSE):
        yield Diagnosis("ok", "Actions may open pull requests")
    else:
        yield Diagnosis(
            "problem",
            "Actions may not open pull requests",
            _how_to_allow_pulls(site),
            code="pull-requests-disabled",
        )


def runners(site: RemoteRepo) -> Iterator[Diagnosis]:
    """Check that a runner is online for each set of labels that the jobs ask for."""
    forge = site.checkout.profile
    default = (forge.workflow.default_runner,)
    hosted = forge.workflow.hosted_runners if site.forge.has_hosted_runners else None
    jobs = [plan.jobs for plan in site.checkout.plans]
    asked = {labels or default for job in jobs for labels in (job.runs_on, job.write_runs_on or job.runs_on)}
    asked |= {job.runs_on for plan in site.checkout.plans for job in access.after_jobs(plan) if job.runs_on}
    for wanted in sorted(asked):
        if hosted and len(wanted) == 1 and re.fullmatch(hosted, wanted[0]):
            yield Diagnosis("ok", f"{forge.title} hosts {listed(wanted)}")
            continue
        listing = site.listing("runners")
        if forge.workflow.hosted_runners and site.in_organisation and "self-hosted" not in wanted:
            listing.unread.append("larger runners, and those that start on demand, are in no list")
        states = {runner.status for runner in listing.rows if _has_labels(runner, wanted)}
        if states - {"offline"}:
            yield Diagnosis("ok", f"a runner for {listed(wanted)} is online")
        elif states:
            yield Diagnosis(
                "warning",
                f"the runners for {listed(wanted)} are offline",
                "start one",
                code="runner-unavailable",
            )
        elif any(_has_labels(runner, wanted) for runner in listing.anywhere_on_site):
            server = site.forge.server.profile.title
            message = f"the site has a runner for {listed(wanted)}, but {server} does not say whom it serves"
            yield Diagnosis(
                "unknown",
                message,
                "look under the repository's Settings, Actions, Runners",
                code="runner-unavailable",
            )
        else:
            yield _absent(
                listing,
                f"no runner has {listed(wanted)}",
                "register one, or change `runs-on`",
                code="runner-unavailable",
            )


def _has_labels(runner: Setting, wanted: Iterable[str]) -> bool:
    labels = {normalize_label(each if isinstance(each, str) else each.name) for each in runner.labels or ()}
    return labels.issuperset(map(normalize_label, wanted))


def halted(site: RemoteRepo) -> Iterator[Diagnosis]:
    """Check that origin's kill switch is off."""
    if site.checkout.git.remote_ref(site.remote, halt.REF):
        hint = "`lockstep halt --status` says why, and `lockstep halt --clear` lifts it"
        yield Diagnosis("problem", "the repository is halted", hint, code="runs-halted")
    else:
        yield Diagnosis("ok", "the repository is not halted")


def variables(site: RemoteRepo) -> Iterator[Diagnosis]:
    """Check that no Actions variable disables lockstep."""
    listing = site.listing("variables")
    values = [{row.name.upper(): row.value or row.data} for row in listing.rows]
    # Where it is not certain that the repository's value overrides its owner's, either value counts.
    counted = [ChainMap(*values)] if site.checkout.profile.repository_variable_wins else values
    if why := next(filter(None, map(halt.disabled, counted)), None):
        yield Diagnosis(
            "problem",
            why,
            "delete it from the Actions variables of the repository or its owner",
            code="runs-disabled",
        )
    elif listing.unread:
        yield _absent(
            listing,
            "no variable disables lockstep",
            f"delete {' or '.join(halt.VARIABLES)}",
            code="forge-forbidden",
        )
    else:
        yield Diagnosis("ok", "no variable disables lockstep")
