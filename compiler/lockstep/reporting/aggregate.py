"""Sums records into a report. It does no I/O, so it serves one repository and a whole organisation alike."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from datetime import date, datetime
from typing import Literal, NamedTuple, get_args

from lockstep.reporting.budgets import BudgetUse, in_reading_order
from lockstep_runtime.formats import Frozen
from lockstep_runtime.ledger.store import day_of
from lockstep_runtime.record import EXIT_ZERO, RAN_OUT, ProofLevel, Record, Status

State = Literal["merged", "open", "closed", "unknown"]
STATES: tuple[State, ...] = get_args(State)
STATUSES: tuple[Status, ...] = get_args(Status)

# Statuses are grouped, because there are too many for a chart or a table's columns.
KINDS: dict[str, tuple[Status, ...]] = {
    "succeeded": ("succeeded",),
    "concluded": ("concluded",),
    "failed": ("failed",),
    "ran out": RAN_OUT,
    "parked": ("parked",),
    "stopped": ("halted", "blocked"),
    "errored": ("errored",),
}
# Among the proof levels, the name for the runs that led to no proposal.
NO_PROPOSAL = "no proposal"
# Among the models, the name for the runs that made their change without one, as a clean backport does.
NO_MODEL = "no model"


class Run(Frozen, frozen=True):
    """A record, with the state of its proposal and the repository that it came from."""

    record: Record
    state: State = "unknown"  # what became of its proposal, if it made one
    repo: str | None = None
    team: str | None = None
    home: str | None = None  # the repository's page


class Proposal(Frozen, frozen=True):
    """A branch that a live run proposed, with its pull request if one was opened.

    Only the first run on a branch counts as a proposal. Later runs revise that proposal.
    """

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
    url: str | None = None


class Totals(Frozen, frozen=True):
    """The counts and spend of a group of runs."""

    runs: int
    endings: dict[Status, int]
    spend_usd: float
    unmeasured_usd: float
    proposals: int
    states: dict[State, int]
    # This includes the spend of runs that proposed nothing. It is None when there are no proposals.
    usd_per_proposal: float | None
    usd_per_merged: float | None = None
    # The share of the proposals that are known to be merged. It is None if the state of none is known.
    merge_rate: float | None = None

    @property
    def kinds(self) -> dict[str, int]:
        """The number of runs in each group of statuses."""
        return {kind: sum(self.endings[status] for status in statuses) for kind, statuses in KINDS.items()}


class Cause(Frozen, frozen=True):
    """The runs that were blocked, failed or stopped for one reason."""

    code: str | None  # None for a record from before error codes; those are grouped by their status
    runs: int
    endings: dict[Status, int]  # only the statuses that occurred
    spend_usd: float
    strategies: dict[str, int]  # the number of runs of each, the largest first
    latest_run: str
    latest_repo: str | None


class Section(Frozen, frozen=True):
    """The totals of the live runs or of the shadow runs, overall and by group."""

    total: Totals
    strategies: dict[str, Totals]
    weeks: dict[str, Totals]  # ISO weeks in UTC, such as 2026-W52, oldest first
    engines: dict[str, Totals]
    models: dict[str, Totals]
    teams: dict[str, Totals]  # this and `repositories` are for an organisation, most expensive first
    repositories: dict[str, Totals]
    # By the proof of the proposal that a run led to, the strongest first. Shadow runs propose nothing.
    proofs: dict[str, Totals]
    causes: list[Cause]  # the most frequent first

    @property
    def breakdowns(self) -> dict[str, dict[str, Totals]]:
        """The groupings worth showing. A single engine or model would only repeat the total."""
        always = {"team": self.teams, "repository": self.repositories, "strategy": self.strategies}
        several = {"engine": self.engines, "model": self.models}
        shown = {by: rows for by, rows in always.items() if rows}
        return shown | {by: rows for by, rows in several.items() if len(rows) > 1}

    @property
    def merge_breakdowns(self) -> dict[str, dict[str, Totals]]:
        """The groupings in which to compare merges. They name the model even if there is only one."""
        if not self.total.proposals:
            return self.breakdowns
        return self.breakdowns | {"model": self.models, "proof level": self.proofs}


class Report(Frozen, frozen=True):
    since: date | None
    live: Section
    shadow: Section
    proposals: list[Proposal]  # oldest first
    links: dict[str, str]  # each repository's page
    today: date | None = None  # the UTC day up to which `budgets` count
    budgets: tuple[BudgetUse, ...] = ()  # for the current month, whatever `since` is


def week_of(day: date) -> str:
    year, week, _ = day.isocalendar()
    return f"{year:04}-W{week:02}"


class _Row(NamedTuple):
    run: Run
    proposal: Proposal | None  # the proposal that this run opened
    proof: str  # the proof level of the proposal that it opened, revised or prepared


def summarise(
    runs: Iterable[Run],
    since: date | None = None,
    today: date | None = None,
    budgets: Iterable[BudgetUse] = (),
) -> Report:
    """Build a report from the runs that started on or after `since`."""
    ordered = sorted(runs, key=lambda run: (run.record.started, run.record.run, run.repo or ""))
    rows: dict[str, list[_Row]] = {"live": [], "shadow": []}
    for row in _rows(ordered):
        if since is None or day_of(row.run.record) >= since:
            rows[row.run.record.mode].append(row)
    proposals = [row.proposal for row in rows["live"] if row.proposal]
    links = {run.repo: run.home for run in ordered if run.repo and run.home}
    live, shadow = _section(rows["live"]), _section(rows["shadow"])
    return Report(since, live, shadow, proposals, links, today, tuple(in_reading_order(budgets)))


def _rows(ordered: Sequence[Run]) -> list[_Row]:
    """Pair each run with its proposal. `ordered` has the oldest run first."""
    # A revision adds a commit to an earlier run's branch, so only a branch's first run proposes.
    first_runs: dict[tuple[str | None, str], Run] = {}
    for run in ordered:
        if run.record.mode == "live" and run.record.branch:
            first_runs.setdefault((run.repo, run.record.branch), run)

    rows = []
    # A parked run belongs to the proposal of the run that resumed it, so the later run is read first.
    resumed_into: dict[tuple[str | None, str], str] = {}
    for run in reversed(ordered):
        record = run.record
        branch = record.branch if record.mode == "live" else None
        if branch:
            first = first_runs[run.repo, branch]
            row = _Row(run, _proposal(run, branch) if first is run else None, first.record.proof)
        else:
            row = _Row(run, None, resumed_into.get((run.repo, record.run), NO_PROPOSAL))
        if record.resumes:
            resumed_into.setdefault((run.repo, record.resumes), row.proof)
        rows.append(row)
    return rows[::-1]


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
        url=f"{run.home}/issues/{record.pull_request}" if run.home and record.pull_request else None,
    )


def _section(rows: Sequence[_Row]) -> Section:
    def totals_by(key: Callable[[Run], str | None]) -> dict[str, Totals]:
        groups = defaultdict(list)
        for row in rows:
            if (name := key(row.run)) is not None:
                groups[name].append(row)
        return {name: _totals(groups[name]) for name in sorted(groups)}

    def most_expensive_first(key: Callable[[Run], str | None]) -> dict[str, Totals]:
        return dict(sorted(totals_by(key).items(), key=lambda pair: -pair[1].spend_usd))

    levels = (*get_args(ProofLevel), NO_PROPOSAL)
    by_proof = {level: [row for row in rows if row.proof == level] for level in levels}
    return Section(
        _totals(rows),
        strategies=totals_by(lambda run: run.record.strategy),
        weeks=totals_by(lambda run: week_of(day_of(run.record))),
        engines=totals_by(lambda run: run.record.engine),
        models=totals_by(lambda run: _model_of(run.record)),
        teams=most_expensive_first(lambda run: run.team),
        repositories=most_expensive_first(lambda run: run.repo),
        proofs={level: _totals(found) for level, found in by_proof.items() if found},
        causes=_causes([row.run for row in rows if row.run.record.status not in EXIT_ZERO]),
    )


def _model_of(record: Record) -> str:
    """A record names its plan's model even if that was never called, and such a merge is not the model's."""
    is_without_model = record.commit and not record.turns and not record.most_usd
    return NO_MODEL if is_without_model else record.model


def _causes(runs: Sequence[Run]) -> list[Cause]:
    groups: dict[tuple[str, str], list[Run]] = defaultdict(list)
    for run in runs:
        code = run.record.code
        groups[code, "" if code else run.record.status].append(run)
    causes = [
        Cause(
            code=code or None,
            runs=len(group),
            endings=dict(Counter(run.record.status for run in group).most_common()),
            spend_usd=round(math.fsum(run.record.own_usd for run in group), 6),
            strategies=dict(Counter(run.record.strategy for run in group).most_common()),
            latest_run=group[-1].record.run,
            latest_repo=group[-1].repo,
        )
        for (code, _), group in sorted(groups.items())
    ]
    return sorted(causes, key=lambda cause: (-cause.runs, -cause.spend_usd))


def _totals(rows: Sequence[_Row]) -> Totals:
    records = [row.run.record for row in rows]
    endings = Counter(record.status for record in records)
    states = Counter(row.proposal.state for row in rows if row.proposal)
    spend = math.fsum(record.own_usd for record in records)
    is_any_known = states.total() > states["unknown"]
    return Totals(
        runs=len(rows),
        endings={status: endings[status] for status in STATUSES},
        spend_usd=round(spend, 6),
        unmeasured_usd=round(math.fsum(record.unmeasured_usd for record in records), 6),
        proposals=states.total(),
        states={state: states[state] for state in STATES},
        usd_per_proposal=round(spend / states.total(), 6) if states else None,
        usd_per_merged=round(spend / states["merged"], 6) if states["merged"] else None,
        merge_rate=round(states["merged"] / states.total(), 6) if is_any_known else None,
    )
