"""The budgets in an organisation's report: those that repositories share, and each repository's own."""

import math
from collections.abc import Mapping, Sequence
from datetime import date

from lockstep.org import budgets as shared
from lockstep.org.clone import EmptyRepository
from lockstep.org.members import Member
from lockstep.org.standard import OrgPolicy
from lockstep.reporting import budgets
from lockstep.reporting.budgets import BudgetUse
from lockstep_runtime.errors import LockstepError


def own_budgets(
    member: Member, days: Mapping[date, float], today: date, is_whole: bool
) -> tuple[list[BudgetUse], list[str]]:
    """Return the budgets in the repository's plans, and any warnings.

    A repository with no run this month has used none of them, so its files are not fetched.
    """
    if not days:
        return [], []
    try:
        with member.opened() as (files, _):
            plans, warnings = budgets.committed_plans(files)
    except EmptyRepository:
        return [], []
    except LockstepError as error:
        return [], [f"its budgets are left out: {error}"]
    return budgets.of_repository(member.name, days, plans, today, is_whole), warnings


def has_shared_budgets(standard: OrgPolicy) -> bool:
    tables = [*(layer.node for layer in standard.every_layer), *(team for _, team in standard.teams)]
    return any(table.get(shared.KEY) for table in tables)


def shared_budgets(
    standard: OrgPolicy, names: Sequence[str], spent: Mapping[str, float], unsure: set[str], today: date
) -> list[BudgetUse]:
    """Return each shared budget, with the same spend that `org budget` would enforce it on."""
    return [
        budgets.monthly(each.name, each.spent_usd, today, each.limit_usd, shared.KEY, is_whole=each.is_whole)
        for each in shared.budgets(standard, names, spent, unsure)
    ]


def overall(name: str, spent: Mapping[str, float], today: date, is_whole: bool) -> BudgetUse:
    """Return the month's spend and projection for all the repositories in the report."""
    return budgets.monthly(name, math.fsum(spent.values()), today, is_whole=is_whole)
