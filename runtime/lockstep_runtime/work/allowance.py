"""What this run may use: today's limits, less what the day and a parked run have used already."""

from datetime import date

from msgspec.structs import asdict, replace

from lockstep_runtime.errors import Refused
from lockstep_runtime.ledger import Ledger
from lockstep_runtime.ledger.parking import Parked
from lockstep_runtime.plan import LIMITS, Limits, Plan
from lockstep_runtime.work.ending import Ended
from lockstep_runtime.work.model.budget import Budget
from lockstep_runtime.work.state import State


def carry_on(plan: Plan, parked: Parked, state: State) -> Plan:
    """Start `state` where the parked run stopped, and return the plan under the tighter of each limit."""
    record, pause = parked.record, parked.pause
    state.budget.turns, state.budget.tokens, state.budget.cost_usd = (
        record.turns,
        record.tokens,
        record.cost_usd,
    )

    model = plan.models.get(record.model, pause.model)
    if model is None or (plan.allow_models is not None and record.model not in plan.allow_models):
        raise Refused(f"the parked run used {record.model}, which policy no longer allows")
    state.model, state.models[record.model] = record.model, model

    finished = [stage.name for stage in pause.finished]
    if finished != [stage.name for stage in plan.stages[:-1]][: len(finished)]:
        raise Refused(f"the strategy no longer starts with the parked run's stages ({', '.join(finished)})")

    then = asdict(pause.limits or plan.limits)
    return replace(plan, limits=Limits(**{k: min(now, then[k]) for k, now in asdict(plan.limits).items()}))


def grant(plan: Plan, ledger: Ledger, parked: Parked | None, budget: Budget, today: date) -> None:
    limits = plan.limits
    spent = ledger.spent_on(today)
    if spent >= limits.daily_usd:
        assumed = sum(record.unmeasured_usd for record in ledger.records(today))
        said = f", of which ${assumed:.2f} is assumed for calls whose bill never arrived" if assumed else ""
        raise Ended(
            "over-budget", f"the daily budget of ${limits.daily_usd:g} is used: ${spent:.2f} so far{said}"
        )
    monthly = f"the monthly budget of ${limits.monthly_usd:g}"
    this_month = ledger.spent_on(today, month=True) if limits.monthly_usd < LIMITS["monthly-usd"].floor else 0
    if this_month >= limits.monthly_usd:
        raise Ended("over-budget", f"{monthly} is used: ${this_month:.2f} so far")
    budget.allowance_usd, budget.limit = min(
        (budget.cost_usd + limits.monthly_usd - this_month, monthly),
        (
            limits.budget_usd - (parked.record.unmeasured_usd if parked else 0),
            f"the ${limits.budget_usd:g} budget",
        ),
        (budget.cost_usd + limits.daily_usd - spent, f"the daily budget of ${limits.daily_usd:g}"),
    )
