"""The options that select repositories for an `org` command, and running an action on each repository."""

import contextlib
import functools
import os
import sys
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

import click

from lockstep.commands.common.output import json_option, say
from lockstep.org import members
from lockstep.org.audit import reason
from lockstep.org.clone import EmptyRepository
from lockstep.org.members import HostedRepository, Member, Row
from lockstep.org.site import SharedApi, Site
from lockstep_runtime.errors import BadInput, LockstepError, code_of
from lockstep_runtime.forge.connect import api_url_for, token_from
from lockstep_runtime.forge.registry import DEFAULT_FORGE, FORGES
from lockstep_runtime.temporary import temporary_folder

WORKERS = 8


@dataclass(frozen=True)
class Scope:
    """The repositories that an `org` command works on, and rows for those that are skipped or exempt."""

    name: str
    site: Site | None
    members: Sequence[Member]
    set_aside: Sequence[Row]
    spenders: Sequence[Member] = ()  # all whose spend counts: also archived ones, and whatever `--only` says

    def each(
        self,
        act: Callable[[Member], Row],
        failure: str = "failed",
        *,
        compiles: bool = False,
        only: Sequence[str] | None = None,
    ) -> list[Row]:
        """Call `act` on each repository in a thread pool, and return a row for each, even if it fails."""

        def guarded(member: Member) -> Row:
            try:
                return act(member)
            except EmptyRepository:
                return Row(member.name, "skipped", "empty")
            except (LockstepError, OSError) as error:
                return Row(member.name, failure, reason(error), code=code_of(error))
            except Exception as error:  # one repository's files must not stop the audit of the others
                return Row(member.name, failure, f"lockstep itself failed: {error!r}", code=code_of(error))

        # Compiling local checkouts is CPU-bound, so more threads would only contend for the GIL.
        pool = ThreadPoolExecutor(1 if compiles and not self.site else WORKERS)
        try:
            jobs = [
                pool.submit(guarded, member) for member in self.members if only is None or member.name in only
            ]
            hidden = not sys.stderr.isatty()
            with click.progressbar(
                as_completed(jobs), len(jobs), show_pos=True, file=sys.stderr, hidden=hidden
            ) as bar:
                rows = [job.result() for job in bar]
        except BaseException:
            if self.site:
                self.site.api.stopped.set()
            raise
        finally:
            pool.shutdown(cancel_futures=True)
        return sorted([*rows, *(self.set_aside if only is None else ())], key=lambda row: row.name)


def with_scope(act: Callable[..., None]) -> Callable[..., None]:
    """Add the repository selection options to a command, and pass it the selection as its first argument."""

    @click.option("--org", metavar="NAME", help="Work on the repositories of this organisation on a forge.")
    @click.option(
        "--forge",
        type=click.Choice(list(FORGES), case_sensitive=False),
        help="The kind of forge. Without --url, the default is github.",
    )
    @click.option(
        "--url",
        metavar="URL",
        help="The address of the forge's front page. The default is https://github.com.",
    )
    @click.option(
        "--dirs",
        type=click.Path(exists=True, file_okay=False, path_type=Path),
        help="Work on the checkouts in this folder, instead of on a forge.",
    )
    @click.option(
        "--only",
        multiple=True,
        metavar="GLOB",
        help="Include only the repositories whose names match. May be repeated.",
    )
    @click.option(
        "--exempt",
        multiple=True,
        metavar="GLOB",
        help="Leave out the repositories whose names match, and list them as exempt.",
    )
    @json_option
    @functools.wraps(act)
    def command(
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
            site = None
            found = list[Member](members.checkouts_in(dirs) if dirs else ())
            if org:
                site = _site(forge, url, stack.enter_context(temporary_folder("org")))
                found += [HostedRepository(site, listed) for listed in site.repositories(org)]
            name = org or Path(dirs or "").resolve().name
            spenders = [member for member in found if _has_spend(member) and not _matches(member, exempt)]
            found = [member for member in found if not only or _matches(member, only)]
            # An empty selection is an error, because a check would otherwise pass.
            if not found:
                raise BadInput(
                    f"found no repository in {name}" + (" that --only matches" if only else ""),
                    code="no-repositories",
                )
            aside = {member.name: row for member in found if (row := _set_aside(member, exempt))}
            chosen = [member for member in found if member.name not in aside]
            act(Scope(name, site, chosen, list(aside.values()), spenders), **options)

    return command


def _site(forge: str | None, url: str | None, scratch: Path) -> Site:
    profile = FORGES[forge] if forge else DEFAULT_FORGE
    address = url or profile.public_url
    if address is None or (url and not forge):
        raise click.UsageError(
            "give --forge and --url together, as in --forge forgejo --url https://codeberg.org"
        )
    kind = profile.kind
    web_url = address.rstrip("/").removesuffix("/api/v1").removesuffix("/api/v3")
    token = token_from(kind, os.environ)

    def on_wait(seconds: float) -> None:
        say(f"Waiting {seconds:.0f} s for the forge's rate limit.", err=True)

    api = SharedApi(kind, api_url_for(kind, web_url, os.environ), token, on_wait)
    return Site(profile.name, web_url, api, token, scratch)


def _matches(member: Member, globs: Iterable[str]) -> bool:
    names = {member.name.lower(), member.name.lower().rpartition("/")[2]}
    return any(fnmatchcase(name, glob.lower()) for name in names for glob in globs)


def _has_spend(member: Member) -> bool:
    return not isinstance(member, HostedRepository) or not member.listed.unusable or member.listed.archived


def _set_aside(member: Member, exempt: Iterable[str]) -> Row | None:
    """Return the row for a repository that is skipped or exempt, or None if the command should process it."""
    if isinstance(member, HostedRepository) and (why := member.listed.unusable):
        return Row(member.name, "skipped", why)
    return Row(member.name, "exempt") if _matches(member, exempt) else None
