"""The calls of one reply: run in the model's order as they are cleared."""

from functools import partial
from itertools import takewhile

from agentturn.contract.protocol import SETTLE, TOOL, Call, CallOutcome
from agentturn.workflows import budget, children
from agentturn.workflows.dispatch import Job
from agentturn.workflows.turn import Turn


def start_calls(turn: Turn) -> None:
    """Start every call that nothing holds back."""
    state = turn.state
    for index, call in state.unfinished():
        if _is_decided(turn, call) and turn.can_start(index):
            turn.start(index, partial(_settle, turn, index))
    waiting = list(state.unfinished())
    front = list(takewhile(lambda item: item[1].parallel, waiting)) or waiting[:1]
    front = [(index, call) for index, call in front if not (state.final or _is_decided(turn, call))]
    for index, call in front:
        if turn.ending or not turn.can_start(index):
            continue
        if call.child:
            shares = sum(not (c.child and c.child.turn_id in turn.children) for _, c in front)
            children.launch(turn, index, call.child, shares)
        elif ending := budget.out_of_tokens(state, needs_more=False) or (
            budget.out_of_tool_calls(state) if call.is_chargeable else None
        ):
            turn.stop(ending)
        elif not call.asking:
            state.usage = state.usage.model_copy(
                update={"tool_calls": state.usage.tool_calls + call.is_chargeable}
            )
            call.counted = True
            turn.start(index, partial(_run_tool, turn, index))


def _is_decided(turn: Turn, call: Call) -> bool:
    """Whether its result is known without running the tool."""
    is_open = call.asking and call.asking.request.request_id in turn.state.published
    return bool(call.overruled or call.child_result or (turn.state.final and not is_open))


async def _run_tool(turn: Turn, index: int) -> None:
    call = turn.state.calls[index]
    job = Job(
        activity=TOOL,
        given=turn.state.call_input(index),
        summary=f"Tool {call.tool}",
        local=call.local,
        timeout=call.timeout,
        task_queue=call.task_queue,
    )
    _apply(turn, index, await turn.run(index, job, CallOutcome))


async def _settle(turn: Turn, index: int) -> None:
    call, given = turn.state.calls[index], turn.state.call_input(index)
    if call.child and call.child_result:
        given.child, given.child_result = call.child, call.child_result
    given.skipped = not (call.overruled or call.child_result) or bool(turn.state.final)
    job = Job(activity=SETTLE, given=given, summary=f"Result of {call.tool}")
    _apply(turn, index, await turn.run(index, job, CallOutcome))


def _apply(turn: Turn, index: int, outcome: CallOutcome) -> None:
    state, call = turn.state, turn.state.calls[index]
    state.usage += outcome.usage
    call.result, call.asking = outcome.result, outcome.asking
    if outcome.child:
        call.child, call.overruled = outcome.child, False
    if outcome.patch:
        state.patches.append(outcome.patch)
    if outcome.final:
        state.final = state.final or outcome.result
    if outcome.backoff:
        call.retries += 1
        turn.back_off(index, outcome.backoff)
    turn.stop(outcome.ending)
