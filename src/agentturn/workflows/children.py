"""Child turns: each is a child workflow, with a share of what its parent may still spend."""

import asyncio
from collections.abc import Callable

from temporalio import workflow

from agentturn.contract.base import JsonObject
from agentturn.contract.internal.names import LINEAGE
from agentturn.contract.internal.payloads import CallState, Child, DescendantStatus, Lineage
from agentturn.contract.turn import PlanTask, TurnResult, Usage
from agentturn.workflows import budget
from agentturn.workflows.child_workflow import run_child
from agentturn.workflows.publisher import send_status, signal
from agentturn.workflows.turn import RunningTurn


def launch(turn: RunningTurn, index: int, child: Child, shares: int) -> None:
    state, call = turn.state, turn.state.calls[index]
    launched = len(turn.children) + sum(bool(other.child_result) for other in state.calls)
    if state.policy.max_depth == 0:
        _refuse(turn, call, "max_depth", "Turns may not nest any deeper (policy.max_depth).")
    elif launched >= state.policy.max_children:
        reason = f"One step may start {state.policy.max_children} children (policy.max_children)."
        _refuse(turn, call, "max_children", reason)
    elif ending := budget.out_of_budget(state, needs_more=True):
        turn.stop(ending)
    else:
        turn.children[child.turn_id] = budget.allowance(state, turn.children.values(), shares)
        turn.start(index, lambda: _run(turn, call, child))


def _refuse(turn: RunningTurn, call: CallState, code: str, reason: str) -> None:
    _finish(turn, call, TurnResult(status="failed", code=code, reason=reason))
    turn.mark_changed()


async def _run(turn: RunningTurn, call: CallState, child: Child) -> None:
    lineage = Lineage(
        ancestors=turn.path,
        parent=turn.state.turn_ref,
        spec=child.spec,
        allowance=turn.children[child.turn_id],
        hold=turn.state.tree_hold,
    )
    start: JsonObject = {"agent": child.agent, "version": child.version, "input": child.preview}
    start |= turn.state.model_dump(include={"scope", "started_by"}, exclude_defaults=True)
    started = asyncio.Event()
    passing = asyncio.create_task(_pass_down(turn, child.turn_id, started, turn.for_children))
    try:
        start |= {LINEAGE: lineage.dump()}
        result, _ = await run_child(child.turn_id, start, on_start=started.set)
    finally:
        passing.cancel()
    if (last := turn.reports.get(child.turn_id)) and result.usage == Usage():
        result = last.result or result.model_copy(update={"usage": last.usage})
    below = [report for report in turn.reports.values() if child.turn_id in report.path]
    for report in below:
        del turn.reports[report.path[-1]]
    del turn.children[child.turn_id]
    _finish(turn, call, result)
    for report in below:
        if report.requests:  # a terminated turn cannot withdraw its requests itself
            await send_status(turn.path[:-1], DescendantStatus(path=report.path))


async def _pass_down(
    turn: RunningTurn, child_id: str, started: asyncio.Event, told: object
) -> None:
    """Send a child each pause or resume of the tree, in order, once it can receive one."""

    def has_news() -> bool:
        return started.is_set() and turn.for_children is not told

    while True:
        await workflow.wait_condition(has_news)
        told = command = turn.for_children
        if command:
            await signal(child_id, *command)


def _finish(turn: RunningTurn, call: CallState, result: TurnResult) -> None:
    turn.state.usage += result.usage
    call.child_result = result.model_copy(update={"output": None, "undos": [], "undos_omitted": 0})
    status = "failed"
    if result.status == "completed" or (turn.ending and result.status == "cancelled"):
        status = result.status
    _mark(turn, lambda task: bool(call.child and task.id == call.child.task), status=status)


def close_plan(turn: RunningTurn) -> None:
    """The turn has ended, so the tasks that have not run never will."""
    _mark(turn, lambda task: task.status in ("pending", "running"), status="skipped", turn_id=None)


def _mark(turn: RunningTurn, which: Callable[[PlanTask], bool], **changes: str | None) -> None:
    if plan := turn.state.plan:
        tasks = [task.model_copy(update=changes) if which(task) else task for task in plan.tasks]
        turn.state.plan = plan.model_copy(update={"tasks": tasks})


def take_status(turn: RunningTurn, report: DescendantStatus) -> None:
    """A status from below a child that has ended is ignored, or its requests would reappear."""
    if any(turn_id in turn.children for turn_id in report.path):
        turn.reports[report.path[-1]] = report
        turn.mark_changed()
