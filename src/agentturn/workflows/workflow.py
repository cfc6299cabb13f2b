"""The `AgentTurn` workflow type, and its signals, query and update."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress

from pydantic import ValidationError
from temporalio import workflow
from temporalio.common import RawValue

from agentturn.contract.base import JsonObject, explain
from agentturn.contract.forks import turn_input
from agentturn.contract.internal.clock import MoveClock
from agentturn.contract.internal.encoding import raw_json
from agentturn.contract.internal.names import (
    CANCEL_REASON_SIGNAL,
    CLOCK_QUERY,
    JOIN_SIGNAL,
    LATE_RESULT_SIGNAL,
    LINEAGE,
    MOVE_CLOCK_SIGNAL,
    PLAN_MEMO,
    RECOVER_SIGNAL,
    REPORT_SIGNAL,
    RESULT_MEMO,
    STARTED_PAUSED,
    UNDER_WAY_SIGNAL,
    WAKE_SIGNAL,
)
from agentturn.contract.internal.payloads import DescendantStatus, Ending, Lineage
from agentturn.contract.limits import MAX_INPUT_BYTES
from agentturn.contract.turn import STEERED, WORKFLOW, TurnResult
from agentturn.workflows import pausing, status
from agentturn.workflows.children import close_plan, take_status
from agentturn.workflows.commands import Commands
from agentturn.workflows.lifecycle import close_turn, reopen
from agentturn.workflows.loop import run_loop
from agentturn.workflows.parsing import Malformed, lenient, read_object, require_decoded
from agentturn.workflows.publisher import Publisher, send_status
from agentturn.workflows.results import failure_of
from agentturn.workflows.state import MAIN, State, carried
from agentturn.workflows.steering import Steering
from agentturn.workflows.turn import RunningTurn
from agentturn.workflows.undo import undo_and_close

_SIGNAL, _UPDATE = 1, 2


# It runs no user code, so the sandbox would only add its cost to every turn.
@workflow.defn(name=WORKFLOW, sandboxed=False)
class AgentTurn:
    @workflow.init
    @lenient
    def __init__(self, sent: RawValue) -> None:
        state, ending = _read_state(sent)
        self._turn = turn = RunningTurn(state)
        self._publisher = Publisher(turn)
        self._commands = Commands(turn, self._publisher)
        self._steering = Steering(turn, self._commands, self._publisher)
        turn.stop(ending)
        if not state.step_id:
            turn.next_step_id()
        # The SDK calls this outside the event loop, where nothing of `workflow` may be used.
        loop = asyncio.get_running_loop()
        workflow.register_random_seed_callback(lambda _: self._on_reset(loop))

    @workflow.run
    @lenient
    async def run(self, sent: RawValue) -> RawValue:
        # A cancel interrupts only this wait. The loop sees it as an ending, and closes the turn.
        running = asyncio.create_task(self._run_and_close())
        try:
            result = await asyncio.shield(running)
        except asyncio.CancelledError:
            if workflow.cancellation_reason() is None:  # evicted from the worker's cache
                raise
            result = await running
        if result.status in ("completed", STEERED):
            return raw_json(result.model_dump_json())
        raise asyncio.CancelledError if result.status == "cancelled" else failure_of(result)

    async def _run_and_close(self) -> TurnResult:
        turn, result = self._turn, None
        if not turn.state.undoing:
            ending = await run_loop(turn, self._commands, self._publisher, self._steering)
            result = await close_turn(turn, self._publisher, self._commands.lock, ending)
        result = turn.result = result or await undo_and_close(
            turn, self._publisher, self._commands.lock
        )
        close_plan(turn)
        status.index(turn, result.status)
        status.show_details(turn)
        if turn.state.plan:
            workflow.upsert_memo({PLAN_MEMO: turn.state.plan.model_dump(mode="json")})
        if result.status == "cancelled":
            workflow.upsert_memo({RESULT_MEMO: result.model_dump(mode="json")})
            await send_status(
                turn.path[-2:-1],
                DescendantStatus(path=turn.path, usage=result.usage, result=result),
            )
        await workflow.wait_condition(workflow.all_handlers_finished)
        return result

    def _on_reset(self, loop: asyncio.AbstractEventLoop) -> None:
        self._turn.was_reset = True
        self._after_reset = loop.create_task(self._publish_anew())

    async def _publish_anew(self) -> None:
        """After a reset the journal has the old run's status and requests, so write this run's."""
        if workflow.patched("publish-after-reset"):
            async with self._commands.lock:
                state = self._turn.state
                state.published, state.recorded_status = [], ("", None)
                self._turn.mark_changed()

    async def _wait_for_place(self, place: int) -> None:
        """A task's updates are all accepted first, then its signals run, and then its updates.

        After a reset, the SDK gives them in another order on replay than it did live.
        """
        if self._turn.state.position:  # an earlier release took them as they came
            for _ in range(place):
                await asyncio.sleep(0)

    @workflow.query
    def snapshot(self) -> RawValue:
        """The status, what the turn waits for, its usage and its open requests."""
        return raw_json(status.within_a_payload(status.snapshot(self._turn)).model_dump_json())

    @workflow.query(name=CLOCK_QUERY)
    def _clock(self) -> RawValue:
        """Internal: for `agentturn.testing.advance`."""
        return status.clock_reading(self._turn).raw()

    @workflow.update
    @lenient
    async def decide(self, sent: RawValue) -> JsonObject:
        """Approve, reject or submit, and learn whether it was accepted."""
        await self._wait_for_place(_UPDATE)
        return (await self._commands.decide(None, sent)).model_dump(mode="json")

    @workflow.signal
    @lenient
    async def approve(self, sent: RawValue) -> None:
        """{"request_id", "by", "arguments"?, "comment"?, "remember"?}"""
        await self._wait_for_place(_SIGNAL)
        await self._commands.decide("approve", sent)

    @workflow.signal
    @lenient
    async def reject(self, sent: RawValue) -> None:
        """{"request_id", "by", "reason"?}"""
        await self._wait_for_place(_SIGNAL)
        await self._commands.decide("reject", sent)

    @workflow.signal
    @lenient
    async def submit(self, sent: RawValue) -> None:
        """{"request_id", "by", "values"}"""
        await self._wait_for_place(_SIGNAL)
        await self._commands.decide("submit", sent)

    @workflow.update(name="send")
    @lenient
    async def send_and_learn(self, sent: RawValue) -> JsonObject:
        """Send a message, and learn whether it was accepted."""
        await self._wait_for_place(_UPDATE)
        return (await self._steering.send(sent)).model_dump(mode="json")

    @workflow.signal
    @lenient
    async def send(self, sent: RawValue) -> None:
        """{"input", "by", "interrupt"?, "command_id"?}"""
        await self._wait_for_place(_SIGNAL)
        if workflow.patched("steering"):
            await self._steering.send(sent)
        else:  # the first release refused it
            await self._commands.unknown("send")

    @workflow.signal
    @lenient
    async def pause(self, sent: RawValue) -> None:
        """Hold the turn between steps. With {"question"}, until that is answered.

        With {"descendants": true}, its descendants too.
        """
        await self._wait_for_place(_SIGNAL)
        await pausing.control(self._turn, self._commands, "pause", sent)

    @workflow.signal
    @lenient
    async def resume(self, sent: RawValue) -> None:
        """Go on after a pause, or skip the wait before a retry."""
        await self._wait_for_place(_SIGNAL)
        await pausing.control(self._turn, self._commands, "resume", sent)

    @workflow.signal
    @lenient
    async def step(self, sent: RawValue) -> None:
        """Take one step, then pause."""
        await self._wait_for_place(_SIGNAL)
        await pausing.control(self._turn, self._commands, "step", sent)

    @workflow.signal(dynamic=True)
    async def _other(self, name: str, sent: Sequence[RawValue]) -> None:
        """The runtime's own signals, kept out of the Web UI's list, and mistyped ones."""
        await self._wait_for_place(_SIGNAL)
        turn, body = self._turn, next(iter(sent), None)
        try:
            if name == REPORT_SIGNAL:
                take_status(turn, DescendantStatus.model_validate(read_object(body, None)))
            elif name == LATE_RESULT_SIGNAL:
                turn.state.late_results.append(str(read_object(body, None).get("call_id")))
                turn.mark_changed()
            elif name == UNDER_WAY_SIGNAL:
                turn.under_way(read_object(body, None).get("index", MAIN))
            elif name == JOIN_SIGNAL and workflow.patched("steering"):
                await self._steering.join()
            elif name == CANCEL_REASON_SIGNAL:
                turn.take_cancel_reason(str(read_object(body, None).get("reason", "")))
            elif name == RECOVER_SIGNAL:
                reopen(turn, Ending.model_validate(read_object(body, None)) if body else None)
            elif name == MOVE_CLOCK_SIGNAL and turn.state.tuning.clock_can_move:
                move = MoveClock.model_validate(read_object(body, None))
                turn.state.clock_ahead = max(turn.state.clock_ahead, move.ahead)
                turn.clock.note_fired(workflow.now())
                turn.mark_changed()
            elif name != WAKE_SIGNAL:
                raise Malformed(name)
            elif not turn.state.head:
                turn.wake()
        except (Malformed, ValidationError):
            await self._commands.unknown(name)


def _read_state(sent: RawValue) -> tuple[State, Ending | None]:
    info = workflow.info()
    require_decoded(sent)
    with suppress(Malformed):
        if info.continued_run_id and (state := carried(read_object(sent, None))):
            return state, None
    body = None
    try:
        body = read_object(sent, MAX_INPUT_BYTES)
        lineage = body.pop(LINEAGE, None) if info.parent else None
        start = turn_input(body)
        state = State(
            agent=start.agent,
            start=body,
            lineage=Lineage.model_validate(lineage) if lineage else None,
            conversation_id=start.conversation_id,
            scope=start.scope,
            started_by=start.started_by,
            started_at=info.start_time,
            hold=STARTED_PAUSED if start.paused else None,
        )
        if state.lineage and state.lineage.hold:
            state.hold, state.tree_hold = ("paused", state.lineage.hold), state.lineage.hold
    except (Malformed, ValidationError) as error:
        reason = f"The turn's input is malformed: {explain(error)}"
        ending = Ending(code="invalid_input", reason=reason)
        return State(agent="", start=body, started_at=info.start_time), ending
    return state, None
