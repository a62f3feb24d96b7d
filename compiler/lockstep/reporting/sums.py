"""Summing records into a report. Pure, so one repository and a whole organisation are summed alike."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from datetime import date, datetime
from typing import Literal, get_args

from lockstep_runtime.formats import Frozen
from lockstep_runtime.ledger import day_of
from lockstep_runtime.record import RAN_OUT, Record, Status

State = Literal["merged", "open", "closed", "unknown"]
STATES: tuple[State, ...] = get_args(State)
STATUSES: tuple[Status, ...] = get_args(Status)

# The statuses are too many for a chart or a table's columns.
KINDS: dict[str, tuple[Status, ...]] = {
    "succeeded": ("succeeded",),
    "concluded": ("concluded",),
    "failed": ("failed",),
    "ran out": RAN_OUT,
    "parked": ("parked",),
    "stopped": ("halted", "blocked"),
    "errored": ("errored",),
}


class Run(Frozen, frozen=True):
    record: Record
    state: State = "unknown"  # what became of its proposal, if it made one
    repo: str | None = None


class Proposal(Frozen, frozen=True):
    repo: str | None
    run: str
    strategy: str
    started: datetime
    ticket: int | None
    branch: str
    pull_request: int | None
    proof: str
    state: State
    summary: str


class Totals(Frozen, frozen=True):
    runs: int
    endings: dict[Status, int]
    spend_usd: float
    unmeasured_usd: float
    proposals: int
    states: dict[State, int]
    # All spend, that of runs which proposed nothing too. None when there is no proposal to divide by.
    usd_per_proposal: float | None

    @property
    def kinds(self) -> dict[str, int]:
        return {kind: sum(self.endings[status] for status in statuses) for kind, statuses in KINDS.items()}


class Section(Frozen, frozen=True):
    total: Totals
    strategies: dict[str, Totals]
    weeks: dict[str, Totals]  # ISO weeks in UTC, such as 2026-W52, oldest first
    engines: dict[str, Totals]
    models: dict[str, Totals]


class Report(Frozen, frozen=True):
    since: date | None
    live: Section
    shadow: Section
    proposals: list[Proposal]  # oldest first


def week_of(day: date) -> str:
    year, week, _ = day.isocalendar()
    return f"{year:04}-W{week:02}"


def summarise(runs: Iterable[Run], since: date | None = None) -> Report:
    ordered = sorted(runs, key=lambda run: (run.record.started, run.record.run, run.repo or ""))
    # A revision adds a commit to an earlier run's branch, so only a branch's first run proposes.
    proposed: set[tuple[str | None, str]] = set()
    rows: dict[str, list[_Row]] = {"live": [], "shadow": []}
    for run in ordered:
        record, proposal = run.record, None
        if record.mode == "live" and record.branch and (run.repo, record.branch) not in proposed:
            proposed.add((run.repo, record.branch))
            proposal = _proposal(run, record.branch)
        if since is None or day_of(record) >= since:
            rows[record.mode].append((record, proposal))
    proposals = [proposal for _, proposal in rows["live"] if proposal]
    return Report(since, _section(rows["live"]), _section(rows["shadow"]), proposals)


_Row = tuple[Record, Proposal | None]


def _proposal(run: Run, branch: str) -> Proposal:
    record = run.record
    return Proposal(
        repo=run.repo,
        run=record.run,
        strategy=record.strategy,
        started=record.started,
        ticket=record.ticket,
        branch=branch,
        pull_request=record.pull_request,
        proof=record.proof,
        state=run.state,
        summary=record.summary,
    )


def _section(rows: Sequence[_Row]) -> Section:
    def totals_by(key: Callable[[Record], str]) -> dict[str, Totals]:
        groups = defaultdict(list)
        for row in rows:
            groups[key(row[0])].append(row)
        return {name: _totals(groups[name]) for name in sorted(groups)}

    return Section(
        _totals(rows),
        strategies=totals_by(lambda r: r.strategy),
        weeks=totals_by(lambda r: week_of(day_of(r))),
        engines=totals_by(lambda r: r.engine),
        models=totals_by(lambda r: r.model),
    )


def _totals(rows: Sequence[_Row]) -> Totals:
    endings = Counter(record.status for record, _ in rows)
    states = Counter(proposal.state for _, proposal in rows if proposal)
    spend = math.fsum(record.own_usd for record, _ in rows)
    return Totals(
        runs=len(rows),
        endings={status: endings[status] for status in STATUSES},
        spend_usd=round(spend, 6),
        unmeasured_usd=round(math.fsum(record.unmeasured_usd for record, _ in rows), 6),
        proposals=states.total(),
        states={state: states[state] for state in STATES},
        usd_per_proposal=round(spend / states.total(), 6) if states else None,
    )
