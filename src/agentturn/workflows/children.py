"""Child turns: each is a child workflow, with a share of what its parent may still spend."""

from collections.abc import Callable

from agentturn.contract.protocol import LINEAGE, Call, Child, Lineage, Report
from agentturn.contract.turn import PlanTask, TurnResult, Usage
from agentturn.workflows import budget
from agentturn.workflows.launching import run_child
from agentturn.workflows.notices import tell
from agentturn.workflows.turn import Turn


def launch(turn: Turn, index: int, child: Child, shares: int) -> None:
    state, call = turn.state, turn.state.calls[index]
    launched = len(turn.children) + sum(bool(other.child_result) for other in state.calls)
    if state.policy.max_depth == 0:
        _refuse(turn, call, "max_depth", "Turns may not nest any deeper (policy.max_depth).")
    elif launched >= state.policy.max_children:
        reason = f"One step may start {state.policy.max_children} children (policy.max_children)."
        _refuse(turn, call, "max_children", reason)
    elif ending := budget.out_of_tokens(state, needs_more=True):
        turn.stop(ending)
    else:
        turn.children[child.turn_id] = budget.allowance(state, turn.children.values(), shares)
        turn.start(index, lambda: _run(turn, call, child))


def _refuse(turn: Turn, call: Call, code: str, reason: str) -> None:
    _finish(turn, call, TurnResult(status="failed", code=code, reason=reason))
    turn.touch()


async def _run(turn: Turn, call: Call, child: Child) -> None:
    lineage = Lineage(
        ancestors=turn.path,
        parent=turn.state.turn,
        spec=child.spec,
        allowance=turn.children[child.turn_id],
    )
    start = {"agent": child.agent, "version": child.version, "input": child.preview}
    result, _ = await run_child(child.turn_id, start | {LINEAGE: lineage.dump()})
    if (last := turn.reports.get(child.turn_id)) and result.usage == Usage():
        result = last.result or result.model_copy(update={"usage": last.usage})
    below = [report for report in turn.reports.values() if child.turn_id in report.path]
    for report in below:
        del turn.reports[report.path[-1]]
    del turn.children[child.turn_id]
    _finish(turn, call, result)
    for report in below:
        if report.pending:  # a terminated turn cannot withdraw its requests itself
            await tell(turn.path[:-1], Report(path=report.path))


def _finish(turn: Turn, call: Call, result: TurnResult) -> None:
    turn.state.usage += result.usage
    call.child_result = result.model_copy(update={"output": None})
    status = "failed"
    if result.status == "completed" or (turn.ending and result.status == "cancelled"):
        status = result.status
    _mark(turn, lambda task: bool(call.child and task.id == call.child.task), status=status)


def close_plan(turn: Turn) -> None:
    """The turn has ended, so the tasks that have not run never will."""
    _mark(turn, lambda task: task.status in ("pending", "running"), status="skipped", turn_id=None)


def _mark(turn: Turn, which: Callable[[PlanTask], bool], **changes: str | None) -> None:
    if plan := turn.state.plan:
        tasks = [task.model_copy(update=changes) if which(task) else task for task in plan.tasks]
        turn.state.plan = plan.model_copy(update={"tasks": tasks})


def take_report(turn: Turn, report: Report) -> None:
    """A report from below a child that has ended is late, and revives nothing."""
    if any(turn_id in turn.children for turn_id in report.path):
        turn.reports[report.path[-1]] = report
        turn.touch()
