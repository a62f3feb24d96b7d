"""The fixture `backend`: a test that takes it runs once under each sandbox back end."""

import functools
import os

import pytest

from lockstep_runtime.errors import Refused
from lockstep_runtime.work.sandbox import BACK_ENDS, Walls, open_sandbox


@functools.cache
def why_unusable(name):
    try:
        with open_sandbox(Walls((), (), "loopback"), {**os.environ, "LOCKSTEP_SANDBOX": name}):
            return None
    except Refused as refusal:
        return str(refusal)


def use_backend(name, monkeypatch):
    if why := why_unusable(name):
        (pytest.fail if os.environ.get("LOCKSTEP_REQUIRE_PARTS") == "1" else pytest.skip)(why)
    monkeypatch.setenv("LOCKSTEP_SANDBOX", name)
    return name


@pytest.fixture(params=list(BACK_ENDS))
def backend(request, monkeypatch):
    return use_backend(request.param, monkeypatch)
