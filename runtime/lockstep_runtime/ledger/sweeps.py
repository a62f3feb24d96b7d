"""What the ledger keeps for `on.each`: each sweep's list of tickets, and each run's visit to a ticket."""

from collections import defaultdict

from lockstep_runtime.formats import VERSION, Frozen, decode, encode
from lockstep_runtime.ledger.store import Ledger, safe_name
from lockstep_runtime.record import Moment


class Sweep(Frozen, frozen=True, kw_only=True):
    """The tickets that a schedule or a writer's dispatch chose. It approves one run on each."""

    version: int = VERSION
    strategy: str
    run: str  # the workflow run that chose them
    started_by: str  # a login, or "schedule"
    at: Moment
    tickets: tuple[int, ...]  # in the order in which they are worked on

    def claim_key(self, ticket: int) -> str:
        """Return the ledger key that a run claims in order to use this sweep's approval for a ticket."""
        return f"sweep-{self.strategy}-{self.run}-{ticket}"


class Visit(Frozen, frozen=True, kw_only=True):
    """One run on one ticket, and the state in which the run found the ticket."""

    version: int = VERSION
    ticket: int
    mode: str  # what a shadow run has seen is still to be done by a live run
    state: str
    is_paid: bool  # otherwise the run broke off before the model answered
    outline: str | None = None  # the ticket's outline after the run, if its state was still the same


def _sweep_path(strategy: str, run: str) -> str:
    return f"sweeps/{safe_name(strategy)}/{safe_name(run)}.json"


def save(ledger: Ledger, sweep: Sweep) -> None:
    ledger.add({_sweep_path(sweep.strategy, sweep.run): encode(sweep)}, f"Begin the sweep {sweep.run}")


def load(ledger: Ledger, strategy: str, run: str) -> Sweep | None:
    path = _sweep_path(strategy, run)
    data = ledger.read(path)
    return None if data is None else decode(data, Sweep, path)


def visit_files(strategy: str, run: str, visit: Visit) -> dict[str, bytes]:
    """Return the ledger file, by path, that stores a run's visit."""
    return {f"visits/{safe_name(strategy)}/{visit.ticket}/{safe_name(run)}.json": encode(visit)}


def visits(ledgers: list[Ledger], strategy: str, mode: str) -> dict[int, list[Visit]]:
    """Return the visits of the strategy's runs in this mode, by ticket."""
    files: dict[str, bytes] = {}
    for ledger in ledgers:
        files |= ledger.under(f"visits/{safe_name(strategy)}/")
    by_ticket = defaultdict(list)
    for path, content in files.items():
        if (visit := decode(content, Visit, path)).mode == mode:
            by_ticket[visit.ticket].append(visit)
    return by_ticket
