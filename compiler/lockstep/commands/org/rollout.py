"""`lockstep org status`, `sync`, `doctor` and `run`, which roll a policy or strategy out to repositories."""

import sys

import click

from lockstep.changes.text import as_text as changes_as_text
from lockstep.commands.common.org_options import Scope, with_scope
from lockstep.commands.common.output import input_option, say
from lockstep.commands.compile import downgrade_option
from lockstep.commands.org.rows import OK_STATES, POLICY_HELP, failed, finish
from lockstep.org import members, removing
from lockstep.org.campaign import Campaign
from lockstep.org.health_check import examine
from lockstep.org.proposal import PullRequestLimit
from lockstep.org.standard import PinUpdater, read_org_policy
from lockstep.org.waves import Waves
from lockstep.removal.text import as_text as leftovers_as_text
from lockstep_runtime.errors import with_code
from lockstep_runtime.text.log import sanitize_line
from lockstep_runtime.text.truncate import pluralize


@click.command()
@click.option("--policy", required=True, metavar="SOURCE", help=POLICY_HELP)
@click.option("--check", is_flag=True, help="Exit 1 unless every repository is current, exempt or skipped.")
@with_scope
def status(scope: Scope, policy: str, check: bool, as_json: bool) -> None:
    """Judge each repository against the policy. Runs none of its code."""
    standard = read_org_policy(policy, scope.site)
    renewal = PinUpdater(standard, scope.site, others=False)
    rows = scope.each(lambda member: members.status(member, standard, renewal), "unreadable", compiles=True)
    ok = all(row.state in OK_STATES for row in rows)
    finish(rows, as_json, ok, policy=standard.name)
    sys.exit(int(check and not ok))


@click.command()
@click.option("--policy", metavar="SOURCE", help=POLICY_HELP)
@click.option("--dry-run", is_flag=True, help="Say what would be done, and write nothing.")
@click.option("--max-prs", type=click.IntRange(0), metavar="N", help="Open at most this many pull requests.")
@click.option(
    "--init",
    is_flag=True,
    help="Draft a spec where there is none, and add the policy to a spec that lacks it.",
)
@click.option("--reinstall", is_flag=True, help="With --init, also set lockstep up where it was removed.")
@click.option("--remove", is_flag=True, help="Take lockstep out of each repository, and say what is left.")
@downgrade_option
@with_scope
def sync(
    scope: Scope,
    policy: str | None,
    dry_run: bool,
    max_prs: int | None,
    init: bool,
    reinstall: bool,
    remove: bool,
    allow_downgrade: bool,
    as_json: bool,
) -> None:
    """Regenerate each repository: in one pull request, or with --dirs in place."""
    if max_prs is not None and not scope.site:
        raise click.UsageError("--dirs opens no pull requests, so --max-prs does not apply; try --only")
    if remove and init:
        raise click.UsageError("give only one of --remove and --init")
    if reinstall and not init:
        raise click.UsageError("--reinstall works only with --init")
    # A removal needs no policy, and must work when the policy's repository is gone.
    standard = read_org_policy(policy, scope.site) if policy and not remove else None
    if init and scope.site and standard and not standard.address.url:
        raise click.UsageError("--init names the policy in each spec, so give --policy as URL//path@ref")
    renewal = PinUpdater(standard, scope.site, others=True)
    allowance = PullRequestLimit(max_prs)

    def act(member: members.Member) -> members.Row:
        if remove:
            return removing.remove(member, allowance, dry_run=dry_run, allow_downgrade=allow_downgrade)
        return members.sync(
            member,
            renewal,
            allowance,
            init=init,
            reinstall=reinstall,
            dry_run=dry_run,
            allow_downgrade=allow_downgrade,
        )

    rows = scope.each(act, compiles=True)
    for row in (row for row in rows if row.left and not as_json):
        say(f"{click.style(sanitize_line(row.name), bold=True)} keeps:\n{leftovers_as_text(row.left)}\n")
    if dry_run and not as_json:
        for row in (row for row in rows if row.changes):
            say(f"{click.style(sanitize_line(row.name), bold=True)}\n{changes_as_text(row.changes)}\n")
    finish(rows, as_json, not failed(rows), dry_run=dry_run)
    if dry_run and not as_json:
        say("This was a dry run: nothing was written.")
    sys.exit(int(failed(rows)))


@click.command()
@click.option("--fix", is_flag=True, help="Create the missing labels. Nothing else is changed.")
@with_scope
def doctor(scope: Scope, fix: bool, as_json: bool) -> None:
    """Check each repository's labels, secrets, runners, settings and rules."""
    rows = scope.each(lambda member: examine(member, fix))
    ok = not any(row.state in ("problem", "failed") for row in rows)
    finish(rows, as_json, ok)
    if not as_json:
        findings = [finding for row in rows for finding in row.findings if finding.status != "ok"]
        for code, advice in dict.fromkeys((each.code, each.mend) for each in findings):
            checks = dict.fromkeys(
                each.check for each in findings if (each.code, each.mend) == (code, advice)
            )
            say("\n" + sanitize_line(f"{with_code('To do', code)}: {advice}"))
            say(f"  This concerns: {sanitize_line(', '.join(checks))}")
    sys.exit(int(not ok))


@click.command()
@click.argument("name")
@input_option
@click.option(
    "--budget-usd",
    required=True,
    type=click.FloatRange(0, 1e9),
    metavar="USD",
    help="The budget for all runs together, in US dollars.",
)
@click.option(
    "--wave",
    default=10,
    type=click.IntRange(1),
    metavar="N",
    show_default=True,
    help="Start this many runs at a time.",
)
@click.option(
    "--id",
    "called",
    default="",
    metavar="NAME",
    help="A name that tells this campaign from another with the same inputs.",
)
@click.option("--retry", is_flag=True, help="Retry the runs that did not succeed or left no record.")
@click.option("--dry-run", is_flag=True, help="Only show the campaign's progress.")
@with_scope
def run(
    scope: Scope,
    name: str,
    inputs: dict[str, str],
    budget_usd: float,
    wave: int,
    called: str,
    retry: bool,
    dry_run: bool,
    as_json: bool,
) -> None:
    """Start the strategy NAME once in each repository, on the forge's runners, and follow the runs.

    After an interruption, the same command goes on from where it was.
    """
    if not scope.site:
        raise click.UsageError("the runs are on the forge's runners, so give --org and not --dirs")
    if len(called) > 60 or called != called.strip():
        raise click.UsageError("give --id a short name, such as logging-2027")
    campaign = Campaign(name, inputs, called)
    waves = Waves(
        campaign,
        lambda act, only: scope.each(act, only=only),
        lambda line: say(sanitize_line(line), err=True),
    )
    waves.survey()
    if not (waves.standings or failed(waves.rows())):
        raise click.UsageError(f"no repository has a strategy named {sanitize_line(name)}")
    is_interrupted = False
    try:
        if not dry_run:
            waves.run(wave, budget_usd, retry)
    except KeyboardInterrupt:
        is_interrupted = True
        waves.why_not = "the command was interrupted before it reached this repository"
    rows = waves.rows()
    ok = all(row.state in ("succeeded", "concluded", "parked", "absent", "exempt", "skipped") for row in rows)
    spend_usd = round(waves.most_usd, 6)
    started = len(waves.started)
    finish(rows, as_json, ok, campaign=campaign.id, spend_usd=spend_usd, started=started)
    if not as_json:
        say(f"At most ${waves.most_usd:,.2f} of ${budget_usd:,.2f} is spent.")
    if is_interrupted:
        advice = (
            "Runs that have not ended go on. Give the same command again to follow them and start the rest."
        )
        say(f"Interrupted after starting {pluralize(started, 'run')}. {advice}", err=True)
    sys.exit(int(is_interrupted or not (ok or dry_run)))
