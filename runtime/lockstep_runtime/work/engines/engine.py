"""What an engine is: a prompt and a workspace in, a closing message out. It knows no proof and no forge."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Protocol

from lockstep_runtime.plan import Plan
from lockstep_runtime.work.model.conversation import Json
from lockstep_runtime.work.model.meter import Meter
from lockstep_runtime.work.screening import Screen
from lockstep_runtime.work.state import Announce
from lockstep_runtime.work.workspace import Workspace

# Told the content and the stop reason of each of the model's replies.
OnReply = Callable[[list[Json], str], None]


@dataclass(frozen=True)
class Supplies:
    """What a module's `open_engine` gets, for the whole run."""

    plan: Plan
    workspace: Workspace
    meter: Meter
    announce: Announce
    on_reply: OnReply
    screen: Screen


@dataclass(frozen=True)
class Task:
    """One stage."""

    name: str
    model: str
    system: str
    subject: str  # the same in every stage
    instructions: Callable[[], str]  # they say what is done so far, so ask again for a new conversation
    tools: list[Json]
    call_tool: Callable[[str, object], tuple[str, bool]]  # gives the result, and whether it is an error
    advice: Callable[[], str | None]  # to pass on: that turns or time are nearly up, or what a person said
    effort: str | None = None
    images: tuple[tuple[str, bytes], ...] = ()  # of the subject, each with its kind, such as "png"
    sequel: Callable[[], str] = str  # the instructions, for a conversation that saw the earlier stages
    recall: Callable[[], str] = str  # what has been read so far, for a conversation that cannot be continued


class Engine(Protocol):
    """Both methods return the closing message. Every other way out is an `Ended`."""

    def work(self, task: Task) -> str: ...

    def go_on(self, message: str) -> str:
        """The last task missed its check, and `message` says how."""


OpenEngine = Callable[[Supplies], AbstractContextManager[Engine]]
