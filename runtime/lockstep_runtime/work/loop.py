"""The model loop: one stage, from its first turn to the answer that meets its check."""

from lockstep_runtime.plan import Stage
from lockstep_runtime.record import Finding
from lockstep_runtime.work import guard, prompts
from lockstep_runtime.work.checks import check_stage
from lockstep_runtime.work.ending import Ended
from lockstep_runtime.work.model.call import Caller, StartOver
from lockstep_runtime.work.model.conversation import Conversation, text_block
from lockstep_runtime.work.run import OnReply, Run
from lockstep_runtime.work.tools import Toolbox, definitions, dispatch, refusal, screened

SECOND_CHANCES = 2


def run_stage(run: Run, stage: Stage, caller: Caller, toolbox: Toolbox, hear: OnReply) -> None:
    """Return when the stage is done. Every other way out is an `Ended`."""
    state = run.state

    def new_conversation() -> Conversation:
        tools = definitions(run, stage, toolbox)
        return Conversation(prompts.system(run), tools, prompts.subject(run), prompts.task(run, stage))

    conversation = new_conversation()
    misses = 0
    while True:
        guard.check_turn(run)  # halted, timed-out, exhausted
        try:
            reply = caller.ask(conversation)  # over-budget, timed-out, errored
            hear(reply.content, reply.stop_reason)
            state.turns += 1
            state.idle_turns += 1
            if reply.stop_reason == "model_context_window_exceeded":
                raise caller.context_full(conversation)
        except StartOver:
            conversation = new_conversation()
            continue

        if reply.stop_reason == "refusal":
            state.note(Finding("model.refusal", where=stage.name))
            raise Ended("failed", "the model refused the task")
        if reply.stop_reason == "schema_enforcement_failed":
            continue  # the API says to discard such a reply
        conversation.hear(reply.content, reply.tokens)

        if reply.stop_reason == "max_tokens":
            run.report("the reply was cut off")
            # A call that was cut off may still parse, with half a file in it.
            unrun = [refusal(call, "Not run: your reply was cut off.") for call in reply.calls]
            conversation.tell([*unrun, text_block(prompts.CUT_OFF)])
        elif reply.calls:
            results = [dispatch(run, stage, toolbox, call) for call in reply.calls]  # parked
            warning = guard.warning(run)
            conversation.tell([*results, text_block(warning)] if warning else results)
        elif reply.stop_reason != "pause_turn":
            state.closing = reply.text
            miss = check_stage(run, stage)
            if miss is None:
                return
            state.failure = miss.output
            guard.check_time_to_mend(run)  # timed-out
            misses += 1
            if misses > SECOND_CHANCES:
                raise Ended("failed", miss.reason)
            evidence = screened(run, f"{miss.reason}\n\n{miss.output}", "check")
            conversation.tell([text_block(prompts.MISSED.format(evidence=evidence))])
