"""`lockstep org halt` and `org budget`, which halt repositories by hand or when a shared budget is spent."""

import sys
from dataclasses import replace
from datetime import UTC, datetime

import click

from lockstep.commands.common.ledger_options import warn
from lockstep.commands.common.org_options import Scope, with_scope
from lockstep.commands.common.output import say
from lockstep.commands.org.rows import POLICY_HELP, failed, finish
from lockstep.org import budgets, kill_switch
from lockstep.org.members import Member, Row
from lockstep.org.standard import read_org_policy
from lockstep_runtime.text.log import sanitize_line


@click.command()
@click.option("--clear", is_flag=True, help="Lift the halts that this command set.")
@click.option("--all", "every", is_flag=True, help="With --clear, lift every halt, whoever set it.")
@click.option("--status", is_flag=True, help="Only say which are halted, by what, and why.")
@click.option(
    "--reason", "why", default="", metavar="TEXT", help="The reason for the halt. It may be public."
)
@with_scope
def halt(scope: Scope, clear: bool, every: bool, status: bool, why: str, as_json: bool) -> None:
    """Stop every run in every repository, or let them start again."""
    if clear + status + bool(why) > 1:
        raise click.UsageError("give only one of --clear, --status and --reason")
    if every and not clear:
        raise click.UsageError("--all goes with --clear")
    if status:
        rows = scope.each(kill_switch.state)
    elif clear:
        rows = scope.each(lambda member: kill_switch.lift(member, None if every else kill_switch.BY_HAND))
    else:
        rows = scope.each(lambda member: kill_switch.stop(member, why, kill_switch.BY_HAND))
    finish(rows, as_json, not failed(rows))
    sys.exit(int(failed(rows)))


@click.command()
@click.option("--policy", required=True, metavar="SOURCE", help=POLICY_HELP)
@click.option("--dry-run", is_flag=True, help="Say what would be done, and write nothing.")
@with_scope
def budget(scope: Scope, policy: str, dry_run: bool, as_json: bool) -> None:
    """Halt the repositories whose shared budget for the month is spent, and lift that once it is not."""
    standard = read_org_policy(policy, scope.site)
    today = datetime.now(UTC).date()
    spent: dict[str, float] = {}

    def read(member: Member) -> Row:
        spent[member.full_name], problems = budgets.spent_this_month(member, today)
        return Row(member.name, "failed" if problems else "read", "; ".join(problems))

    names = {member.name: member.full_name for member in scope.spenders}
    halted_by = kill_switch.by_budget(standard.name)
    everyone = replace(scope, members=scope.spenders)
    unread = {names[row.name]: row.detail for row in everyone.each(read) if row.state == "failed"}
    warn([sanitize_line(f"{name}: {detail}") for name, detail in unread.items()])
    found = budgets.budgets(standard, list(names.values()), spent, set(unread))
    warn([sanitize_line(f"the budget of {b.name} covers no repository") for b in found if not b.repositories])

    def enforce_budget(member: Member) -> Row:
        ours = [each for each in found if member.full_name in each.repositories]
        if over := next((each for each in ours if each.is_spent), None):
            reason = f"{over.name} has spent its ${over.limit_usd:g} for {today:%Y-%m}"
            return (
                Row(member.name, "halted", reason) if dry_run else kill_switch.stop(member, reason, halted_by)
            )
        if dry_run or not all(each.is_whole for each in ours):
            return kill_switch.state(member)
        return kill_switch.lift(member, halted_by)

    rows = scope.each(enforce_budget)
    ok = not (unread or failed(rows))
    finish(rows, as_json, ok, budgets=found, dry_run=dry_run)
    if not as_json:
        for each in found:
            say(sanitize_line(f"{each.name}: ${each.spent_usd:,.2f} of ${each.limit_usd:,.2f} this month"))
    sys.exit(int(not ok))
