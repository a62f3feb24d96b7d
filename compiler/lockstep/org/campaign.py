"""Run one strategy in many repositories, for `org run`.

The state of a campaign is kept in the repositories' ledgers, so the command can be run again to resume it.
"""

import itertools
from dataclasses import dataclass
from datetime import UTC, datetime

from lockstep.changes import snapshots
from lockstep.org.members import HostedRepository, Row
from lockstep.versions import refuse_downgrade
from lockstep_runtime.errors import LockstepError
from lockstep_runtime.forge.connect import connect_with_api
from lockstep_runtime.forge.registry import FORGES
from lockstep_runtime.formats import digest, encode
from lockstep_runtime.ledger.store import Ledger
from lockstep_runtime.plan import Plan
from lockstep_runtime.record import EXIT_ZERO, Record
from lockstep_runtime.triggers.manual import campaign_key, input_problems


@dataclass(frozen=True)
class CampaignProgress:
    """The progress of a campaign in one repository."""

    member: HostedRepository
    plan: Plan
    tries: int  # The number of tries that were dispatched.
    record: Record | None  # The record of the last try, once it has ended.
    spent_usd: float
    resent: int = 0  # How often a try with no record was dispatched again. Each may have cost money.
    is_reserved: bool = False  # The last try holds a reservation, so it has begun and may still be running.

    @property
    def is_running(self) -> bool:
        return self.tries > 0 and self.record is None

    @property
    def is_due(self) -> bool:
        """Whether a run still has to be started. A run in shadow mode does not count as a live run."""
        return not self.tries or (
            self.record is not None and _is_shadow_run_of_live_plan(self.record, self.plan)
        )

    @property
    def fell_short(self) -> bool:
        """Whether the last try ended unsuccessfully."""
        return self.record is not None and self.record.status not in EXIT_ZERO

    @property
    def most_usd(self) -> float:
        """The most that may have been spent, counting each run that has no record at its full budget."""
        unrecorded_runs = self.resent + (1 if self.is_running else 0)
        return self.spent_usd + self.plan.limits.budget_usd * unrecorded_runs

    def row(self, why_not: str) -> Row:
        """Return this repository's row in the report. `why_not` explains a run that has not been started."""
        name = self.member.name
        record = self.record
        if self.is_due:
            return Row(name, "deferred", why_not)
        if record is None:
            return Row(name, "running", "it has left no record yet")
        page = FORGES[self.plan.forge].pull_page
        link = f"{self.member.home}/{page}/{record.pull_request}" if record.pull_request else None
        detail = record.reason or record.summary.partition("\n")[0]
        if record.mode == "shadow":
            detail = f"in shadow mode, so nothing was written: {detail}"
        return Row(name, record.status, detail, link, code=record.code)


def _is_shadow_run_of_live_plan(record: Record, plan: Plan) -> bool:
    return record.mode == "shadow" and plan.mode == "live"


@dataclass(frozen=True)
class Campaign:
    """A strategy and its inputs, to be run once in each repository."""

    strategy: str
    inputs: dict[str, str]
    name: str = ""

    @property
    def id(self) -> str:
        return self.name or digest(encode(sorted(self.inputs.items())))[:12]

    def plan_in(self, member: HostedRepository) -> Plan | Row:
        """Return the repository's committed plan, or a row that says why the repository cannot take part."""
        with member.opened() as (files, _):
            side = snapshots.committed(files)
            if self.strategy in side.unreadable:
                refuse_downgrade(files)
                return Row(
                    member.name, "failed", f"its plan for {self.strategy} cannot be read; sync it first"
                )
        if (plan := side.plans.get(self.strategy)) is None:
            return Row(member.name, "absent", f"it has no strategy {self.strategy}")
        problems = input_problems(plan, self.inputs)
        if not plan.on.manual:
            problems.append(f"{self.strategy} has no `manual` trigger")
        elif plan.on.each:
            problems.append(f"{self.strategy} has `each`, and a campaign follows one run in each repository")
        elif not any(
            b" campaign: " in text for path, text in side.workflows.items() if path.endswith(plan.workflow)
        ):
            problems.append("an earlier lockstep compiled it; sync it first")
        return (
            Row(member.name, "failed", "; ".join(problems))
            if problems
            else plan.on_day(datetime.now(UTC).date())
        )

    def standing(self, member: HostedRepository, plan: Plan) -> CampaignProgress:
        """Read the campaign's progress from the repository's ledger."""
        with member.switches() as (git, (remote,)):
            ledger = Ledger(git, remote)
            tries = 0
            records = [r for r in ledger.survey()[0] if r.strategy == self.strategy and r.campaign]
            records = [r for r in records if str(r.campaign).rpartition(".")[0] == self.id]
            while self._was_sent(tries + 1, ledger, records):
                tries += 1
            resent = next(
                count for count in itertools.count() if not ledger.holder(self._resent_key(count + 1))
            )
            key = campaign_key(self.strategy, self._try_id(tries))
            working = next((each.record.run for each in ledger.in_flight() if each.approval == key), None)
            holder = ledger.holder(key) or working
            last = (r for r in records if r.campaign == self._try_id(tries) and holder in (None, r.run))
            record = next((r for r in last if not ledger.is_being_written(r)), None)
        spent_usd = sum(r.most_usd for r in records if not _is_shadow_run_of_live_plan(r, plan))
        return CampaignProgress(
            member, plan, tries, record, spent_usd, resent, is_reserved=working is not None
        )

    def _was_sent(self, number: int, ledger: Ledger, records: list[Record]) -> bool:
        """Return whether the try with this number was dispatched.

        The ledger's note of the dispatch can be missing, so the run's own claim or record counts too.
        """
        mark = self._try_id(number)
        keys = (self._sent_key(number), campaign_key(self.strategy, mark))
        return any(map(ledger.holder, keys)) or any(record.campaign == mark for record in records)

    def send(self, standing: CampaignProgress) -> None:
        """Start the next try, or the last one again if it left no record."""
        member = standing.member
        number = standing.tries if standing.is_running else standing.tries + 1
        forge = connect_with_api(member.site.api, member.name)
        inputs = self.inputs | {"campaign": self._try_id(number)}
        forge.dispatch(standing.plan.workflow, member.listed.default_branch or "HEAD", inputs)

    def note_sent(self, standing: CampaignProgress) -> None:
        """Record in the ledger that `send` dispatched a try.

        It is safe to do this after the dispatch, because a try that is dispatched twice runs only once.
        """
        key = (
            self._resent_key(standing.resent + 1)
            if standing.is_running
            else self._sent_key(standing.tries + 1)
        )

        def claim() -> None:
            with standing.member.switches() as (git, (remote,)):
                Ledger(git, remote).claim(key, "org-run")

        try:
            claim()
        except LockstepError:
            claim()  # Try again, because Ctrl-C in a terminal also kills the running git process.

    def _try_id(self, number: int) -> str:
        return f"{self.id}.{number}"

    def _sent_key(self, number: int) -> str:
        return f"sent-{campaign_key(self.strategy, self._try_id(number))}"

    def _resent_key(self, count: int) -> str:
        return f"re{self._sent_key(count)}"
