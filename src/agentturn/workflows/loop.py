"""The turn loop.

Each pass starts whatever the state allows, says what the turn now waits for, and sleeps until
something changes. All progress is in the state, so a new run can take up the loop at its top.
"""

from functools import partial

from agentturn.contract.internal.names import STEP
from agentturn.contract.internal.payloads import Background, Ending, StepInput
from agentturn.workflows import budget, status
from agentturn.workflows.calls import start_calls
from agentturn.workflows.commands import Commands
from agentturn.workflows.dispatch import ActivityCall
from agentturn.workflows.lifecycle import open_turn, renew_if_long
from agentturn.workflows.publisher import Publisher
from agentturn.workflows.state import MAIN
from agentturn.workflows.steering import Steering
from agentturn.workflows.timers import Timers
from agentturn.workflows.turn import RunningTurn


async def run_loop(
    turn: RunningTurn, commands: Commands, publisher: Publisher, steering: Steering
) -> Ending:
    state, timers = turn.state, Timers(turn)
    while True:
        seen = turn.changes
        if turn.crash:
            raise turn.crash
        turn.stop(timers.check_limits())
        if state.calls and all(call.result for call in state.calls) and not turn.busy:
            state.head += [call.result for call in state.calls if call.result]
            state.calls, state.late_results, state.early_results = [], [], []
            turn.next_step_id()
        await commands.update_requests()
        await renew_if_long(turn, publisher)

        if turn.ending:
            return turn.ending
        if state.calls:
            start_calls(turn)
        elif turn.can_start(MAIN):
            if not state.head:
                turn.start(MAIN, partial(open_turn, turn))
            elif state.background:
                turn.stop(_if_due(turn, state.background))
            elif state.final:
                turn.start(MAIN, partial(take_step, turn, steering))
            elif ending := budget.out_of_steps(state):
                return ending
            elif state.may_step():
                turn.start(MAIN, partial(take_step, turn, steering))

        await publisher.publish()
        commands.notice_late_results()
        await timers.wait(seen)


def _if_due(turn: RunningTurn, background: Background) -> Ending | None:
    """A background call's turn ends once the call has, and a reminder's when its time has come."""
    is_early = background.due_at and background.due_at > turn.clock.now()
    return Ending(status="completed") if turn.state.may_step() and not is_early else None


async def take_step(turn: RunningTurn, steering: Steering) -> None:
    """One model call or launch of children. With a tool's final answer, only its recording."""
    state = turn.state
    params = StepInput(
        turn_ref=state.turn_ref,
        step_id=state.step_id,
        head=state.head,
        step=state.steps + 1,
        patches=state.patches,
        usage=state.usage,
        retries=state.retries,
        repairs=state.repairs,
        final=state.final,
        stalled=MAIN in state.timers,
    )
    activity = ActivityCall(
        STEP,
        params,
        "Record the answer" if state.final else f"Step {params.step}: {state.model}",
        local=bool(state.final),
        timeout=state.policy.model_timeout_seconds,
        droppable=True,
    )
    outcome = await steering.step_or_read(activity)
    state.usage += outcome.usage
    if outcome.backoff:
        state.retries += 1
        turn.back_off(MAIN, outcome.backoff)
        return
    if outcome.sign_in:
        state.question = outcome.sign_in
        return
    state.head, state.calls, state.patches = outcome.head, outcome.calls, outcome.patches
    state.plan = outcome.plan or state.plan
    if taker := outcome.next_agent:
        state.turn_ref, state.agent, state.version = taker.turn_ref, taker.agent, taker.version
        state.model, state.policy = taker.model, taker.policy
        status.index(turn, state.recorded_status[0] or "running")
    state.retries, state.final = state.retries if outcome.read else 0, None
    if outcome.counts:
        state.steps += 1
        state.iterations += min(outcome.usage.model_calls, 1)
        state.allowed_steps = max(state.allowed_steps - 1, 0)
    if outcome.counts or outcome.repair:
        state.repairs = state.repairs + 1 if outcome.repair else 0
    turn.stop(outcome.ending)
    if state.calls:
        turn.stop(budget.out_of_budget(state, needs_more=False))
    else:
        turn.next_step_id()
