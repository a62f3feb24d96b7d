"""Runs the doctor's checks in order. A check that does not apply yields no findings."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial

from msgspec.structs import replace

from lockstep import build
from lockstep.diagnostics import Fault, SpecError, listed
from lockstep.diagnostics.excerpts import excerpts
from lockstep.doctor import (
    branches,
    ci_checks,
    identity_token,
    local,
    mcp_servers,
    model_call,
    read_token,
    services,
    settings,
    smoke_test,
    trial,
    watch,
)
from lockstep.doctor.findings import Diagnosis, LocalRepo
from lockstep.doctor.remote import RemoteRepo, connect_to_forge
from lockstep.files import Folder
from lockstep.spec.remote import offline
from lockstep.versions import CompiledByNewer, refuse_downgrade
from lockstep_runtime.errors import BadInput, LockstepError
from lockstep_runtime.forge.interface import ForgeError, RateLimited, Unanswered
from lockstep_runtime.git.repository import Git, GitError
from lockstep_runtime.ledger.store import LedgerError

_FOLLOW_THE_MESSAGES = "follow the advice in each message above"
_RARELY_APPLY = ("base-branch", "ci-logs")


def examine(
    git: Git,
    env: Mapping[str, str],
    *,
    fix: bool,
    suite: bool,
    note: Callable[[str], None],
    smoke: bool = False,
    call_model: bool = False,
) -> Iterator[Diagnosis]:
    """Run every check on the checkout, its forge and this machine, and yield the findings."""
    files = Folder(git.path)
    try:
        refuse_downgrade(files)
        resolution = build.resolve(files, fetch=offline)
        checkout = LocalRepo(git, files, resolution, build.files_of(resolution), env)
    except CompiledByNewer as newer:
        message = f"{newer.cause}, so nothing else was checked"
        yield Diagnosis("problem", message, "upgrade lockstep", check="version", code=newer.code)
        return
    except BadInput as error:
        yield replace(
            _failure(error), message="the spec does not compile, so nothing else was checked", check="spec"
        )
        return
    if warnings := [found for found in resolution.diagnostics if found.severity == "warning"]:
        yield Diagnosis(
            "warning",
            "the spec compiles with warnings",
            _FOLLOW_THE_MESSAGES,
            excerpts(warnings),
            "spec",
            code="spec-warnings",
        )
    else:
        yield Diagnosis("ok", f"compiles: {listed(resolution.plans)}", check="spec")
    yield from named(
        {
            "drift": local.drift(checkout),
            "committed": local.committed(checkout),
            "hidden-workflows": local.hidden_workflows(checkout),
            "templates": local.templates(checkout),
            "ci-checks": ci_checks.missing_checks(checkout),
            "watch": watch.unmatched_globs(checkout),
            "bot-token": local.bot_token(checkout),
            "identity-token": identity_token.subjects(checkout),
            "halt": local.halted_here(checkout),
        }
    )
    yield from on_the_forge(checkout, fix)
    if call_model:
        yield from named({"model-call": model_call.call_each_model(checkout, note)})
    else:
        yield from named({"model-key": trial.model_key(checkout)})
    yield from named({"mcp": mcp_servers.remote_servers(checkout)})
    yield from named({"engine": trial.engines(checkout, suite)})
    skipped = [
        Diagnosis(
            "unknown", "`setup` and the suite were not tried", "leave out --no-suite", code="check-skipped"
        )
    ]
    tried = suite or not any(plan.runs_commands for plan in checkout.plans)
    yield from named(
        {
            "sandbox": trial.sandbox(checkout),
            "services": services.services(checkout),
            "suite": trial.suite(checkout, note) if tried else skipped,
        }
    )
    if smoke:
        yield from named({"smoke": smoke_test.run(checkout, note)})


def on_the_forge(
    checkout: LocalRepo,
    fix: bool,
    connect: Callable[[LocalRepo], RemoteRepo] = connect_to_forge,
    without: str = "",
) -> Iterator[Diagnosis]:
    """Run the checks that read the forge, except the check named by `without`."""
    checks: dict[str, Callable[[RemoteRepo], Iterable[Diagnosis]]] = {
        "default-branch": branches.default_branch,
        "base-branch": branches.base_branches,
        "actions": settings.actions,
        "secrets": settings.secrets,
        "labels": partial(settings.labels, fix=fix),
        "runners": settings.runners,
        "halt": settings.halted,
        "variables": settings.variables,
        "signed-commits": branches.signed_commits,
        "branch-rules": branches.branch_rules,
    }
    forge = checkout.profile
    if forge.has_actions_policies:
        checks |= {"pull-requests": settings.pull_requests, "organisation": settings.organisation}
    if not forge.enforces_permissions:
        checks["protection"] = branches.protection
    if forge.uses_read_token:
        checks |= {"write-access": read_token.write_access, "ci-logs": read_token.ci_logs}
    checks.pop(without, None)
    try:
        site = connect(checkout)
    except LockstepError as error:
        for name in (name for name in checks if name not in _RARELY_APPLY):
            yield Diagnosis(
                "unknown", "the forge was not read", _remedy(error), str(error), name, code=error.code
            )
    else:
        yield from named({name: check(site) for name, check in checks.items()})


def named(checks: Mapping[str, Iterable[Diagnosis]]) -> Iterator[Diagnosis]:
    """Yield each check's findings, labelled with its name. An error in one check does not stop the others."""
    for name, findings in checks.items():
        try:
            yield from (replace(found, check=name) for found in findings)
        except (ForgeError, GitError, LedgerError) as error:
            yield Diagnosis(
                "unknown", "this could not be read", _remedy(error), str(error), name, code=error.code
            )
        except (SpecError, Fault) as error:
            yield replace(_failure(error), check=name)


def _failure(error: BadInput) -> Diagnosis:
    detail = excerpts(error.diagnostics) if isinstance(error, SpecError) else str(error)
    return Diagnosis("problem", "a file has errors", _FOLLOW_THE_MESSAGES, detail, code=error.code)


def _remedy(error: LockstepError) -> str:
    """Return advice for an error that prevented a check from reading the forge."""
    if isinstance(error, BadInput):
        return "point the remote `origin` at the forge, and set LOCKSTEP_TOKEN to an administrator's token"
    if isinstance(error, RateLimited):
        return "try again when the rate limit has lifted"
    if isinstance(error, Unanswered | GitError):
        return "check the network and origin's address, and try again"
    return "use a token of one of the repository's administrators that may read its settings"
