"""lockstep's own engine: a loop of model calls and tool calls."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

from lockstep_runtime.record import Finding
from lockstep_runtime.work.ending import Ended
from lockstep_runtime.work.engines.engine import Engine, Supplies, Task
from lockstep_runtime.work.model.call import Caller, StartOver
from lockstep_runtime.work.model.connect import open_wire
from lockstep_runtime.work.model.conversation import Conversation, text_block, tool_result

LONGEST_CONTINUED_TOKENS = 80_000
CUT_OFF = "Your reply reached the output limit. Go on in smaller steps, such as edits instead of whole files."


@contextmanager
def open_engine(supplies: Supplies) -> Iterator[Engine]:
    with open_wire(supplies.plan.provider, os.environ, supplies.workspace.secrets) as wire:
        yield _Loop(Caller(wire, supplies.meter, supplies.plan.fallback, supplies.announce), supplies)


class _Loop:
    def __init__(self, caller: Caller, supplies: Supplies) -> None:
        self._caller, self._announce, self._on_reply = caller, supplies.announce, supplies.on_reply
        self._sees = True
        self._images: tuple[tuple[str, bytes], ...] = ()

    def work(self, task: Task) -> str:
        self._task = task
        self._caller.use(task.model)
        if earlier := self._earlier():
            self._conversation, self._images = earlier, ()
            earlier.tell([text_block(task.sequel())])
        else:
            self._start(task.recall())
        return self._until_answered()

    def _earlier(self) -> Conversation | None:
        """Going on with the last stage's costs a tenth of reading its files again."""
        state, task = self._caller.state, self._task
        most = min(LONGEST_CONTINUED_TOKENS, state.models[state.model].context_tokens // 2)
        if state.conversation is None or state.conversation.likely_tokens > most:
            return None
        return state.conversation.continued(state.model, task.tools, task.effort)

    def go_on(self, message: str) -> str:
        self._conversation.tell([text_block(message)])
        return self._until_answered()

    def _start(self, recalled: str = "") -> None:
        task = self._task
        instructions = "\n\n".join(filter(None, [recalled, task.instructions()]))
        self._images = task.images if self._sees else ()
        self._conversation = Conversation(
            task.system, task.tools, task.subject, instructions, self._images, task.effort
        )

    def _until_answered(self) -> str:
        task, caller = self._task, self._caller
        while True:
            conversation = self._conversation
            try:
                reply = caller.ask(conversation)  # halted, timed-out, exhausted, over-budget, errored
                self._on_reply(reply.content, reply.stop_reason)
                if reply.stop_reason == "model_context_window_exceeded":
                    raise caller.context_full(conversation)
                if reply.stop_reason == "refusal":
                    caller.fall_back("it refused the task")
            except StartOver:
                self._start()
                continue
            except Ended as ended:
                # A model that takes no picture, or a damaged one, must not stop the run.
                if ended.status != "errored" or not (self._images and conversation.is_new):
                    raise
                caller.state.note(Finding("context.unavailable", where="images", text=ended.reason[:300]))
                self._sees = False
                self._start()
                continue

            if reply.stop_reason == "refusal":
                caller.state.note(Finding("model.refusal", where=task.name))
                raise Ended("failed", "the model refused the task")
            if reply.stop_reason == "schema_enforcement_failed":
                continue  # the API says to discard such a reply
            conversation.hear(reply.content, reply.tokens)

            if reply.stop_reason == "max_tokens":
                self._announce("the reply was cut off")
                # A call that was cut off may still parse, with half a file in it.
                unrun = [tool_result(call, "Not run: your reply was cut off.", True) for call in reply.calls]
                conversation.tell([*unrun, text_block(CUT_OFF)])
            elif reply.calls:  # parked
                results = [tool_result(c, *task.call_tool(c["name"], c["input"])) for c in reply.calls]
                advice = task.advice()
                conversation.tell([*results, text_block(advice)] if advice else results)
            elif reply.stop_reason != "pause_turn":
                conversation.model, caller.state.conversation = caller.state.model, conversation
                return reply.text
