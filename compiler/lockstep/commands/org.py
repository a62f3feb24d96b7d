"""`lockstep org`: many repositories at once."""

import contextlib
import functools
import os
import sys
import tempfile
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import dataclass
from datetime import date
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

import click

from lockstep.changes.text import as_text as changes_as_text
from lockstep.changes.text import tally as changes_tally
from lockstep.org import members
from lockstep.org.audit import reason
from lockstep.org.clone import Empty
from lockstep.org.members import Hosted, Member, Row
from lockstep.org.proposal import Allowance
from lockstep.org.site import SharedApi, Site
from lockstep.org.standard import Renewal, read_standard
from lockstep.output import json_option, say, say_json
from lockstep.reporting.options import since_option, warn
from lockstep.reporting.page import as_html
from lockstep.reporting.sums import Run, summarise
from lockstep.reporting.text import as_text
from lockstep.reporting.words import table, tally
from lockstep_runtime.errors import BadInput, LockstepError
from lockstep_runtime.forge.connect import api_url_for, token_from
from lockstep_runtime.log import inert_line
from lockstep_runtime.plan import ForgeKind

WORKERS = 8
_FINE = ("current", "exempt", "skipped", "unchanged")
_POLICY_HELP = "The organisation's own copy of its policy: a file, or URL//path@ref."


@dataclass(frozen=True)
class Scope:
    name: str
    site: Site | None
    members: Sequence[Member]
    set_aside: Sequence[Row]

    def each(
        self, act: Callable[[Member], Row], failure: str = "failed", *, compiles: bool = False
    ) -> list[Row]:
        """A row for every repository, whatever goes wrong in one."""

        def guarded(member: Member) -> Row:
            try:
                return act(member)
            except Empty:
                return Row(member.name, "skipped", "empty")
            except (LockstepError, OSError) as error:
                return Row(member.name, failure, reason(error))
            except Exception as error:  # what one stranger's files provoke must not end the audit of the rest
                return Row(member.name, failure, f"lockstep itself failed: {error!r}")

        # Compiling checkouts waits for nothing, so more threads would only fight over the interpreter.
        pool = ThreadPoolExecutor(1 if compiles and not self.site else WORKERS)
        try:
            jobs = [pool.submit(guarded, member) for member in self.members]
            hidden = not sys.stderr.isatty()
            with click.progressbar(
                as_completed(jobs), len(jobs), show_pos=True, file=sys.stderr, hidden=hidden
            ) as bar:
                rows = [job.result() for job in bar]
        finally:
            if self.site:
                self.site.api.stopped.set()
            pool.shutdown(cancel_futures=True)
        return sorted([*rows, *self.set_aside], key=lambda row: row.name)


def _scoped(act: Callable[..., None]) -> Callable[..., None]:
    @click.option("--org", metavar="NAME", help="An organisation on a forge.")
    @click.option(
        "--forge",
        type=click.Choice(["github", "forgejo", "gitea"], case_sensitive=False),
        help="Which kind it is. Without --url, github.",
    )
    @click.option("--url", metavar="URL", help="The forge's front page, if not https://github.com.")
    @click.option(
        "--dirs", type=click.Path(exists=True, file_okay=False, path_type=Path), help="A folder of checkouts."
    )
    @click.option("--only", multiple=True, metavar="GLOB", help="Only repositories with such a name.")
    @click.option("--exempt", multiple=True, metavar="GLOB", help="Leave these out, and list them as exempt.")
    @json_option
    @functools.wraps(act)
    def scoped(
        org: str | None,
        forge: str | None,
        url: str | None,
        dirs: Path | None,
        only: tuple[str, ...],
        exempt: tuple[str, ...],
        **options: Any,
    ) -> None:
        if bool(org) == bool(dirs) or (dirs and (forge or url)):
            raise click.UsageError("give either --org NAME, with --forge and --url if need be, or --dirs DIR")
        with contextlib.ExitStack() as stack:
            site, found = None, list[Member](members.checkouts_in(dirs) if dirs else ())
            if org:
                site = _site(forge, url, Path(stack.enter_context(tempfile.TemporaryDirectory("-lockstep"))))
                found += [Hosted(site, listed) for listed in site.repositories(org)]
            name = org or Path(dirs or "").resolve().name
            # With nothing to judge, a check would pass.
            if not (found := [member for member in found if not only or _matches(member, only)]):
                raise BadInput(f"found no repository in {name}" + (" that --only matches" if only else ""))
            aside = {member.name: row for member in found if (row := _set_aside(member, exempt))}
            chosen = [member for member in found if member.name not in aside]
            act(Scope(name, site, chosen, list(aside.values())), **options)

    return scoped


def _site(forge: str | None, url: str | None, scratch: Path) -> Site:
    if bool(url) != bool(forge) and forge != "github":
        raise click.UsageError(
            "give --forge and --url together, as in --forge forgejo --url https://codeberg.org"
        )
    kind: ForgeKind = "github" if forge in (None, "github") else "forgejo"
    web_url = (url or "https://github.com").rstrip("/").removesuffix("/api/v1").removesuffix("/api/v3")
    token = token_from(kind, os.environ)

    def on_wait(seconds: float) -> None:
        say(f"Waiting {seconds:.0f} s for the forge's rate limit.", err=True)

    api = SharedApi(kind, api_url_for(kind, web_url, os.environ), token, on_wait)
    return Site(forge or kind, web_url, api, token, scratch)


def _matches(member: Member, globs: Iterable[str]) -> bool:
    names = {member.name.lower(), member.name.lower().rpartition("/")[2]}
    return any(fnmatchcase(name, glob.lower()) for name in names for glob in globs)


def _set_aside(member: Member, exempt: Iterable[str]) -> Row | None:
    if isinstance(member, Hosted) and (why := member.listed.unusable):
        return Row(member.name, "skipped", why)
    return Row(member.name, "exempt") if _matches(member, exempt) else None


def _finish(rows: Sequence[Row], as_json: bool, ok: bool, **facts: object) -> None:
    counts = dict(Counter(row.state for row in rows).most_common())
    if as_json:
        say_json({"ok": ok, **facts, "counts": counts, "repositories": rows})
        return
    cells = [
        (
            inert_line(row.name),
            click.style(row.state, fg="green" if row.state in _FINE else "yellow"),
            inert_line(" ".join((row.detail or changes_tally(row.changes), row.pull_request or ""))),
        )
        for row in rows
    ]
    say("\n".join([*table(("repository", "state", ""), cells), "", f"{tally(counts)}."]))


def _failed(rows: Sequence[Row]) -> bool:
    return any(row.state == "failed" for row in rows)


@click.group("org")
def command() -> None:
    """Audit and regenerate many repositories."""


@command.command()
@click.option("--policy", required=True, metavar="SOURCE", help=_POLICY_HELP)
@click.option("--check", is_flag=True, help="Exit 1 unless every repository is current or exempt.")
@_scoped
def status(scope: Scope, policy: str, check: bool, as_json: bool) -> None:
    """Judge each repository against the policy. Runs none of its code."""
    standard = read_standard(policy, scope.site)
    renewal = Renewal(standard, scope.site, others=False)
    rows = scope.each(lambda member: members.status(member, standard, renewal), "unreadable", compiles=True)
    ok = all(row.state in _FINE for row in rows)
    _finish(rows, as_json, ok, policy=standard.name)
    sys.exit(int(check and not ok))


@command.command()
@click.option("--policy", metavar="SOURCE", help=_POLICY_HELP)
@click.option("--dry-run", is_flag=True, help="Say what would be done, and write nothing.")
@click.option("--max-prs", type=click.IntRange(0), metavar="N", help="Open at most this many pull requests.")
@click.option("--init", is_flag=True, help="Start a spec, and name the policy, where either is missing.")
@_scoped
def sync(
    scope: Scope, policy: str | None, dry_run: bool, max_prs: int | None, init: bool, as_json: bool
) -> None:
    """Regenerate each repository: in one pull request, or with --dirs in place."""
    if max_prs is not None and not scope.site:
        raise click.UsageError("--dirs opens no pull requests, so --max-prs does not apply; try --only")
    standard = read_standard(policy, scope.site) if policy else None
    if init and scope.site and standard and not standard.address.url:
        raise click.UsageError("--init names the policy in each spec, so give --policy as URL//path@ref")
    renewal, allowance = Renewal(standard, scope.site, others=True), Allowance(max_prs)
    rows = scope.each(
        lambda member: members.sync(member, renewal, allowance, init=init, dry_run=dry_run), compiles=True
    )
    if dry_run and not as_json:
        for row in (row for row in rows if row.changes):
            say(f"{click.style(inert_line(row.name), bold=True)}\n{changes_as_text(row.changes)}\n")
    _finish(rows, as_json, not _failed(rows), dry_run=dry_run)
    if dry_run and not as_json:
        say("This was a dry run: nothing was written.")
    sys.exit(int(_failed(rows)))


@command.command()
@click.option("--clear", is_flag=True, help="Let runs start again.")
@click.option("--reason", "why", default="", metavar="TEXT", help="Why. It may be public.")
@_scoped
def halt(scope: Scope, clear: bool, why: str, as_json: bool) -> None:
    """Stop every run in every repository, or let them start again."""
    if clear and why:
        raise click.UsageError("give only one of --clear and --reason")
    rows = scope.each(lambda member: members.halt(member, why, clear=clear))
    _finish(rows, as_json, not _failed(rows))
    sys.exit(int(_failed(rows)))


@command.command()
@click.option(
    "--html", "page", type=click.Path(dir_okay=False, path_type=Path), help="Write one page with charts."
)
@since_option
@_scoped
def report(scope: Scope, page: Path | None, since: date | None, as_json: bool) -> None:
    """Sum up the ledgers of all repositories."""
    runs: dict[str, list[Run]] = {}

    def read(member: Member) -> Row:
        found, warnings = member.runs(since)
        runs[member.name] = [Run(run.record, run.state, member.name) for run in found]
        return Row(member.name, "read", "; ".join(warnings))

    rows = scope.each(read)
    warnings = [
        inert_line(f"{row.name}: {row.detail}") for row in rows if row.detail and row.state not in _FINE
    ]
    warn(warnings)
    summed = summarise([run for name in sorted(runs) for run in runs[name]], since)
    if page:
        page.write_bytes(as_html(summed, scope.name, warnings).encode())
        say(f"Wrote {page}", err=as_json)
    if as_json:
        say_json(summed)
    elif page is None:
        say(as_text(summed))
    sys.exit(int(_failed(rows)))
