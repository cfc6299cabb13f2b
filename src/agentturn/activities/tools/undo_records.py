"""Notes whether a call took effect, in the transactions that record its start and its result."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import Any

from pydantic_core import to_jsonable_python

from agentturn.activities.runtime.plain_data import PastLimit
from agentturn.activities.runtime.storable import as_plain_data, checked_json
from agentturn.activities.tools.recorded_call import RecordedCall
from agentturn.agents.approval import Deny
from agentturn.agents.control import Delegate, TaskComplete
from agentturn.agents.tools.deferred import Deferred
from agentturn.agents.tools.errors import OutcomeUnknown
from agentturn.agents.tools.forms import FormRequired
from agentturn.agents.tools.interruptions import SafeToRunAgain
from agentturn.agents.tools.tool import Tool
from agentturn.contract.base import JsonObject
from agentturn.contract.errors import AgentTurnError
from agentturn.contract.internal.payloads import CallOutcome
from agentturn.contract.requests import Decision
from agentturn.journal.db.transaction import Transaction
from agentturn.journal.turns import undos
from agentturn.journal.turns.turns import StoredTurn
from agentturn.journal.turns.undos import Returned, StoredUndo, UndoableCall
from agentturn.redaction import describe


@dataclass
class Effect:
    """What a tool's own function did in one attempt, whatever middleware then made of it."""

    returned: Returned | None = None
    is_unknown: bool = False
    changed: JsonObject = field(default_factory=dict)

    async def watch(
        self,
        call: RecordedCall,
        tool: Tool,
        arguments: dict[str, Any],
        function: Callable[[], Awaitable[Any]],
    ) -> Any:
        if not (tool.undo or call.planned.undoable):
            return await function()
        recorded, ran = as_data(call.load(tool)), as_data(arguments)
        self.changed = {key: value for key, value in ran.items() if recorded.get(key, ...) != value}
        try:
            value = await function()
        except TaskComplete as done:
            done.output = self._keep(done.output)
            raise
        except PastLimit as error:
            self.returned = Returned(fault=str(error))
            raise
        except BaseException as error:  # a time-out arrives as a cancellation
            is_failure = isinstance(error, Exception)
            self.is_unknown |= not is_failure or isinstance(error, OutcomeUnknown | TimeoutError)
            if isinstance(error, FormRequired) and not isinstance(error, SafeToRunAgain):
                self.is_unknown |= call.is_approved_once
            raise
        self.is_unknown |= isinstance(value, Deferred)  # until its result comes
        if isinstance(value, Deferred | Delegate | Deny):
            return value
        return self._keep(value)

    def _keep(self, value: Any) -> Any:
        """Returns the value with its iterators read, since they can be read only once."""
        what = "The call's result"
        try:
            value = as_plain_data(value, what)
            data = to_jsonable_python(value, by_alias=False, round_trip=True)
            self.returned = Returned(value=checked_json(data, what))
        except PastLimit as error:
            self.returned = Returned(fault=str(error))
            raise
        except (AgentTurnError, ValueError) as error:
            self.returned = Returned(fault=f"{what} was not kept: {describe(error)}")
        return value


def as_data(arguments: dict[str, Any]) -> JsonObject:
    data: JsonObject = to_jsonable_python(arguments, fallback=repr)
    return data


def note_start(tx: Transaction, turn: StoredTurn, call: RecordedCall) -> None:
    if call.planned.undoable:
        _count_attempts(tx, turn, call, 1)


def note_attempt(
    tx: Transaction, turn: StoredTurn, call: RecordedCall, effect: Effect, outcome: CallOutcome
) -> None:
    if effect.returned:
        note_success(tx, turn, call, effect.returned, outcome, effect.changed)
    elif call.planned.undoable and (effect.is_unknown or outcome.child):
        _count_attempts(tx, turn, call, 0, effect.changed)
    elif call.planned.undoable:
        _count_attempts(tx, turn, call, -1)


def note_outside_result(
    tx: Transaction, turn: StoredTurn, call: RecordedCall, value: Any, outcome: CallOutcome
) -> None:
    """A person or a child turn says that the call succeeded."""
    if call.planned.undoable:
        note_success(tx, turn, call, Returned(value=value), outcome)


def note_decision(
    tx: Transaction,
    turn: StoredTurn,
    call: RecordedCall,
    decision: Decision | None,
    outcome: CallOutcome,
) -> None:
    if decision and decision.values is not None:
        note_outside_result(tx, turn, call, decision.values["result"], outcome)
    elif decision:
        note_failure(tx, call)


def note_failure(tx: Transaction, call: RecordedCall) -> None:
    """A person or a child turn says that the call failed."""
    known = undos.find(tx, call.params.call_id) if call.planned.undoable else None
    if known and not known.call.returned:
        undos.remove(tx, known.call_id)


def note_success(
    tx: Transaction,
    turn: StoredTurn,
    call: RecordedCall,
    returned: Returned,
    outcome: CallOutcome,
    changed: JsonObject | None = None,
) -> None:
    known = undos.find(tx, call.params.call_id)
    if known and (known.state in (undos.UNDONE, undos.SKIPPED) or known.result):
        return
    facts = _facts(call, known, changed)
    facts.returned = returned
    facts.patches += [outcome.patch] if outcome.patch else []
    undos.put(tx, turn, call.params.call_id, call.asked.name, facts, outcome.result)


def _count_attempts(
    tx: Transaction,
    turn: StoredTurn,
    call: RecordedCall,
    more: int,
    changed: JsonObject | None = None,
) -> None:
    known = undos.find(tx, call.params.call_id)
    if known and known.call.returned:
        return
    facts = _facts(call, known, changed)
    facts.attempts = (known.call.attempts if known else 0) + more
    if facts.attempts > 0:
        undos.put(tx, turn, call.params.call_id, call.asked.name, facts)
    else:
        undos.remove(tx, call.params.call_id)


def _facts(
    call: RecordedCall, known: StoredUndo | None, changed: JsonObject | None
) -> UndoableCall:
    if changed is None:  # only the attempt itself knows what ran
        changed = known.call.changed if known else {}
    approvals = [answer.record for answer in call.answers if answer.record.kind == "approval"]
    return UndoableCall(
        arguments=call.arguments,
        written=None if call.written == call.arguments else call.written,
        is_complete=call.completed is not None,
        source=call.reply.sources.get(call.asked.name),
        made_by=known.call.made_by if known else None,
        changed=changed,
        role=next((request.role for request in reversed(approvals) if request.role), None),
        approved_by=call.approved_by,
        timeout=call.planned.timeout,
        task_queue=call.planned.task_queue,
        step=call.params.step,
        usage=call.params.usage,
        patches=list(call.params.patches),
    )
