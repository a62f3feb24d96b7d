"""How the versioned formats (plan, hand-off, record) become bytes and back."""

import hashlib
from typing import TypeVar

import msgspec

from lockstep_runtime.errors import BadInput

T = TypeVar("T")

VERSION = 1


class Frozen(msgspec.Struct, frozen=True):
    """Immutable data that is checked against its annotations when it is read."""


class _Versioned(Frozen, frozen=True):
    version: int = VERSION


def encode(value: object) -> bytes:
    return msgspec.json.format(msgspec.json.encode(value), indent=2) + b"\n"


def decode(data: bytes, kind: type[T], name: str) -> T:
    """Read `data` as `kind`. `name` tells a person which file it was."""
    try:
        version = msgspec.json.decode(data, type=_Versioned).version
        if version > VERSION:
            raise BadInput(f"{name} has format version {version}; upgrade lockstep to read it")
        return msgspec.json.decode(data, type=kind)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise BadInput(f"{name} cannot be read: {error}") from error


def digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()
