"""What a turn says about itself: in its snapshot, in the Web UI and in search attributes."""

import json
from collections.abc import Sequence

from pydantic_core import to_json
from temporalio import workflow
from temporalio.common import SearchAttributeKey

from agentturn.contract.base import preview
from agentturn.contract.internal.clock import ClockReading
from agentturn.contract.internal.names import SEARCH_ATTRIBUTES
from agentturn.contract.limits import KB, PREVIEW_CHARS
from agentturn.contract.requests import Request, actions_of
from agentturn.contract.turn import Snapshot, Usage
from agentturn.workflows.state import JOURNAL
from agentturn.workflows.turn import RunningTurn

_SNAPSHOT_BYTES = 768 * KB
_EXAMPLE_VALUES = {
    "question": {"text": "..."},
    "reply": {"text": "...", "hand_back": False},
    "deferred": {"result": "..."},
    "client_tool": {"result": "..."},
}


def own_requests(turn: RunningTurn) -> list[Request]:
    requests = (pending.request for pending in turn.state.pending_requests().values())
    return [] if turn.is_closing else [r for r in requests if r.request_id in turn.state.published]


def descendants_requests(turn: RunningTurn) -> list[Request]:
    requests = (request for report in turn.reports.values() for request in report.requests)
    return [request for request in requests if not turn.ending or _is_for_undo(request)]


def _is_for_undo(request: Request) -> bool:
    return request.kind == "undo_failed" or bool(request.actions)


def is_undoing(turn: RunningTurn) -> bool:
    """Whether it undoes calls, or is ending and has a descendant that began to."""
    has_begun = turn.state.undoing or turn.state.recorded_status[0] == "undoing"
    return bool(turn.ending and (has_begun or any(r.is_undoing for r in turn.reports.values())))


def spent(turn: RunningTurn) -> Usage:
    """With what live children have reported so far."""
    reported = (turn.reports[child].usage for child in turn.children if child in turn.reports)
    return sum(reported, turn.state.usage)


def current_status(turn: RunningTurn, requests: Sequence[Request]) -> tuple[str, str | None]:
    """The status, and the reason for it."""
    state = turn.state
    stall = state.stall()
    if not state.head:
        return "ready", stall
    if turn.ending and is_undoing(turn):
        asked = preview(requests[0].message, 500) if requests else None
        return "undoing", stall or asked or f"Undoing its calls. {turn.ending.reason or ''}".strip()
    if turn.ending:
        return "running", stall or f"Finishing what is running. {turn.ending.reason or ''}".strip()
    if len(turn.busy) > len(turn.children):
        return "running", stall
    if requests:
        first = next((r for r in requests if r.kind == "approval"), requests[0])
        status = "waiting_for_approval" if first.kind == "approval" else "waiting_for_user"
        return status, stall or preview(first.message, 500)
    if turn.children and state.tree_hold:
        return "paused", state.tree_hold
    if turn.children:
        return "waiting_for_child", stall or preview(f"Waiting for {', '.join(turn.children)}", 500)
    if state.hold and not (state.calls or state.final or state.allowed_steps):
        return state.hold
    if state.background and (due_at := state.background.due_at):
        return "scheduled", stall or f"It is due at {due_at.isoformat(timespec='seconds')}."
    if state.timers and not stall:
        return "retry_scheduled", next(iter(state.timers.values())).reason
    return "running", stall


def is_working(turn: RunningTurn) -> bool:
    status, _ = current_status(turn, own_requests(turn))
    if turn.state.stall():
        return False
    if status == "waiting_for_child":
        return not descendants_requests(turn)
    return status in ("running", "retry_scheduled")


def snapshot(turn: RunningTurn) -> Snapshot:
    requests = own_requests(turn)
    result = turn.result
    status, reason = (result.status, result.reason) if result else current_status(turn, requests)
    if not result and (journal := turn.state.timers.get(JOURNAL)):
        reason = journal.reason  # whatever else it waits for, it needs the journal first
    return Snapshot(
        status=status,
        reason=reason,
        usage=result.usage if result else spent(turn),
        pending=[*requests, *descendants_requests(turn)],
        plan=turn.state.plan,
        undoing=turn.state.undoing.progress if turn.state.undoing and not result else None,
    )


def clock_reading(turn: RunningTurn) -> ClockReading:
    state, now, waits = turn.state, turn.clock.now(), turn.clock.waits
    is_quiet = len(turn.busy) <= len(turn.children) and workflow.all_handlers_finished()
    is_overdue = any(due and due <= now for due in waits)  # its timer is about to fire
    return ClockReading(
        can_move=state.tuning.clock_can_move,
        is_open=bool(state.turn_ref),
        ahead=state.clock_ahead,
        is_idle=bool(waits and not (turn.activities or is_overdue) and (is_quiet or state.stall())),
        due_in=min((due - now for due in waits if due and due > now), default=None),
        children=list(turn.children),
        changes=turn.changes,
    )


def within_a_payload(now: Snapshot) -> Snapshot:
    """Many descendants' requests can outgrow a query's answer. The journal has each one whole."""
    room, pending = _SNAPSHOT_BYTES, []
    for request in now.pending:
        for name in ("arguments", "schema_", "changes"):
            size = len(data := to_json(getattr(request, name)))
            if size <= max(room, PREVIEW_CHARS):
                room -= size
                continue
            start = preview(data[:1000].decode(errors="ignore"))
            reference = {"$journal": request.request_id, "bytes": size, "preview": start}
            request = request.model_copy(update={name: reference})
        pending.append(request)
    return now.model_copy(update={"pending": pending})


def show_details(turn: RunningTurn) -> None:
    now = snapshot(turn)
    lines = [f"**{now.status}**, step {turn.state.steps}"]
    if now.reason:
        lines.append(_as_code(now.reason))
    for request in now.pending[:10]:
        signals = " or ".join(f"`{action}`" for action in actions_of(request))
        body: dict[str, object] = {"request_id": request.request_id, "by": "YOUR NAME"}
        if "approve" not in actions_of(request):
            body["values"] = _EXAMPLE_VALUES.get(request.kind, {})
        lines.append(
            f"- {request.kind} {_as_code(request.message)}: "
            f"signal {signals} with `{json.dumps(body)}`"
        )
    if turn.state.hold and not turn.result:
        lines.append("Signal `resume` to go on, or `step` to take one step.")
    workflow.set_current_details("\n\n".join(lines))


def _as_code(text: str) -> str:
    """Text that the Web UI will not read as Markdown."""
    return "`" + " ".join(preview(text, 300).replace("`", "'").split()) + "`"


def index(turn: RunningTurn, status: str) -> None:
    if turn.state.tuning.searchable:
        values = (turn.state.agent, status, turn.state.conversation_id)
        workflow.upsert_search_attributes(
            [
                SearchAttributeKey.for_keyword(name).value_set(value)
                for name, value in zip(SEARCH_ATTRIBUTES, values, strict=True)
                if value
            ]
        )
