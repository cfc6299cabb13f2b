"""The turn loop.

Each pass starts whatever the state allows, says what the turn now waits for, and sleeps until
something changes. All progress is in the state, so a new run can take up the loop at its top.
"""

from functools import partial

from agentturn.contract.protocol import STEP, Ending, StepInput, StepOutcome
from agentturn.workflows import budget
from agentturn.workflows.calls import start_calls
from agentturn.workflows.clock import Clock
from agentturn.workflows.desk import Desk
from agentturn.workflows.dispatch import Job
from agentturn.workflows.lifecycle import open_turn, renew_if_long
from agentturn.workflows.notices import Notices
from agentturn.workflows.state import MAIN
from agentturn.workflows.turn import Turn


async def run_loop(turn: Turn, desk: Desk, notices: Notices) -> Ending:
    state, clock = turn.state, Clock(turn)
    while True:
        seen = turn.changes
        if turn.crash:
            raise turn.crash
        turn.stop(clock.run_out())
        if state.calls and all(call.result for call in state.calls) and not turn.busy:
            state.head += [call.result for call in state.calls if call.result]
            state.calls, state.late = [], []
            turn.next_slot()
        await desk.tidy()
        await renew_if_long(turn, notices)

        if turn.ending:
            return turn.ending
        if state.calls:
            start_calls(turn)
        elif turn.can_start(MAIN):
            if not state.head:
                turn.start(MAIN, partial(open_turn, turn))
            elif state.final:
                turn.start(MAIN, partial(take_step, turn))
            elif ending := budget.out_of_steps(state):
                return ending
            elif state.may_step():
                turn.start(MAIN, partial(take_step, turn))

        await notices.publish()
        await clock.wait(seen)


async def take_step(turn: Turn) -> None:
    """One model call or launch of children. With a tool's final answer, only its recording."""
    state = turn.state
    given = StepInput(
        turn=state.turn,
        slot=state.slot,
        head=state.head,
        step=state.steps + 1,
        patches=state.patches,
        usage=state.usage,
        retries=state.retries,
        repairs=state.repairs,
        final=state.final,
        stalled=MAIN in state.timers,
    )
    job = Job(
        activity=STEP,
        given=given,
        summary="Answer" if state.final else f"Step {given.step}: {state.model}",
        local=bool(state.final),
        timeout=state.policy.model_timeout_seconds,
        droppable=True,
    )
    outcome = await turn.run(MAIN, job, StepOutcome)
    state.usage += outcome.usage
    if outcome.backoff:
        state.retries += 1
        turn.back_off(MAIN, outcome.backoff)
        return
    state.head, state.calls, state.patches = outcome.head, outcome.calls, outcome.patches
    state.plan = outcome.plan or state.plan
    state.retries, state.final = 0, None
    if outcome.counts:
        state.steps += 1
        state.iterations += min(outcome.usage.model_calls, 1)
        state.credits = max(state.credits - 1, 0)
    if outcome.counts or outcome.repair:
        state.repairs = state.repairs + 1 if outcome.repair else 0
    turn.stop(outcome.ending)
    if state.calls:
        turn.stop(budget.out_of_tokens(state, needs_more=False))
    else:
        turn.next_slot()
