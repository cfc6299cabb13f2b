"""How a turn opens, moves on to a new run, and closes."""

import asyncio
from contextlib import suppress
from datetime import timedelta

from temporalio import workflow

from agentturn.contract.events import CancelRequested
from agentturn.contract.internal.encoding import Internal
from agentturn.contract.internal.names import (
    CLOSE,
    JOIN_SIGNAL,
    OPEN,
    REFUSE,
    UNKNOWN_AGENT,
    WAKE_SIGNAL,
)
from agentturn.contract.internal.payloads import (
    Closed,
    CloseInput,
    Ending,
    Opened,
    OpenInput,
    Recovery,
    RefuseInput,
)
from agentturn.contract.turn import TurnResult
from agentturn.workflows import deferred, status
from agentturn.workflows.dispatch import QUICK_STALLS, ActivityCall, Stalled
from agentturn.workflows.publisher import Publisher, signal
from agentturn.workflows.state import MAIN, State, carry
from agentturn.workflows.turn import RunningTurn

_ROLLING_DEPLOY = timedelta(seconds=10)
_PARKED_EVENTS = 300  # so that the worker that wakes a parked turn has little to replay
_LAST_EVENT, _LAST_BYTE = 45_000, 42_000_000  # Temporal terminates at 51,200 events or 50 MB


async def open_turn(turn: RunningTurn) -> None:
    state, wakes, stalls = turn.state, turn.wakes, turn.stalls(MAIN)
    first_run = workflow.info().first_execution_run_id
    params = OpenInput(first_run=first_run, start=state.start, lineage=state.lineage)
    if state.recovery:
        params.recovery = state.recovery.model_copy(update={"step_id": state.step_id})
    activity = ActivityCall(OPEN, params, "Open the turn")
    try:
        opened = await turn.run(MAIN, activity, Opened)
    except Stalled as stall:
        if stall.code != UNKNOWN_AGENT:
            raise
        state.unknown_since = state.unknown_since or workflow.now()
        if workflow.now() - state.unknown_since < _ROLLING_DEPLOY:
            turn.stall(MAIN, str(stall), stalls=2)
        else:
            turn.stop(Ending(code=UNKNOWN_AGENT, reason=str(stall)))
        return
    turn.stop(opened.ending)
    state.turn_ref, state.head = opened.turn_ref, opened.head
    state.start = state.start if opened.ending else None  # for the record of its refusal
    state.version, state.model, state.patches = opened.version, opened.model, opened.patches
    state.agent = opened.agent or state.agent
    state.policy, state.tuning = opened.policy, opened.tuning
    if state.recovery and opened.head:
        state.recovery, state.calls = None, opened.calls
        state.mailbox.received = state.mailbox.read = opened.read
        if not opened.calls:
            turn.next_step_id()
    state.background = opened.background
    if opened.background and opened.calls and not state.calls:
        state.step_id, state.calls, state.steps = opened.head[0], opened.calls, 1
    if opened.joins:
        await signal(opened.joins, JOIN_SIGNAL)
    if opened.waiting and turn.wakes == wakes:
        # The turn ahead wakes it. Its own looks are a fallback, which many turns would make costly.
        stalls = max(stalls, QUICK_STALLS) if opened.is_far_back else stalls
        turn.stall(MAIN, opened.waiting, stalls + 1)
    elif opened.head:
        state.recorded_status = ("running", None)
        status.index(turn, "running")


def reopen(turn: RunningTurn, ending: Ending | None) -> None:
    """After a restore, start a new run that takes all but its counters from the journal."""
    state = turn.state
    if state.lineage or turn.result or not (state.turn_ref or state.recovery):
        return
    kept = {"agent", "conversation_id", "scope", "started_by", "started_at", "hold", "tuning"}
    kept |= {"usage", "working_seconds", "steps", "iterations", "clock_ahead"}
    fresh = State(**{name: getattr(state, name) for name in kept})
    fresh.usage = status.spent(turn)
    fresh.recovery = state.recovery or Recovery(run=workflow.info().run_id, usage=fresh.usage)
    fresh.recovery.ending = turn.ending or ending or fresh.recovery.ending
    workflow.continue_as_new(carry(fresh))


async def renew_if_long(turn: RunningTurn, publisher: Publisher) -> None:
    """Continue as new, if history is long and nothing would be lost."""
    info, state = workflow.info(), turn.state
    length = info.get_current_history_length()
    if length > _LAST_EVENT or info.get_current_history_size() > _LAST_BYTE:
        reason = (
            "The turn's history neared Temporal's limit while children were running, so it could "
            "not continue as new. Start fewer children at once, or send it fewer commands."
        )
        turn.stop(Ending(code="history_limit", reason=reason))
    is_idle = state.pending_requests() or not state.may_step()
    limit = min(state.tuning.history_events, _PARKED_EVENTS) if is_idle else None
    # The SDK can give a live task an older length than a replay of it gets, so the turn counts for
    # itself. Without a position, it is replaying an earlier release, which went by the SDK's.
    length = turn.history_events if state.position else length
    is_long = (
        length >= (limit or state.tuning.history_events) or info.is_continue_as_new_suggested()
    )
    if not is_long or turn.busy or turn.is_closing or not workflow.all_handlers_finished():
        return
    await publisher.publish()
    # A cancel that arrived with a signal is not visible yet, and a new run would lose it. The SDK
    # delivers it before this timer fires.
    await workflow.sleep(0.001)
    if workflow.all_handlers_finished() and not turn.is_closing:
        workflow.continue_as_new(carry(state))
    turn.mark_changed()


async def close_turn(
    turn: RunningTurn, publisher: Publisher, decisions: asyncio.Lock, ending: Ending
) -> TurnResult | None:
    """Running tools are told and finish, a model call is dropped, and children are cancelled."""
    state = turn.state
    turn.stop(ending)
    if ending.status == "cancelled":
        publisher.add(CancelRequested(reason=ending.reason))
    for task in turn.busy.values() if state.head else ():
        task.cancel()
    await publisher.publish()

    def is_quiet() -> bool:
        return not turn.busy and not decisions.locked()

    await workflow.wait_condition(lambda: is_quiet() or status.is_undoing(turn))
    if not is_quiet():  # a descendant undoes its calls, which may take long
        await publisher.publish()
        with turn.clock.waiting():
            await workflow.wait_condition(is_quiet)
    state.timers.clear()
    if not state.turn_ref:
        await _record_refusal(turn, ending)
        return TurnResult(**dict(ending))
    await deferred.record_accepted(turn)
    return await record_ending(turn, ending)


async def record_ending(turn: RunningTurn, ending: Ending) -> TurnResult | None:
    """`None` if calls must be undone first."""
    state = turn.state
    params = CloseInput(
        turn_ref=state.turn_ref,
        step_id=state.step_id,
        head=state.head,
        ending=ending,
        usage=state.usage,
        reply=state.head[0] if state.calls else None,
        calls=state.calls,
        read=state.mailbox.read,
    )
    activity = ActivityCall(CLOSE, params, f"Close the turn: {ending.status}")
    closed = await turn.run_until_done(activity, Closed, even_if_ending=True)
    if closed.undoing:
        state.ending, state.undoing = ending, closed.undoing
        state.final = state.hold = state.question = None
        if closed.undoing.next:
            state.timers.clear()
        return None
    if closed.next_turn:
        await signal(closed.next_turn, WAKE_SIGNAL)
    return closed.result


async def _record_refusal(turn: RunningTurn, ending: Ending) -> None:
    """The turn ends even if the journal is down. A child's cause is in its parent's record."""
    is_listed = ending.code in (UNKNOWN_AGENT, "invalid_input") or ending.status == "cancelled"
    is_busy = ending.code == "conversation_busy"
    patch = "record-busy" if is_busy else "record-refusal"
    if (is_listed or is_busy) and not turn.state.lineage and workflow.patched(patch):
        first_run = workflow.info().first_execution_run_id
        params = RefuseInput(first_run=first_run, start=turn.state.start, ending=ending)
        with suppress(Stalled):
            await turn.run(
                MAIN, ActivityCall(REFUSE, params, "Record why the turn did not start"), Internal
            )
