"""Checks that try the model key, the sandbox, `setup` and the test suite on this machine, at no cost."""

import sys
import time
from collections.abc import Callable, Iterator

from msgspec.structs import replace

from lockstep.diagnostics import listed
from lockstep.doctor import duration
from lockstep.doctor.findings import Diagnosis, LocalRepo, Status
from lockstep_runtime.deadline import Ended
from lockstep_runtime.engines import ENGINES
from lockstep_runtime.errors import LockstepError, Refused
from lockstep_runtime.forge.registry import FORGES
from lockstep_runtime.formats import encode
from lockstep_runtime.model.connect import try_key
from lockstep_runtime.plan import Plan
from lockstep_runtime.projects import with_project
from lockstep_runtime.proof.prover import Prover
from lockstep_runtime.record import Receipt
from lockstep_runtime.rules.secrets import Secrets
from lockstep_runtime.sandbox import BACK_ENDS, SandboxPolicy, open_sandbox
from lockstep_runtime.sandbox.egress_proxy import open_egress_proxy
from lockstep_runtime.sandbox.landlock import Landlock
from lockstep_runtime.text.truncate import pluralize, tail
from lockstep_runtime.work.engines.installer import ensure_installed
from lockstep_runtime.workspace.checkout import open_workspace

FETCH_SECONDS = 600
_SANDBOX_VARIABLE = "LOCKSTEP_SANDBOX"
_MAY_NEED_A_SERVICE = ("base-tests-fail", "build-fails-on-base", "suite-cannot-run")
_LANDLOCK_LIMITS = (
    f"Landlock lacks {Landlock.lacks}, and /tmp: have the tests use TCP on 127.0.0.1 and TMPDIR, or use a "
    "runner where bubblewrap works (installed on a virtual machine, or in a container with "
    f"`privileged: true` in the runner's configuration) and check with {_SANDBOX_VARIABLE}=bubblewrap"
)


def model_key(checkout: LocalRepo) -> Iterator[Diagnosis]:
    """Check the model key in this shell. No API reveals the key that the forge holds."""
    hint = "export the key here to try it, or use --smoke, which tries the one that the forge holds"
    for plan in {(plan.provider, plan.model): plan for plan in checkout.plans}.values():
        if (secret := plan.provider.secret) is None or not checkout.env.get(secret, "").strip():
            yield Diagnosis("unknown", "the model key was not tried", hint, code="model-key-missing")
            continue
        try:
            is_tried = try_key(plan, checkout.env, Secrets.in_environment(checkout.env))
        except Refused as refusal:
            fix = "check the key and the model; a key that spans workspaces needs `provider: {workspace: ID}`"
            yield Diagnosis("problem", str(refusal), fix, code=refusal.code)
        except LockstepError as error:
            yield Diagnosis(
                "unknown", str(error), "check the network and the provider's address", code=error.code
            )
        else:
            if is_tried:
                yield Diagnosis("ok", f"this shell's {secret} may call {plan.model}")
            else:
                yield Diagnosis(
                    "unknown",
                    "the provider has no free call with which to check the key",
                    "add --call-model, which makes one small paid call",
                    code="check-skipped",
                )


def engines(checkout: LocalRepo, fetches: bool) -> Iterator[Diagnosis]:
    """Check that each external engine can be sandboxed here and, if `fetches` is set, installed."""
    for kind in dict.fromkeys(plan.engine.kind for plan in checkout.plans if plan.engine.is_external):
        try:
            with (
                open_egress_proxy(()) as egress,
                open_sandbox(SandboxPolicy((), (), "none", egress=egress.server_port), checkout.env) as box,
            ):
                program = ENGINES[kind].program
                if fetches and program:
                    ensure_installed(
                        kind, program, checkout.env, Secrets.in_environment(checkout.env), FETCH_SECONDS
                    )
                pinned = f" {program.version}" if program else ""
                yield Diagnosis("ok", f"{box.name} can confine the engine {kind}{pinned} to the gateway")
        except Refused as refusal:
            status: Status = "problem" if sys.platform == "linux" else "unknown"
            yield Diagnosis(
                status,
                f"the engine {kind} cannot run here",
                "follow the advice in the message above",
                str(refusal),
                code=refusal.code,
            )


def sandbox(checkout: LocalRepo) -> Iterator[Diagnosis]:
    """Check that a sandbox works on this machine, if any plan runs commands."""
    if not any(plan.runs_commands for plan in checkout.plans):
        return
    try:
        with open_sandbox(SandboxPolicy((), (), "loopback"), checkout.env) as opened:
            yield Diagnosis("ok", f"{opened.name} works on this machine")
    except Refused as refusal:
        # A laptop with another system says nothing about the runner.
        status: Status = "problem" if sys.platform == "linux" else "unknown"
        hint = "the runner needs one, so run `lockstep doctor` there too"
        yield Diagnosis(status, "no sandbox works on this machine", hint, str(refusal), code=refusal.code)


def suite(checkout: LocalRepo, note: Callable[[str], None]) -> Iterator[Diagnosis]:
    """Run `setup` and the test suite on HEAD, once for each distinct configuration among the plans."""
    plans_by_config: dict[bytes, list[Plan]] = {}
    for plan in (plan for plan in checkout.plans if plan.runs_commands):
        surroundings = (plan.sandbox, plan.services, _expects_landlock(plan))
        key = (plan.all_projects, plan.runs_tests, plan.measures_score, surroundings)
        plans_by_config.setdefault(encode(key), []).append(plan)
    usable = [name for name in BACK_ENDS if plans_by_config and _works(checkout, name)]
    for plans in plans_by_config.values():
        plan = min(plans, key=lambda each: each.limits.minutes)
        names = listed(each.strategy for each in plans)
        if missing := [name for name in plan.project.setup_secrets if not checkout.env.get(name)]:
            found = Diagnosis(
                "unknown",
                f"`setup` needs {listed(missing)}",
                "export each in this shell",
                code="setup-secret-missing",
            )
        elif not checkout.git.resolve("HEAD^{commit}"):
            found = Diagnosis(
                "unknown", "a run works on HEAD, and there is none", "commit your files", code="no-commit"
            )
        elif not usable:
            found = Diagnosis(
                "unknown",
                "there is no sandbox to try it in",
                "see the check `sandbox`",
                code="sandbox-unavailable",
            )
        else:
            note(f"trying `setup` and the suite of {names} on HEAD; --no-suite skips this")
            found = _allowing_for_services(plan, _as_the_runner_would(checkout, plan, usable))
        yield replace(found, message=f"{names}: {found.message}")


def _allowing_for_services(plan: Plan, found: Diagnosis) -> Diagnosis:
    """Do not call it a problem that this machine lacks a service which the runner will have."""
    if found.code == "server-not-installed":
        return replace(found, status="unknown", mend="see the check `services`")
    if plan.sandbox.container_ports and found.code in _MAY_NEED_A_SERVICE:
        hint = f"it may need {listed(plan.jobs.services)}, which only CI starts: see the check `services`"
        return replace(found, status="unknown", mend=hint)
    return found


def _expects_landlock(plan: Plan) -> bool:
    """Return whether the job is likely to run in a container, as on Forgejo's usual runner.

    Bubblewrap cannot start in an unprivileged container.
    """
    return FORGES[plan.forge].workflow.runs_in_containers or bool(plan.jobs.container)


def _works(checkout: LocalRepo, back_end: str) -> bool:
    try:
        env = {**checkout.env, _SANDBOX_VARIABLE: checkout.env.get(_SANDBOX_VARIABLE) or back_end}
        with open_sandbox(SandboxPolicy((), (), "loopback"), env) as opened:
            return opened.name == back_end
    except Refused:
        return False


def _as_the_runner_would(checkout: LocalRepo, plan: Plan, usable: list[str]) -> Diagnosis:
    """Try the suite in the sandbox that the runner is likely to use, and explain Landlock failures."""
    first = "landlock" if _expects_landlock(plan) and "landlock" in usable else usable[0]
    found, got_to_tests = _trial(checkout, plan, first)
    if first != "landlock":
        if found.status == "ok" and _expects_landlock(plan) and not checkout.env.get(_SANDBOX_VARIABLE):
            return Diagnosis(
                "unknown",
                f"{found.message}, but the runner may have only Landlock",
                _LANDLOCK_LIMITS,
                code="loopback-unavailable",
            )
    elif found.code == "suite-too-slow":
        return found
    elif found.status == "problem" and got_to_tests and plan.sandbox.network == "loopback":
        if "bubblewrap" not in usable:
            return replace(found, mend=f"{found.mend}. {_LANDLOCK_LIMITS}")
        if _trial(checkout, plan, "bubblewrap")[0].status != "problem":
            message = "the suite passes under bubblewrap but not under Landlock, which the runner will use"
            return replace(found, message=message, mend=_LANDLOCK_LIMITS, code="loopback-unavailable")
    return found


def _trial(checkout: LocalRepo, plan: Plan, back_end: str) -> tuple[Diagnosis, bool]:
    """Run `setup` and the suite in one sandbox.

    Return the finding, and whether it got as far as the tests.
    """
    env = {**checkout.env, _SANDBOX_VARIABLE: back_end}
    deadline = duration.trial_deadline(plan)
    secrets = Secrets.in_environment(env, plan.secret_variables)
    set_up = False
    started = time.monotonic()
    try:
        with open_workspace(plan, checkout.git, "HEAD", deadline, secrets, env=env) as workspace:
            workspace.prepare()
            set_up = True
            prover = Prover(plan, workspace, deadline)
            prepared = time.monotonic()
            prover.baseline()
            slow = duration.too_slow(plan.limits.minutes, prepared - started, time.monotonic() - prepared)
            warnings = [
                Diagnosis("warning", each, code="python-version-missing") for each in workspace.advice
            ]
            warnings += [slow] if slow else []
            return _diagnosis(plan, prover, workspace.base_tree, back_end, warnings), True
    except Ended as ended:
        return duration.cut_short(plan, ended), False
    except Refused as refusal:
        why, _, output = str(refusal).partition("\n")
        return Diagnosis(
            "problem", why, "fix that in the spec or the repository, and commit", output, code=refusal.code
        ), set_up


def _diagnosis(plan: Plan, prover: Prover, tree: str, back_end: str, warnings: list[Diagnosis]) -> Diagnosis:
    """Return one finding for all the suites and checks. The worst of them gives the status and the hint."""
    found = [
        _with_project(receipt.project, _verdict(receipt, prover, tree, back_end))
        for receipt in prover.proof().receipts
        if receipt.check == "base"
    ]
    found = found or [Diagnosis("ok", "`setup` works, and no stage runs the suite")]
    found += warnings
    found += _checks(plan, prover, tree)
    worst = min(found, key=lambda each: ("problem", "warning", "ok").index(each.status))
    return replace(worst, message="; ".join(each.message for each in found))


def _with_project(name: str, found: Diagnosis) -> Diagnosis:
    return replace(found, message=with_project(name, found.message))


def _checks(plan: Plan, prover: Prover, tree: str) -> Iterator[Diagnosis]:
    """Try every `checks` and `format` command. One that fails on HEAD blocks no run, and guards nothing."""
    passed = 0
    for project in plan.all_projects:
        for command in (*project.checks, *project.format):
            result = prover.suite.command(tree, command, project.name)
            if not result.exit_code:
                passed += 1
                continue
            message = f"`{with_project(project.name, command)}` exits with {result.exit_code} on HEAD"
            hint = "install its tool in `setup`, or fix what it reports; until then it guards no change"
            yield Diagnosis("warning", message, hint, tail(result.output), code="check-fails-on-base")
    if passed:
        yield Diagnosis("ok", f"{pluralize(passed, 'command')} of `checks` and `format` passed")


def _verdict(base: Receipt, prover: Prover, tree: str, back_end: str) -> Diagnosis:
    if base.failed or (base.exit_code and base.passed):
        message = f"the suite does not pass under {back_end}: {base.failed} failed, {base.passed} passed"
        hint = "fix the tests, or give them what they lack with `setup`, `env` or `sandbox`"
        return Diagnosis(
            "problem", message, hint, prover.try_tests(tree, everything=True), code="base-tests-fail"
        )
    if not base.passed:
        hint = "if there are tests, name their JUnit files in `reports`; by exit codes alone a proof is weak"
        return Diagnosis(
            "warning",
            f"the suite runs under {back_end}, but reports no passing test",
            hint,
            code="no-test-results",
        )
    return Diagnosis("ok", f"{base.passed} passed under {back_end}, in {base.seconds:.1f} s")
