"""The `AgentTurn` workflow type, and its signals, query and update."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress

from pydantic import ValidationError
from temporalio import workflow
from temporalio.common import RawValue

from agentturn.contract.base import JsonObject, explain
from agentturn.contract.limits import MAX_INPUT_BYTES
from agentturn.contract.protocol import (
    HELD,
    LATE_RESULT_SIGNAL,
    LINEAGE,
    PLAN_MEMO,
    REPORT_SIGNAL,
    RESULT_MEMO,
    UNDER_WAY_SIGNAL,
    WAKE_SIGNAL,
    Ending,
    Lineage,
    Report,
    raw_json,
)
from agentturn.contract.turn import WORKFLOW, TurnInput, TurnResult
from agentturn.workflows import status
from agentturn.workflows.children import close_plan, take_report
from agentturn.workflows.desk import Desk
from agentturn.workflows.lifecycle import CARRIED, close_turn
from agentturn.workflows.loop import run_loop
from agentturn.workflows.notices import Notices, tell
from agentturn.workflows.parsing import Malformed, lenient, read_object
from agentturn.workflows.results import failure_of
from agentturn.workflows.state import MAIN, State
from agentturn.workflows.turn import Turn


# It runs no user code, so the sandbox would only add its cost to every turn.
@workflow.defn(name=WORKFLOW, sandboxed=False)
class AgentTurn:
    @workflow.init
    @lenient
    def __init__(self, sent: RawValue) -> None:
        state, ending = _read_state(sent)
        self._turn = turn = Turn(state)
        self._notices = Notices(turn)
        self._desk = Desk(turn, self._notices)
        turn.stop(ending)
        if not state.slot:
            turn.next_slot()
        workflow.register_random_seed_callback(self._after_reset)

    @workflow.run
    @lenient
    async def run(self, sent: RawValue) -> RawValue:
        # A cancel interrupts only this wait. The loop sees it as an ending, and tidies up.
        living = asyncio.create_task(self._live())
        try:
            result = await asyncio.shield(living)
        except asyncio.CancelledError:
            if workflow.cancellation_reason() is None:  # evicted from the worker's cache
                raise
            result = await living
        if result.status == "completed":
            return raw_json(result.model_dump_json())
        raise asyncio.CancelledError if result.status == "cancelled" else failure_of(result)

    async def _live(self) -> TurnResult:
        turn = self._turn
        ending = await run_loop(turn, self._desk, self._notices)
        result = turn.result = await close_turn(turn, self._notices, self._desk.lock, ending)
        close_plan(turn)
        status.index(turn, result.status)
        status.show_details(turn)
        if turn.state.plan:
            workflow.upsert_memo({PLAN_MEMO: turn.state.plan.model_dump(mode="json")})
        if result.status == "cancelled":
            workflow.upsert_memo({RESULT_MEMO: result.model_dump(mode="json")})
            await tell(turn.path[-2:-1], Report(path=turn.path, usage=result.usage, result=result))
        await workflow.wait_condition(workflow.all_handlers_finished)
        return result

    def _after_reset(self, seed: int) -> None:
        """The journal has moved on without this run, so it is told again where the turn stands."""
        state = self._turn.state
        state.slot = f"{self._turn.branch}.{state.moves}"
        state.published, state.shown = [], ("", None)
        self._turn.touch()

    @workflow.query
    def snapshot(self) -> RawValue:
        """The status, what the turn waits for, its usage and its open requests."""
        return raw_json(status.within_a_payload(status.snapshot(self._turn)).model_dump_json())

    @workflow.update
    @lenient
    async def decide(self, sent: RawValue) -> JsonObject:
        """Approve, reject or submit, and learn whether it was accepted."""
        return (await self._desk.decide(None, sent)).model_dump(mode="json")

    @workflow.signal
    @lenient
    async def approve(self, sent: RawValue) -> None:
        """{"request_id", "by", "arguments"?, "comment"?}"""
        await self._desk.decide("approve", sent)

    @workflow.signal
    @lenient
    async def reject(self, sent: RawValue) -> None:
        """{"request_id", "by", "reason"?}"""
        await self._desk.decide("reject", sent)

    @workflow.signal
    @lenient
    async def submit(self, sent: RawValue) -> None:
        """{"request_id", "by", "values"}"""
        await self._desk.decide("submit", sent)

    @workflow.signal
    @lenient
    async def pause(self, sent: RawValue) -> None:
        """Hold the turn between steps. With {"question"}, until that is answered."""
        await self._desk.control("pause", sent)

    @workflow.signal
    @lenient
    async def resume(self, sent: RawValue) -> None:
        """Go on after a pause, or skip the wait before a retry."""
        await self._desk.control("resume", sent)

    @workflow.signal
    @lenient
    async def step(self, sent: RawValue) -> None:
        """Take one step, then pause."""
        await self._desk.control("step", sent)

    @workflow.signal(dynamic=True)
    async def _other(self, name: str, sent: Sequence[RawValue]) -> None:
        """The runtime's own signals, kept out of the Web UI's list, and mistyped ones."""
        turn, body = self._turn, next(iter(sent), None)
        try:
            if name == REPORT_SIGNAL:
                take_report(turn, Report.model_validate(read_object(body, None)))
            elif name == LATE_RESULT_SIGNAL:
                turn.state.late.append(str(read_object(body, None).get("call_id")))
                turn.touch()
            elif name == UNDER_WAY_SIGNAL:
                turn.under_way(read_object(body, None).get("index", MAIN))
            elif name != WAKE_SIGNAL:
                raise Malformed(name)
            elif not turn.state.head:
                turn.wake()
        except (Malformed, ValidationError):
            await self._desk.unknown(name)


def _read_state(sent: RawValue) -> tuple[State, Ending | None]:
    info = workflow.info()
    try:
        if info.continued_run_id:
            with suppress(Malformed, KeyError):  # a retry or a cron run has the caller's input
                return State.model_validate(read_object(sent, None)[CARRIED]), None
        body = read_object(sent, MAX_INPUT_BYTES)
        lineage = body.pop(LINEAGE, None) if info.parent else None
        start = TurnInput.model_validate(body)
        state = State(
            agent=start.agent,
            start=body,
            lineage=Lineage.model_validate(lineage) if lineage else None,
            conversation_id=start.conversation_id,
            started_at=info.start_time,
            hold=HELD if start.paused else None,
        )
    except (Malformed, ValidationError) as error:
        fault = explain(error) if isinstance(error, ValidationError) else error
        ending = Ending(code="invalid_input", reason=f"The turn's input is malformed: {fault}")
        return State(agent="", started_at=info.start_time), ending
    return state, None
