"""A step that replaces those that a restore has lost. Each of its calls counts as started."""

from dataclasses import dataclass, field

from agentturn.contract.base import JsonObject
from agentturn.contract.events import Event, ToolCalled
from agentturn.contract.internal import ids
from agentturn.contract.internal.payloads import CallOutcome, CallState
from agentturn.contract.internal.pending import PendingRequest
from agentturn.contract.limits import INLINE_BYTES
from agentturn.contract.messages import ToolCall, ToolMessage
from agentturn.contract.requests import OUTCOME_SCHEMA
from agentturn.journal.db.transaction import Transaction
from agentturn.journal.recovery.calls import Call
from agentturn.journal.requests import claims, new
from agentturn.journal.turns import entries, undos
from agentturn.journal.turns.closing import result_event
from agentturn.journal.turns.entries import Entry
from agentturn.journal.turns.turns import StoredTurn


@dataclass
class LostStep:
    turn: StoredTurn
    step_id: str
    patches: list[str]
    asks: bool
    """Whether a person is asked about each call. If not, the record says what history shows."""
    asked: list[ToolCall] = field(default_factory=list)
    planned: list[CallState] = field(default_factory=list)
    entries: list[Entry] = field(default_factory=list)
    events: list[Event] = field(default_factory=list)

    def add(self, tx: Transaction, call: Call) -> None:
        index, tool = len(self.asked), call.planned.tool
        call_id, arguments = ids.call(self.step_id, index), call.arguments
        if arguments is None:  # no tool takes this, so the call cannot run again on a guess
            arguments = {"$lost": call.planned.preview}
        asked = ToolCall(id=f"call_{ids.digest_of(call_id)[:24]}", name=tool, arguments=arguments)
        shown, large = entries.referenced(ids.part(call_id, "arguments"), arguments, INLINE_BYTES)
        self.entries += large
        self.events.append(ToolCalled(call_id=call_id, tool=tool, arguments=shown))
        planned = CallState(
            **call.planned.model_dump(include={"tool", "undoable", "timeout", "task_queue"}),
            guarded=True,
            counted=True,
        )
        if call.is_recorded or not self.asks:
            planned.result = self._give_result(call, call_id, asked, index)
        else:
            claims.take(tx, self.turn, call_id, 0)
            planned.pending = self._request(call, call_id, arguments)
            self.entries += new.move_out_large_fields(planned.pending, INLINE_BYTES)
        if planned.undoable and not (call.is_recorded or call.undo):
            self._note_undoable(tx, call, call_id, arguments)
        self.asked.append(asked)
        self.planned.append(planned)

    def _give_result(self, call: Call, call_id: str, asked: ToolCall, index: int) -> str:
        text = (
            call.result if call.is_recorded else f"The record of this call was lost. {_known(call)}"
        )
        message = ToolMessage(call_id=asked.id, name=asked.name, content=text or "")
        entry = Entry(id=ids.result(self.step_id, index), message=message)
        entry.outcome = CallOutcome(result=entry.id).dump()
        self.entries.append(entry)
        self.events.append(result_event(call_id, entry.id, message))
        return entry.id

    def _request(self, call: Call, call_id: str, arguments: JsonObject) -> PendingRequest:
        """Asks what became of the call. It goes to the role that approved the call."""
        approval = call.approvals[-1] if call.approvals else None
        where = "" if call.turn_id == self.turn.id else f" in the turn {call.turn_id}"
        is_own = call.agent == self.turn.agent  # or else a tool of that name is another tool
        choices = "Check, then record what happened, run it again, or report it as failed."
        if not is_own:
            choices = (
                f"It cannot be run again here, since {call.agent or 'another agent'} made the "
                "call. Check, then record what happened or report it as failed."
            )
        pending = new.request(
            new.Place(self.turn.id, call_id, 0),
            kind="unknown_outcome",
            message=(
                f"{call.planned.tool} may have run{where}, and a restore has lost its record. "
                f"{_known(call)} {choices}"
            ),
            role=next((known.role for known in reversed(call.approvals) if known.role), None),
            tool=call.planned.tool,
            arguments=arguments,
            schema=OUTCOME_SCHEMA,
        )
        if not is_own:
            pending.update(actions=["submit", "reject"])
        if approval:
            new.require_approvals(pending, approval.approvals, allow_starter=approval.allow_starter)
        return pending

    def _note_undoable(
        self, tx: Transaction, call: Call, call_id: str, arguments: JsonObject
    ) -> None:
        facts = undos.UndoableCall(
            arguments=arguments,
            made_by=(call.agent, call.version) if call.agent and call.version else None,
            role=call.approvals[-1].role if call.approvals else None,
            timeout=call.planned.timeout,
            task_queue=call.planned.task_queue,
            step=0,
            patches=self.patches,
            attempts=1,
        )
        undos.put(tx, self.turn, call_id, call.planned.tool, facts)


def _known(call: Call) -> str:
    undone = " Its undo was started afterwards." if call.undo else ""
    if call.result is None:
        return f"Whether it took effect is unknown.{undone}"
    return f'Temporal has a result or error for it that begins: "{call.result}".{undone}'
