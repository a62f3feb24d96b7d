"""Compares this month's spend with each budget, and projects it to the end of the month."""

import calendar
import math
from collections import defaultdict
from collections.abc import Iterable, Mapping
from datetime import date
from typing import Literal, get_args

from msgspec.structs import replace

from lockstep.files import Files
from lockstep_runtime.errors import BadInput
from lockstep_runtime.formats import Frozen, decode
from lockstep_runtime.ledger.store import day_of
from lockstep_runtime.plan import LIMITS, Plan, plan_path
from lockstep_runtime.record import Record

# From the most urgent to the least.
Outlook = Literal["used up", "projected over", "reached earlier", "within budget", "no limit"]
SHARED_KEY = "shared-monthly-usd"
_PLANS = plan_path("*").rpartition("/")[0]


class BudgetUse(Frozen, frozen=True, kw_only=True):
    """One budget, and how much of it is spent. Shadow runs and unmeasured calls count too."""

    name: str  # the repository, team or policy whose spend it bounds
    key: str | None  # the key that sets the limit
    period: Literal["month", "day"]
    limit_usd: float | None
    spent_usd: float  # in the current month or day
    outlook: Outlook
    strategies: tuple[str, ...] = ()  # those that it stops, if the others have another limit
    projected_usd: float | None = None  # for a month
    runs_out: date | None = None  # for a month: the day on which the projection reaches the limit
    highest_day_usd: float | None = None  # for a day: the most that any day of this month cost
    is_whole: bool = True  # False if a ledger could not be read, so more may have been spent


def spend_by_day(records: Iterable[Record], today: date) -> dict[date, float]:
    """Return the spend on each day of the current month that had a run."""
    days: dict[date, float] = defaultdict(float)
    for record in records:
        day = day_of(record)
        if (day.year, day.month) == (today.year, today.month):
            days[day] += record.most_usd
    return dict(days)


def monthly(
    name: str,
    spent_usd: float,
    today: date,
    limit_usd: float | None = None,
    key: str | None = None,
    *,
    strategies: tuple[str, ...] = (),
    is_whole: bool = True,
) -> BudgetUse:
    """Project the month from the average of its days so far, today included."""
    spent_usd = round(spent_usd, 6)
    usd_per_day = spent_usd / today.day
    days = calendar.monthrange(today.year, today.month)[1]
    projected_usd = round(usd_per_day * days, 6)
    runs_out = None
    outlook: Outlook = "within budget"
    if limit_usd is None:
        outlook = "no limit"
    elif spent_usd >= limit_usd:
        outlook = "used up"
    elif projected_usd > limit_usd:
        outlook = "projected over"
        runs_out = today.replace(day=min(math.ceil(round(limit_usd / usd_per_day, 6)), days))
    return BudgetUse(
        name=name,
        key=key,
        period="month",
        limit_usd=limit_usd,
        spent_usd=spent_usd,
        outlook=outlook,
        strategies=strategies,
        projected_usd=projected_usd,
        runs_out=runs_out,
        is_whole=is_whole,
    )


def _daily(
    name: str, days: Mapping[date, float], today: date, limit_usd: float, strategies: tuple[str, ...]
) -> BudgetUse:
    spent_usd = round(days.get(today, 0.0), 6)
    highest_usd = round(max(days.values(), default=0.0), 6)
    outlook: Outlook = "within budget"
    if spent_usd >= limit_usd:
        outlook = "used up"
    elif highest_usd >= limit_usd:
        outlook = "reached earlier"
    return BudgetUse(
        name=name,
        key="daily-usd",
        period="day",
        limit_usd=limit_usd,
        spent_usd=spent_usd,
        outlook=outlook,
        strategies=strategies,
        highest_day_usd=highest_usd,
    )


def of_repository(
    name: str, days: Mapping[date, float], plans: list[Plan], today: date, is_whole: bool = True
) -> list[BudgetUse]:
    """Return the repository's own monthly and daily budgets.

    Each strategy compares the whole repository's spend with its own limit, so there may be several of each.
    """
    monthly_limits: dict[float, list[str]] = defaultdict(list)
    daily_limits: dict[float, list[str]] = defaultdict(list)
    for plan in plans:
        limits = plan.on_day(today).limits
        daily_limits[limits.daily_usd].append(plan.strategy)
        if limits.monthly_usd < LIMITS["monthly-usd"].floor:  # the floor's ceiling is nobody's budget
            monthly_limits[limits.monthly_usd].append(plan.strategy)

    def unless_all(strategies: list[str]) -> tuple[str, ...]:
        return () if len(strategies) == len(plans) else tuple(strategies)

    spent_usd = math.fsum(days.values())
    found = [
        monthly(name, spent_usd, today, limit, "monthly-usd", strategies=unless_all(strategies))
        for limit, strategies in monthly_limits.items()
    ]
    found += [
        _daily(name, days, today, limit, unless_all(strategies)) for limit, strategies in daily_limits.items()
    ]
    return [replace(budget, is_whole=is_whole) for budget in found]


def in_reading_order(budgets: Iterable[BudgetUse]) -> list[BudgetUse]:
    """Put the overall spend first, then the shared budgets, and then the repositories' own.

    Within each group the most urgent comes first: by outlook, and then by the share of the limit.
    """

    def rank(budget: BudgetUse) -> tuple[int, int, float, str]:
        group = {None: 0, SHARED_KEY: 1}.get(budget.key, 2)
        most_usd = budget.projected_usd or budget.highest_day_usd or 0.0
        share = most_usd / budget.limit_usd if budget.limit_usd else 0.0
        return group, get_args(Outlook).index(budget.outlook), -share, budget.name

    return sorted(budgets, key=rank)


def committed_plans(files: Files) -> tuple[list[Plan], list[str]]:
    """Return the plans that the workflows obey, and a warning for each plan that cannot be read."""
    plans = []
    warnings = []
    for path in (path for path in files.under(_PLANS) if path.endswith(".json")):
        try:
            plans.append(decode(files.read(path) or b"", Plan, path))
        except BadInput as error:
            warnings.append(f"the budgets of a strategy are left out: {error}")
    return plans, warnings
