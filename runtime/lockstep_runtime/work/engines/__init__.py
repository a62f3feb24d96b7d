"""Who does a stage's work: a module an engine, and the list of them."""

import importlib
from contextlib import AbstractContextManager

from lockstep_runtime.work.engines.engine import Engine, Supplies

# Named and not imported: an SDK takes seconds to load, and a run needs one engine at most.
ENGINES = {
    **{name: f"{__name__}.{name}" for name in ("native", "smoke")},
    **dict.fromkeys(("claude-code", "codex", "command"), f"{__name__}.foreign"),
}


def open_engine(supplies: Supplies) -> AbstractContextManager[Engine]:
    """This comes before `setup`, so that a missing key is found before a long install."""
    name = supplies.plan.engine.kind
    opened: AbstractContextManager[Engine] = importlib.import_module(ENGINES[name]).open_engine(supplies)
    return opened
