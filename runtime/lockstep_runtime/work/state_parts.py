"""The parts of a run's state. Other code may read a part's fields, but only its own methods change them."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from msgspec.structs import replace

from lockstep_runtime.answers import Answer
from lockstep_runtime.handoff import Change, FinishedStage
from lockstep_runtime.model.conversation import Conversation
from lockstep_runtime.plan import Model
from lockstep_runtime.record import Finding

MAX_FINDINGS = 40


@dataclass
class ModelChoice:
    """The model that a worker is using, and the models that it may use."""

    current: str
    available: dict[str, Model]
    conversation: Conversation | None = None  # kept by the native engine for the next stage to continue

    def use(self, name: str) -> None:
        """Make `name` the model for later calls."""
        self.current = name

    def resume(self, name: str, model: Model) -> None:
        """Use the model of a parked run, which the plan may no longer list."""
        self.current = name
        self.available[name] = model

    def keep_conversation(self, conversation: Conversation) -> None:
        """Keep a finished conversation, so that the next stage can continue it."""
        self.conversation = conversation

    def inherit(self, other: "ModelChoice") -> None:
        """Take over the model and the conversation of `other`."""
        self.current = other.current
        self.conversation = other.conversation


@dataclass
class StageLog:
    """The stages that a worker has finished, and how far it is with the current stage."""

    current: str | None = None
    finished: list[FinishedStage] = field(default_factory=list)
    start_tree: str = ""  # the tree on which the current stage began
    summary: str = ""  # the model's summary of the current stage's work
    answer: Answer = field(default_factory=dict)  # the last valid fields of the plan's `answer`
    failure: str = ""  # the output of the last failed check

    def begin(self, name: str) -> None:
        """Make `name` the current stage, with no summary yet."""
        self.current = name
        self.summary = ""

    def move_to(self, name: str) -> None:
        """Make `name` the current stage, and keep the summary. No model works on such a stage."""
        self.current = name

    def reopen(self, name: str, start_tree: str, finished_before: int) -> None:
        """Go back into the finished stage `name`, which came after `finished_before` other stages."""
        self.current = name
        self.start_tree = start_tree
        del self.finished[finished_before:]

    def start_from(self, tree: str) -> None:
        """Measure the next stage's own change from `tree`."""
        self.start_tree = tree

    def record_summary(self, summary: str) -> None:
        """Replace the current stage's summary."""
        self.summary = summary

    def record_answer(self, answer: Answer) -> None:
        """Replace the run's answer."""
        self.answer = answer

    def record_failure(self, output: str) -> None:
        """Keep the output of a failed check for the hand-off."""
        self.failure = output

    def finish(self, name: str, change: Change, tree: str) -> None:
        """Record the stage `name` as finished, and start the next stage from `tree`."""
        self.add_finished(FinishedStage(name, self.summary, change), tree)
        self.failure = ""

    def add_finished(self, stage: FinishedStage, tree: str) -> None:
        """Add a stage that is already finished, and start the next stage from `tree`."""
        self.finished.append(stage)
        self.start_tree = tree

    def conclude(self, reason: str) -> None:
        """Record why no change is needed. An earlier failed check then no longer matters."""
        self.summary = reason
        self.failure = ""


@dataclass
class TreeTracker:
    """Follows the workspace's tree, and counts the turns in which it did not become a new tree."""

    last: str = ""  # the tree as of the last snapshot
    idle_turns: int = 0
    _seen: set[str] = field(default_factory=set)
    _snapshot: Callable[[], str] | None = None

    @property
    def current(self) -> str:
        """The workspace's tree after the last tool call."""
        self.catch_up()
        return self.last

    def record(self, tree: str) -> None:
        """Record `tree` as the workspace's current tree. Only a tree not seen before counts as progress."""
        if tree not in self._seen:
            self.idle_turns = 0
        self._seen.add(tree)
        self.last = tree
        self._snapshot = None

    def defer_snapshot(self, snapshot: Callable[[], str]) -> None:
        """Put off a snapshot until the tree is needed, so that many edits cost only one snapshot."""
        self._snapshot = snapshot

    def catch_up(self) -> None:
        """Take the snapshot that was put off, if there is one."""
        if self._snapshot:
            self.record(self._snapshot())

    def count_turn(self) -> None:
        """Count one turn as idle, until a new tree is seen."""
        self.idle_turns += 1

    def reset_idle_turns(self) -> None:
        """Start counting idle turns from zero, as at the start of a stage."""
        self.idle_turns = 0


@dataclass
class ToolHistory:
    """What the model has done and seen through its tools."""

    actions: list[str] = field(default_factory=list)  # the current stage's tool calls, a line each
    reads: list[tuple[str, int, int | None]] = field(default_factory=list)  # each path with its lines
    tested_tree: str = ""  # the tree whose test results the model saw last

    def begin_stage(self) -> None:
        """Forget the previous stage's tool calls."""
        self.actions = []

    def record_action(self, action: str) -> None:
        """Record one line that describes a tool call."""
        self.actions.append(action)

    def record_read(self, path: str, start: int, end: int | None) -> None:
        """Record that the model has seen these lines of `path`."""
        self.reads.append((path, start, end))

    def record_test(self, tree: str) -> None:
        """Record that the model has asked for the test results of `tree`."""
        self.tested_tree = tree

    def inherit(self, other: "ToolHistory") -> None:
        """Copy what the model saw in the earlier stages of `other`."""
        self.tested_tree = other.tested_tree
        self.reads = list(other.reads)


@dataclass
class StagedOutputs:
    """What the model has asked the write job to publish or keep."""

    items: dict[str, list[Any]] = field(default_factory=dict)  # by the name of their output
    remembered: list[str] = field(default_factory=list)
    question: str = ""
    notes: str = ""  # for the run that resumes once the question is answered

    def add(self, output: str, item: object) -> None:
        """Stage one item, such as a new ticket, for the output with this name."""
        self.items.setdefault(output, []).append(item)

    def remember(self, note: str) -> None:
        """Stage a note for later runs."""
        self.remembered.append(note)

    def ask(self, question: str, notes: str) -> None:
        """Stage the question with which the run is parked."""
        self.question = question
        self.notes = notes

    def inherit(self, other: "StagedOutputs") -> None:
        """Copy what the earlier stages staged in `other`."""
        self.items = {output: list(items) for output, items in other.items.items()}
        self.remembered = list(other.remembered)


@dataclass
class FindingLog:
    """The findings of a run, with one entry for each kind and place."""

    _entries: dict[tuple[str, str], Finding] = field(default_factory=dict)

    def note(self, *findings: Finding) -> None:
        """Record findings. A repeat of the same kind in the same place only raises the count."""
        for finding in findings:
            key = (finding.id, finding.where if len(self._entries) < MAX_FINDINGS else "elsewhere")
            first = self._entries.get(key) or replace(finding, count=0, where=key[1])
            self._entries[key] = replace(first, count=first.count + finding.count)

    def all(self) -> tuple[Finding, ...]:
        """Return the findings in the order in which they were first noted."""
        return tuple(self._entries.values())
