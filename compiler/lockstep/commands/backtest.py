"""`lockstep backtest`."""

import math
import os
import sys
from collections.abc import Callable
from datetime import UTC, datetime
from functools import partial
from pathlib import Path

import click
from msgspec.structs import replace

from lockstep.backtest import history, text
from lockstep.backtest.budget import open_budget
from lockstep.backtest.cases import Case, summarise
from lockstep.backtest.jobs import BacktestContext, secrets_of, with_temporary_objects
from lockstep.backtest.live import LiveBacktest
from lockstep.backtest.past_plans import Attempt, PastPlans
from lockstep.backtest.replay import replay
from lockstep.backtest.series import try_each
from lockstep.build import plan_for, resolve
from lockstep.commands.common.output import json_option, say, say_json
from lockstep.commands.common.running import no_sandbox_option, show_note
from lockstep.commands.completion import strategy_names
from lockstep.files import SPEC, Folder
from lockstep.local.run import reachable_origin
from lockstep.reporting.display import usd
from lockstep_runtime import outputs
from lockstep_runtime.errors import BadInput, Refused
from lockstep_runtime.forge.connect import from_checkout
from lockstep_runtime.git.repository import Git
from lockstep_runtime.model.connect import open_model_client
from lockstep_runtime.plan import EngineChoice, Plan
from lockstep_runtime.text.log import sanitize_line
from lockstep_runtime.work.state import Progress
from lockstep_runtime.workspace.carried_caches import open_carried_caches

DEFAULT_COUNT = 10


@click.command("backtest")
@click.option(
    "--last",
    type=click.IntRange(1),
    metavar="N",
    help=f"Try this many commits. The default is {DEFAULT_COUNT}.",
)
@click.option("--commit", "revisions", multiple=True, metavar="REV", help="Try this commit. May be repeated.")
@click.option(
    "--strategy",
    metavar="NAME",
    shell_complete=strategy_names,
    help="The strategy to try. By default, the one that fixes bugs.",
)
@click.option(
    "--live", is_flag=True, help="Have the spec's model fix each bug. It needs a key, and costs money."
)
@click.option(
    "--budget-usd",
    type=click.FloatRange(0, min_open=True),
    metavar="USD",
    help="With --live: the budget for all commits together, up to what is left of `limits.daily-usd`.",
)
@click.option(
    "--tickets",
    is_flag=True,
    help="With --live: show the model the ticket that a commit closes, not the commit's message.",
)
@click.option(
    "--todays-spec",
    is_flag=True,
    help="Use the spec as it is, even on commits from when the repository had other commands.",
)
@no_sandbox_option
@json_option
def command(
    last: int | None,
    revisions: tuple[str, ...],
    strategy: str | None,
    live: bool,
    budget_usd: float | None,
    tickets: bool,
    todays_spec: bool,
    no_sandbox: bool,
    as_json: bool,
) -> None:
    """Run your spec on the parents of past commits that changed both tests and source.

    Without --live, each real commit plays the model, so it needs no key. With it, the real commit's tests
    judge the model's work. It leaves no branch and touches no working tree.
    """
    if last and revisions:
        raise click.UsageError("give --last or --commit, not both")
    if (budget_usd or tickets) and not live:
        raise click.UsageError("--budget-usd and --tickets are for --live")
    if budget_usd and not math.isfinite(budget_usd):
        raise click.UsageError("--budget-usd needs an amount, such as 20")
    checkout = Git.around(Path.cwd())
    adjust = partial(_for_backtest, live=live)
    plan = adjust(_plan(checkout.path, strategy))
    if not checkout.resolve("HEAD^{commit}"):
        raise BadInput("this repository has no commit yet, so there is nothing to backtest", code="no-commit")
    if plan.jobs.services:
        show_note(
            "services with an `image` start only in CI, so tests that need one fail here; "
            "`use` and `command` work everywhere"
        )
    with with_temporary_objects(checkout) as git, open_carried_caches() as carried:
        fixes = _choose_commits(git, plan, revisions, last or DEFAULT_COUNT)
        setting = BacktestContext(git, plan, _progress_printer(), no_sandbox)
        attempt = _prepare_live(checkout, setting, budget_usd, tickets) if live else partial(replay, carried)
        cases, stopped = try_each(
            history.oldest_first(git, fixes) if live else fixes,
            plan,
            partial(attempt, setting)
            if todays_spec
            else partial(PastPlans(setting, adjust).attempt, attempt, _show_lines),
            lambda n, fix: say(f"[{n}/{len(fixes)}] {text.heading(fix.commit, fix.subject)}", err=True),
            lambda case: say(f"  {text.outcome(case)}", err=True),
        )
    summary = summarise(cases)
    if as_json:
        who = {"strategy": plan.strategy, "engine": plan.engine.kind, "model": plan.model}
        say_json({"cases": cases, **who, "summary": summary, "stopped": stopped})
    elif cases:
        say(f"\n{text.format_report(cases, summary, live)}")
    if stopped:
        show_note(f"stopped early: {sanitize_line(stopped)}")
    sys.exit(1 if stopped else 0)


def _for_backtest(plan: Plan, live: bool) -> Plan:
    plan = plan.on_day(datetime.now(UTC).date())
    # In a replay, the real commit is played through lockstep's own tools.
    return plan if live else replace(plan, engine=EngineChoice(), candidates=1, escalate=None)


def _choose_commits(git: Git, plan: Plan, revisions: tuple[str, ...], count: int) -> list[history.Fix]:
    fixes = history.named(git, revisions, plan) if revisions else history.latest(git, count, plan)
    if not fixes:
        found = f"no commit of the last {history.YEARS} years changes both tests and source"
        show_note(f"there is no fix to replay, because {found}")
        show_note("if lockstep does not recognise your tests, list them under `test-files` in the spec")
    if git.is_shallow() and (not all(fix.parent for fix in fixes) if revisions else len(fixes) < count):
        show_note("this clone is shallow; `git fetch --unshallow` brings the rest of its history")
    return fixes


def _prepare_live(
    checkout: Git, setting: BacktestContext, budget_usd: float | None, tickets: bool
) -> Attempt:
    """Check the model key, set up the budget, and tell the user what a live backtest may spend."""
    git, plan = setting.git, setting.plan
    try:
        with open_model_client(plan.provider, os.environ, secrets_of(plan)):
            pass
    except Refused as refusal:
        raise BadInput(f"{refusal}. Without --live, a backtest needs no key", code=refusal.code) from refusal
    forge = from_checkout(git, plan.forge, os.environ)[0] if tickets else None
    origin = reachable_origin(checkout, show_note)
    # Fetching origin's ledger moves a ref, so its objects must go to the real repository.
    budget = open_budget(checkout, origin, budget_usd, plan.limits)
    budget_source = (
        "as --budget-usd asks" if budget.total.usd == budget_usd else f"which is left of {budget.total.limit}"
    )
    by = f" by {plan.engine.kind}" if plan.engine.is_external else ""
    show_note(f"{plan.model}{by} may spend {usd(budget.total.usd)} in all, {budget_source}")
    if setting.no_sandbox or plan.sandbox.network == "host" or plan.sandbox.hosts:
        way = "--no-sandbox" if setting.no_sandbox else "the job's network"
        show_note(f"with {way} the model can reach the real fix, so the results may be too good")

    def attempt(setting_for_commit: BacktestContext, fix: history.Fix) -> Case:
        return LiveBacktest(setting_for_commit, budget, forge, origin).attempt(fix)

    return attempt


def _show_lines(lines: list[str]) -> None:
    for line in lines:
        say(f"  {line}", err=True)


def _progress_printer() -> Callable[[Progress], None]:
    """Return a callback that prints progress and skips repeated lines."""
    last_line = ""

    def show(progress: Progress) -> None:
        nonlocal last_line
        line = str(progress) if progress.turn else f"{progress.stage:<10} {progress.doing}"
        # A replay is asked again after a miss, and has nothing new to offer.
        if line != last_line and (progress.turn or not progress.code):
            say(click.style(f"  {line}", dim=True), err=True)
            last_line = line

    return show


def _plan(root: Path, name: str | None) -> Plan:
    """Return the named plan, or by default the plan that is best suited to fixing bugs."""
    if name:
        plan = plan_for(root, name)
        if not _proves_a_change(plan):
            raise BadInput(
                f"{name} proposes no change that tests prove, so it cannot be backtested",
                code="nothing-to-backtest",
            )
        return plan
    plans = [plan for plan in resolve(Folder(root)).plans.values() if _proves_a_change(plan)]
    if not plans:
        raise BadInput(
            f"no strategy in {SPEC} proposes a change that tests prove; add `fix` to `strategies`",
            code="nothing-to-backtest",
        )
    return min(plans, key=lambda p: (p.strategy != "fix", not p.writes_reproducer))


def _proves_a_change(plan: Plan) -> bool:
    if outputs.merging_output(plan):  # it starts from a pull request, which a commit cannot stand in for
        return False
    return outputs.opens_pull_requests(plan) and any(stage.goal.can_be_replayed for stage in plan.stages)
