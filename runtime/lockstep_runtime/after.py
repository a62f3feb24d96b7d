"""Decides which of a team's own `after` jobs a run starts, and builds the file that they read."""

from lockstep_runtime import answers
from lockstep_runtime.forge.interface import Forge, Ticket
from lockstep_runtime.forge.rest import RestForge
from lockstep_runtime.formats import VERSION, Frozen
from lockstep_runtime.plan import AfterJob, Plan
from lockstep_runtime.record import Record
from lockstep_runtime.rules.secrets import Secrets
from lockstep_runtime.text.limits import NAME
from lockstep_runtime.write.bounds import bounded_text

FILE_NAME = "result.json"


class Addresses(Frozen, frozen=True):
    """The web pages of a run and of what it published. Comments, labels and reviews are on `ticket`."""

    repository: str | None = None
    run: str | None = None
    ticket: str | None = None
    pull_request: str | None = None
    branch: str | None = None
    commit: str | None = None
    filed: tuple[str, ...] = ()


class Result(Frozen, frozen=True, kw_only=True):
    """The content of the file that LOCKSTEP_RESULT names."""

    version: int = VERSION
    record: Record
    ticket_title: str = ""
    urls: Addresses = Addresses()


def why_none_runs(plan: Plan, record: Record) -> str | None:
    """Return the reason why this run may start no `after` job at all, or None."""
    if "shadow" in (plan.mode, record.mode):
        return "a shadow run writes nothing but the ledger"
    if record.status == "halted":
        return "the run was halted"
    # Anyone can cause a refused run, so it must not reach a job that holds secrets.
    if not record.approved:
        return "nobody approved the run"
    return None


def why_skipped(plan: Plan, job: AfterJob, record: Record) -> str | None:
    """Return the reason why `job` does not follow this run, or None if it does."""
    if reason := why_none_runs(plan, record):
        return reason
    if record.status not in job.when:
        return f"the run's status is {record.status}, and `when` lists {', '.join(job.when)}"
    if job.proof and record.proof not in job.proof:
        return f"the run's proof is {record.proof}, and `proof` lists {', '.join(job.proof)}"
    if unmet := answers.unmet(job.if_answer, record.answer):
        return f"`if-answer` starts it only if {answers.condition_in_words(unmet)}"
    return None


def result_of(record: Record, forge: Forge | None, ticket: Ticket | None, secrets: Secrets) -> Result:
    """Return what an `after` job is told. `forge` is where the run published, if it did."""
    title = bounded_text(ticket.title, NAME, secrets) if ticket else ""
    urls = _addresses(record, forge) if isinstance(forge, RestForge) else Addresses()
    return Result(record=record, ticket_title=title, urls=urls)


def _addresses(record: Record, forge: RestForge) -> Addresses:
    home = forge.home
    pulls = f"{home}/{forge.profile.pull_page}"
    return Addresses(
        repository=home,
        run=record.url,
        # Every forge redirects this address if the ticket is a pull request.
        ticket=f"{home}/issues/{record.ticket}" if record.ticket else None,
        pull_request=f"{pulls}/{record.pull_request}" if record.pull_request else None,
        branch=forge.branch_url(record.branch) if record.branch else None,
        commit=f"{home}/commit/{record.commit}" if record.commit else None,
        filed=tuple(f"{home}/issues/{number}" for number in record.filed),
    )
