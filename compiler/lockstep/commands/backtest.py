"""`lockstep backtest`."""

import sys
from functools import partial
from pathlib import Path

import click

from lockstep.build import plan_for, resolve
from lockstep.commands.common.output import json_option, say, say_json
from lockstep.commands.common.running import no_sandbox_option, show_note
from lockstep.commands.completion import strategy_names
from lockstep.files import SPEC, Folder
from lockstep.local.backtest import history, text
from lockstep.local.backtest.cases import summarise
from lockstep.local.backtest.jobs import Setting, quarantined
from lockstep.local.backtest.replay import replay
from lockstep.local.backtest.series import try_each
from lockstep_runtime.errors import BadInput
from lockstep_runtime.git import Git
from lockstep_runtime.plan import Plan
from lockstep_runtime.work.state import Progress

DEFAULT_COUNT = 10


@click.command("backtest")
@click.option(
    "--last", type=click.IntRange(1), metavar="N", help=f"How many commits; {DEFAULT_COUNT} by default."
)
@click.option("--commit", "revisions", multiple=True, metavar="REV", help="Try this commit. May be repeated.")
@click.option(
    "--strategy", metavar="NAME", shell_complete=strategy_names, help="By default, the one that fixes bugs."
)
@no_sandbox_option
@json_option
def command(
    last: int | None, revisions: tuple[str, ...], strategy: str | None, bare: bool, as_json: bool
) -> None:
    """Run today's spec on the parents of past commits that changed both tests and source.

    Each real commit plays the model, so it needs no key. It leaves no branch and touches no working tree.
    """
    if last and revisions:
        raise click.UsageError("give --last or --commit, not both")
    checkout = Git.around(Path.cwd())
    plan = _plan(checkout.path, strategy)
    if not checkout.resolve("HEAD^{commit}"):
        raise BadInput("this repository has no commit yet, so there is nothing to backtest")
    with quarantined(checkout) as git:
        count, project = last or DEFAULT_COUNT, plan.project
        fixes = history.named(git, revisions, project) if revisions else history.latest(git, count, project)
        if git.is_shallow() and (len(fixes) < count if not revisions else not all(f.parent for f in fixes)):
            show_note("this clone is shallow; `git fetch --unshallow` brings the rest of its history")
        cases, stopped = try_each(
            fixes,
            project,
            partial(replay, Setting(git, plan, _show, bare)),
            lambda n, fix: say(f"[{n}/{len(fixes)}] {text.heading(fix.commit, fix.subject)}", err=True),
            lambda case: say(f"  {text.outcome(case)}", err=True),
        )
    summary = summarise(cases)
    if as_json:
        say_json({"cases": cases, "strategy": plan.strategy, "summary": summary, "stopped": stopped})
    elif cases:
        say(f"\n{text.account(cases, summary, False)}")
    if not fixes:
        show_note("no past commit changes both tests and source; `test-files` says which files are tests")
    if stopped:
        show_note(f"stopped early: {stopped}")
    sys.exit(1 if stopped else 0)


def _show(progress: Progress) -> None:
    if not progress.doing.startswith("not met"):
        say(click.style(f"  {progress.stage:<10} {progress.doing}", dim=True), err=True)


def _plan(root: Path, name: str | None) -> Plan:
    if name:
        plan = plan_for(root, name)
        if not _proves_a_change(plan):
            raise BadInput(f"{name} proposes no change that tests prove, so it cannot be backtested")
        return plan
    plans = [plan for plan in resolve(Folder(root)).plans.values() if _proves_a_change(plan)]
    if not plans:
        raise BadInput(f"no strategy in {SPEC} proposes a change that tests prove; add `fix` to `strategies`")
    return min(
        plans, key=lambda p: (p.strategy != "fix", all(each.until != "tests-fail" for each in p.stages))
    )


def _proves_a_change(plan: Plan) -> bool:
    return "pull-request" in plan.outputs and any(stage.until == "tests-pass" for stage in plan.stages)
