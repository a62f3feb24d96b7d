"""Locate and read the policies, strategies and skills that a spec names.

Files from outside the repository are copied into it, so that CI has them.
"""

import functools
import posixpath
import re
from collections.abc import Callable
from typing import Literal

from msgspec.structs import replace

from lockstep.bundled import DATA
from lockstep.diagnostics import Fault, Log, Place, closest, quoted
from lockstep.files import SPEC, Files, Folder, exists, is_outside, with_lf
from lockstep.spec import grammar
from lockstep.spec.remote import LOCK, Fetch, Lock, Pin, Snapshot, read_pins
from lockstep.spec.yaml_reader import Node
from lockstep_runtime.formats import Frozen, digest, encode

NAME_FILE = ".lockstep/repository"
ANY_REPOSITORY = "*"  # A stand-in repository name that matches every team and exception.
COPIES = ".lockstep/sources"
_URL_START = re.compile(r"[A-Za-z][\w+.-]*://|[\w.-]+@[\w.-]+:|[\w.-]{2,}:")
_PATH_AT_REF = r"//(?P<path>[^@]*)@(?P<ref>\w[\w./+@-]*)"
_REMOTE = re.compile(
    r"(?P<url>(?:(?:https?|ssh)://\w|file:///|(?:\w[\w.-]*@)?\w[\w.-]*:(?![:]|//))[^\s]*?)" + _PATH_AT_REF
)
_ON_THIS_MACHINE = re.compile(r"(?P<folder>\.{0,2}/.{0,1000}?)" + _PATH_AT_REF)


class SourceAddress(Frozen, frozen=True):
    """The location of a file: on this machine, in a remote repository, or in lockstep's `specs/`."""

    path: str
    url: str = ""
    ref: str = ""
    built_in: bool = False

    def __str__(self) -> str:
        if self.url:
            return f"{self.url}//{self.path}@{self.ref}"
        return f"(built in)/{self.path}" if self.built_in else self.path

    @property
    def is_on_network(self) -> bool:
        return bool(self.url) and not self.url.startswith(("file:", "."))

    @property
    def pin(self) -> str:
        """The key of this file's repository in the lock file: `URL@ref`."""
        return f"{self.url}@{self.ref}"

    def child(self, name: str) -> "SourceAddress":
        return replace(self, path=posixpath.normpath(f"{self.path}/{name}"))

    @property
    def copy(self) -> str:
        """The path at which the repository keeps its copy of this external file."""
        if self.url:
            name = re.sub(r"[^A-Za-z0-9_-]", "", re.split("[/:]", self.url)[-1].removesuffix(".git"))[:40]
            return f"{COPIES}/{name}-{digest(self.pin.encode())[:8]}/{self.path}"
        parts = self.path.strip("/").split("/")
        return "/".join([f"{COPIES}/outside-{parts.count('..')}", *parts[parts.count("..") :]])


ROOT = SourceAddress(SPEC)

SourceKind = grammar.Kind | Literal["skill"]
# A callback that vets each policy and strategy with its content, and each skill's folder.
# It raises Fault to refuse the source.
SourceCheck = Callable[[SourceKind, SourceAddress, bytes], None]


def is_copy(path: str) -> bool:
    """Return whether `path` is the repository's copy of an external file."""
    return bool(re.match(rf"{re.escape(COPIES)}/(outside-\d+|[\w-]*-[0-9a-f]{{8}})/", path))


def locate(reference: str, base: SourceAddress = ROOT) -> SourceAddress:
    """Resolve `reference`, as written in the file at `base`, to an address."""
    if found := _ON_THIS_MACHINE.fullmatch(reference):
        url = _folder_url(found["folder"], base)
        address = SourceAddress(posixpath.normpath(found["path"]), url, found["ref"])
    elif not _URL_START.match(reference):
        address = replace(base, path=_relative_to(base, reference))
    elif re.match(r"https?://[^/]*@|ssh://[^/]*:[^/]*@", reference):
        fix = "remove it; git's own credentials are used"
        raise Fault("this address holds a login, which would be committed", fix, code="credentials-in-url")
    elif found := _REMOTE.fullmatch(reference):
        address = SourceAddress(posixpath.normpath(found["path"]), found["url"], found["ref"])
    else:
        fix = "write URL//path@ref, such as https://github.com/acme/standards//policy.yml@v1"
        raise Fault(f"{quoted(reference)} is not a file in a git repository", fix, code="invalid-reference")
    if (address.url or address.built_in) and (
        is_outside(address.path) or ".git" in address.path.lower().split("/")
    ):
        raise Fault(
            f"{quoted(reference)} leaves the files of its repository",
            "name a path inside it, or a URL",
            code="invalid-reference",
        )
    if base.is_on_network and not address.is_on_network:
        raise Fault(
            "a remote file cannot name a repository on this machine",
            "use an https or ssh address",
            code="invalid-reference",
        )
    return address


def _relative_to(base: SourceAddress, path: str) -> str:
    """Resolve `path` against the folder that holds `base`."""
    return posixpath.normpath(posixpath.join(posixpath.dirname(base.path), path))


def _folder_url(folder: str, base: SourceAddress) -> str:
    """Return the git URL of a repository on this machine.

    A relative path stays relative, so that the lock file is the same on every machine.
    """
    if base.url and not folder.startswith("/"):
        raise Fault(
            "a remote file cannot name a repository by a relative path",
            "use a full address",
            code="invalid-reference",
        )
    path = _relative_to(base, folder)
    return f"file://{path}" if path.startswith("/") else path if is_outside(path) else f"./{path}"


@functools.cache
def _built_in(path: str) -> bytes | None:
    return Folder(DATA / "specs").read(path)


def stored_repository_name(files: Files) -> str:
    """Return the repository name that is stored in `NAME_FILE`, or "" if there is no valid name."""
    found = re.fullmatch(
        r"\s*([^\n*]{1,200}?)\s*", (files.read(NAME_FILE) or b"").decode("utf-8-sig", "replace")
    )
    return found[1] if found else ""


def _name_from_checkout(files: Files) -> str:
    """Return the repository's name from `origin`, or the folder's name if `origin` is not on a forge."""
    if files.root is None:
        return ""
    # These modules are slow to import, and are needed only until the name has been stored.
    from lockstep_runtime.forge.connect import address_of
    from lockstep_runtime.git.repository import Git

    url = (
        Git(files.root).run("config", "remote.origin.url", fine=(0, 1))
        if (files.root / ".git").exists()
        else b""
    )
    address = address_of(url.decode(errors="replace").strip())
    return address.repo if address else files.root.resolve().name


class Sources:
    """Reads the source files for one compile, and tracks which files the repository must keep and protect."""

    def __init__(
        self,
        files: Files,
        fetch: Fetch,
        log: Log,
        update: Callable[[str], bool] = lambda pin: False,
        name: str | None = None,
        screen: SourceCheck | None = None,
    ) -> None:
        """Read the lock file. `update` says which of its pins to fetch again.

        `name` is the repository's name, and overrides what the repository's own files say.
        """
        self._name = name
        self._is_named = False
        self.screen: SourceCheck = screen or (lambda kind, address, content: None)
        self._files = files
        self._fetch = fetch
        self.log = log
        self._copies: dict[str, bytes] = {}
        self.read_so_far: list[SourceAddress] = []
        self.pins: dict[str, Pin] = {}
        self.addresses: dict[str, SourceAddress] = {}  # Each loaded file's address, by its `Place.file`.
        self.old_pins: dict[str, Pin] = {}
        with log.at(Place(LOCK)):
            self.old_pins = read_pins(files.read(LOCK))
        log.raise_errors()  # Continuing with a broken lock file would fetch every source again.
        self._held = {source: pin for source, pin in self.old_pins.items() if not update(source)}

    def repository(self) -> str:
        """Return the repository's name, and mark it to be stored so that every clone compiles alike."""
        if self._name is None:
            self._name = stored_repository_name(self._files) or _name_from_checkout(self._files)
        self._is_named = True
        return self._name

    def has_file(self, path: str) -> bool:
        """Return whether the repository has this file, even as a symlink or one that cannot be read."""
        return exists(self._files, path)

    def load(self, kind: grammar.Kind, address: SourceAddress, asked_at: Place) -> Node | None:
        """Read and validate a YAML file. Log the problem and return None if it cannot be used."""
        with self.log.at(asked_at):
            content = self.read(address, asked_at)
            if content is None:
                raise Fault(
                    f"there is no {kind} at {quoted(address)}",
                    self._missing_file_hint(address),
                    code="source-not-found",
                )
            self.screen(kind, address, content)
            self.addresses[str(address)] = address
            return grammar.load(kind, str(address), content, self.log)
        return None

    def locate(self, reference: Node) -> SourceAddress | None:
        """Resolve a reference against the file that holds it, or log the problem and return None."""
        with self.log.at(reference.place):
            return locate(reference.value, self.addresses[reference.place.file])
        return None

    def read(self, address: SourceAddress, asked_at: Place) -> bytes | None:
        """Return a file's content, or None if it does not exist. An external file is marked to be copied."""
        self.read_so_far.append(address)
        if address.built_in:
            return _built_in(address.path)
        if address.url:
            return self._read_remote(address)
        content = self._files.read(address.path)
        if is_outside(address.path):
            if content is None and (content := self._files.read(address.copy)) is not None:
                cause = f"files outside the repository are missing here, so their copies in {COPIES} are used"
                self.log.note(
                    asked_at,
                    cause,
                    "to compile from the originals, check them out at that path",
                    code="source-copy-used",
                )
            if content is not None:
                self._copies[address.copy] = with_lf(content)
        return content

    def forget(self, address: SourceAddress) -> None:
        """Drop the copy and the digest of a file that was read but is not used."""
        self._copies.pop(address.copy, None)
        if address.pin in self.pins:
            self.pins[address.pin].files.pop(address.path, None)

    def under(self, folder: SourceAddress, landmark: str) -> list[str]:
        """List the files in a folder that should hold the file `landmark`.

        Call this before reading `landmark`.
        """
        top = folder.path
        mark = folder.child(landmark).path
        if folder.built_in:
            paths = Folder(DATA / "specs").under(top)
        elif folder.url:
            pin = self._held.get(folder.pin)
            paths = sorted(pin.files) if pin and mark in pin.files else self._snapshot(folder).under(top)
        elif is_outside(top) and self._files.read(mark) is None:
            top = folder.copy
            paths = self._files.under(top)
        else:
            paths = self._files.under(top)
        prefix = "" if top == "." else f"{top}/"
        return [path.removeprefix(prefix) for path in paths if path.startswith(prefix)]

    def kept(self) -> dict[str, bytes]:
        """Return the files to commit, by path: the external copies, the name file and the lock file."""
        pins = {
            name: Pin(pin.commit, dict(sorted(pin.files.items()))) for name, pin in sorted(self.pins.items())
        }
        name = {NAME_FILE: f"{self._name}\n".encode()} if self._is_named and self._name else {}
        return self._copies | name | ({LOCK: encode(Lock(sources=pins))} if pins else {})

    def _snapshot(self, address: SourceAddress) -> Snapshot:
        pin = self._held.get(address.pin)
        url = address.url
        if url.startswith("."):
            if self._files.root is None:
                raise Fault(
                    f"{quoted(url)} can be fetched only from a checkout",
                    "name it by its URL",
                    code="invalid-reference",
                )
            url = str((self._files.root / url).resolve())
        return self._fetch(url, pin.commit if pin else address.ref)

    def _read_remote(self, address: SourceAddress) -> bytes | None:
        pin = self._held.get(address.pin)
        pinned = pin.files.get(address.path) if pin else None
        content = self._files.read(address.copy) if pinned else None
        if pin and content is not None:
            commit = pin.commit
            fix = f"delete {address.copy} and compile again, or run `lockstep update`"
        else:
            snapshot = self._snapshot(address)
            content = snapshot.read(address.path)
            commit = snapshot.commit
            fix = "run `lockstep update`"
            if content is None:
                return None
        content = with_lf(content)
        if pinned and digest(content) != pinned:
            raise Fault(
                f"the copy of {address} does not match its digest in {LOCK}", fix, code="digest-mismatch"
            )
        self.pins.setdefault(address.pin, Pin(commit, {})).files[address.path] = digest(content)
        self._copies[address.copy] = content
        return content

    def _missing_file_hint(self, address: SourceAddress) -> str:
        """Return a hint for an address at which there is no file."""
        if address.url:
            if address.pin in self._held:
                return "check the path; if the file is newer than the pin, run `lockstep update`"
            return "check the path"
        if is_outside(address.path):
            return "check the path; it starts at the folder of the file that names it"
        close = closest(address.path, self._files.under(posixpath.dirname(address.path) or ".")[:2000])
        return (
            f"did you mean {quoted(close)}?"
            if close
            else "check the path; it starts at the file that names it"
        )
