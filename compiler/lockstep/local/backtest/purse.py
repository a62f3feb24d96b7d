"""What a live backtest may spend. It writes no ledger, so its day's spend is kept beside the repository."""

from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path

from lockstep_runtime.errors import BadInput
from lockstep_runtime.git import Git
from lockstep_runtime.handoff import HandOff
from lockstep_runtime.ledger import Ledger


@dataclass(frozen=True)
class Purse:
    total_usd: float
    folder: Path
    spent: dict[str, float] = field(default_factory=dict)  # by run

    @property
    def left_usd(self) -> float:
        return max(self.total_usd - sum(self.spent.values()), 0.0)

    def charge(self, handoff: HandOff) -> None:
        """Called before every model call too, so that even a backtest that is killed is counted."""
        self.spent[handoff.run] = handoff.cost_usd + handoff.unmeasured_usd
        self.folder.mkdir(parents=True, exist_ok=True)
        (fresh := self.folder / f"{handoff.run}.new").write_text(f"{self.spent[handoff.run]}\n")
        fresh.replace(self.folder / f"{handoff.run}.usd")


def open_purse(git: Git, asked_usd: float | None, daily_usd: float) -> Purse:
    """Never more than is left of `limits.daily-usd`, after this clone's runs and backtests of today."""
    today = datetime.now(UTC).date()
    folder = Path(git.text("rev-parse", "--path-format=absolute", "--git-common-dir"), "lockstep/backtests")
    folder /= str(today)
    spent = Ledger(git, None).spent_on(today) + sum(map(_amount, folder.glob("*.usd")))
    if spent >= daily_usd:
        raise BadInput(f"the daily budget of ${daily_usd:g} is used: ${spent:.2f} so far")
    return Purse(min(asked_usd or daily_usd, daily_usd - spent), folder)


def _amount(path: Path) -> float:
    try:
        return float(path.read_bytes())
    except ValueError as error:
        raise BadInput(f"{path} should hold what a backtest spent; correct it, or delete it") from error
