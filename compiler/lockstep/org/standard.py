"""Load the organisation's authoritative policy, and decide which sources are fetched for a repository."""

import functools
import os
import posixpath
import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec.structs import replace

from lockstep import build
from lockstep.diagnostics import Fault, Log
from lockstep.files import Files, Folder, is_outside, within
from lockstep.spec import strategy
from lockstep.spec.policy import Layer, covers, load_layers, rules_of
from lockstep.spec.remote import Fetch, GitFetcher, Snapshot
from lockstep.spec.resolve import requests_of
from lockstep.spec.skills import skills_of
from lockstep.spec.sources import ANY_REPOSITORY, SourceAddress, Sources, locate
from lockstep.spec.standalone import COMMAND_LINE, floor_only
from lockstep.spec.yaml_reader import Node
from lockstep_runtime.errors import BadInput
from lockstep_runtime.forge.connect import address_of

if TYPE_CHECKING:
    from lockstep.org.site import Site

_DISK = Folder(Path(os.devnull))  # This has no real root, so only absolute paths can be read.


@functools.cache
def _canonical_url(url: str) -> str:
    """Return a canonical form of a git URL, so that different URLs of one repository compare equal."""
    address = address_of(url)
    return f"{address.web_url}/{address.repo}".lower() if address else url.rstrip("/").removesuffix(".git")


def required_uses(layers: Sequence[Layer]) -> dict[str, str]:
    """Map each strategy that the layers require to the `use` value for it, where that is unambiguous."""
    refs = {_canonical_url(layer.address.url): layer.address.ref for layer in layers}
    uses = {}
    for source in sorted(rule.value) if (rule := rules_of(layers).get("require")) else ():
        if not strategy.lacks_ref(source):
            if "//" in source or source.startswith("../") or source in strategy.built_ins():
                uses[source] = source
        elif ref := refs.get(_canonical_url(source.rpartition("//")[0])):
            uses[source] = f"{source}@{ref}"
    return uses


@dataclass(frozen=True)
class OrgPolicy:
    """The organisation's authoritative policy, against which repositories are audited."""

    layers: Sequence[Layer]  # The policies that it extends, and then the policy itself.
    snapshots: Mapping[tuple[str, str], Snapshot]  # The fetched repositories, by URL and ref.
    beside: Mapping[str, bytes]  # The files stored with the policy, by their path from its folder.
    with_teams: Callable[[str], Sequence[Layer]]  # Returns `layers` plus a repository's team layers.
    every_layer: Sequence[Layer]
    named_files: frozenset[tuple[str, str]]  # The repository and path of each file that the policy names.

    @property
    def name(self) -> str:
        return self.layers[-1].name

    @property
    def address(self) -> SourceAddress:
        return self.layers[-1].address

    def may_be_private(self, address: SourceAddress) -> bool:
        """Whether the file is in one of the policy's repositories, and the policy does not name it."""
        repository = _canonical_url(address.url)
        is_ours = any(repository == fetched for fetched, _ in self.snapshots)
        return is_ours and (repository, address.path) not in self.named_files

    def is_at(self, address: SourceAddress) -> bool:
        """Return whether `address` appears to refer to this policy.

        Use this only to decide what to refresh, and never to decide that a copy is current.
        """
        ours = self.address
        if address.url:
            return (_canonical_url(address.url), address.path) == (_canonical_url(ours.url), ours.path)
        tail = "/".join(part for part in address.path.split("/") if part not in ("", ".."))
        whole = f"{_canonical_url(ours.url)}/{ours.path}"
        return is_outside(address.path) and "/" in tail and whole.endswith(f"/{tail}")

    def claims(self, layers: Sequence[Layer]) -> list[SourceAddress]:
        """Return the addresses of the layers that appear to be this policy, by location or else by name."""
        placed = [layer.address for layer in layers[1:-1] if self.is_at(layer.address)]
        return placed or [layer.address for layer in layers[1:-1] if layer.name == self.name][:1]

    def is_obeyed_by(self, layers: Sequence[Layer], name: str) -> bool:
        """Return whether `layers` has the exact text of every layer that applies to the repository `name`."""
        texts = {layer.node.place.text for layer in layers[1:-1]}
        return all(layer.node.place.text in texts for layer in self.with_teams(name))

    @functools.cached_property
    def teams(self) -> list[tuple[str, Node]]:
        """Every team with its name. An unnamed team takes its policy's name, or else its repository globs."""
        names = {layer.address: layer.name for layer in self.every_layer}
        teams = []
        for layer in self.every_layer:
            for team in layer.node.each("teams"):
                name = team.of("name")
                if not name:
                    policy_address = locate(team.of("policy", "."), layer.address)
                    name = names.get(policy_address, " ".join(team.of("repositories")))
                teams.append((name, team))
        return teams

    def teams_of(self, repository: str) -> list[str]:
        """Return the names of the teams that `repository` belongs to."""
        return list(dict.fromkeys(name for name, team in self.teams if covers(team, repository)))

    def supplied_to(self, files: Files, claims: Sequence[SourceAddress]) -> Files:
        """Return `files` with this policy's content at each path in `claims` outside the repository."""
        supplied: dict[str, bytes] = {}
        for claim in (claim for claim in claims if not claim.url and is_outside(claim.path)):
            supplied |= {claim.child(f"../{name}").path: content for name, content in self.beside.items()}
            supplied[claim.path] = self.beside[posixpath.basename(self.address.path)]
        return Overlay(files, supplied)


@dataclass(frozen=True)
class Overlay:
    """A view of `files` in which `contents` replaces or adds some paths."""

    files: Files
    contents: Mapping[str, bytes | None]

    @property
    def root(self) -> Path | None:
        return self.files.root

    def read(self, path: str) -> bytes | None:
        return self.contents[path] if path in self.contents else self.files.read(path)

    def under(self, folder: str) -> list[str]:
        return sorted({*self.files.under(folder), *within(self.contents, folder)})


def read_org_policy(source: str, site: "Site | None") -> OrgPolicy:
    """Load the organisation's policy from `source`.

    The user named `source`, so only it and the files that it names are fetched with the token.
    """
    snapshots: dict[tuple[str, str], Snapshot] = {}
    elsewhere = GitFetcher()

    def fetch(url: str, ref: str) -> Snapshot:
        if (key := (_canonical_url(url), ref)) not in snapshots:
            repo = site and site.repo_at(url)
            snapshots[key] = (
                site.snapshot(repo, ref, signed_in=True) if site and repo else elsewhere(url, ref)
            )
        return snapshots[key]

    if (named := locate(source)).url.startswith("."):
        source = str(replace(named, url=f"file://{Path(named.url).resolve()}"))
    elif not named.url:
        if not (file := Path(source).expanduser()).is_file():
            raise BadInput(
                f"there is no policy at {source}; give a file, or URL//path@ref", code="source-not-found"
            )
        source = file.resolve().as_posix()

    def load(name: str) -> tuple[list[Layer], Sources]:
        sources = Sources(_DISK, fetch, Log(), lambda pin: True, name)
        return load_layers([(locate(source), COMMAND_LINE)], sources), sources

    layers = build.read_policy(source, _DISK, fetch=fetch)
    every_layer, sources = load(ANY_REPOSITORY)
    for request in requests_of([*every_layer, floor_only(sources)[-1]], sources):
        skills_of(request, sources)
    sources.log.raise_errors()
    top = layers[-1].address
    home = fetch(top.url, top.ref) if top.url else _DISK
    beside = {
        posixpath.relpath(f"/{path}", f"/{posixpath.dirname(top.path)}"): home.read(path) or b""
        for path in (each.path for each in sources.read_so_far if each.pin == top.pin and not each.built_in)
    }
    has_teams = any(layer.node.get("teams") for layer in layers)
    named_files = frozenset((_canonical_url(each.url), each.path) for each in sources.read_so_far)
    return OrgPolicy(
        layers,
        snapshots,
        beside,
        lambda name: load(name)[0] if has_teams else layers,
        every_layer,
        named_files,
    )


class PinUpdater:
    """Decides which pins to update, and fetches their new content once for all repositories.

    The pins of the organisation's policy are always updated. Other pins are updated only if `others` is set,
    as it is for `sync`. In a checkout that means every pin, as with `lockstep update`. On a forge it means
    only the sources on that forge that can be read without a login.
    """

    def __init__(self, standard: OrgPolicy | None, site: "Site | None", *, others: bool) -> None:
        self.standard = standard
        self._site = site
        self._others = others
        self._known: dict[tuple[str, str], Snapshot | Fault] = dict(standard.snapshots if standard else {})
        self._anywhere: Fetch = GitFetcher()
        self._lock = threading.Lock()

    def moves(self, claims: Sequence[SourceAddress], pin: str) -> bool:
        """Return whether to update `pin`. `claims` are the addresses that appear to be the policy."""
        splits = [(pin[:at], pin[at + 1 :]) for at, character in enumerate(pin) if character == "@"]
        if self.standard and any(
            (_canonical_url(url), ref) in self.standard.snapshots for url, ref in splits
        ):
            return True
        if self._site is None or not self._others:
            return self._others
        # When a policy is given, the repository's other sources are left as they are.
        if self.standard and (self.standard.address.url or all(claim.pin != pin for claim in claims)):
            return False
        return any(self._site.repo_at(url) for url, _ in splits)

    def fetch(self, url: str, ref: str) -> Snapshot:
        with self._lock:
            if (key := (_canonical_url(url), ref)) not in self._known:
                try:
                    self._known[key] = self._other(url, ref)
                except Fault as fault:
                    self._known[key] = fault
        if isinstance(found := self._known[key], Fault):
            raise Fault(found.cause, found.fix, code=found.code)
        return found

    def _other(self, url: str, ref: str) -> Snapshot:
        if self._others and self._site is None:
            return self._anywhere(url, ref)
        if self._others and self._site and (repo := self._site.repo_at(url)):
            return self._site.snapshot(repo, ref, signed_in=False)
        cause = f"{url}@{ref} is not pinned and copied here, and `org` does not fetch it for a repository"
        raise Fault(cause, "run `lockstep compile` in the repository", code="source-not-pinned")
