"""A team's trace, which is read off its transcript: a round's entry, then its members' results."""

from collections.abc import Sequence
from typing import Any

from pydantic_core import from_json
from sqlalchemy import select

from agentturn.agents.shape import Invalid, Shape
from agentturn.agents.team_protocol import Report
from agentturn.contract.base import JsonObject
from agentturn.contract.errors import AgentTurnError
from agentturn.contract.messages import ToolMessage
from agentturn.contract.protocol import Internal
from agentturn.journal import entries, tables, transcripts, turns
from agentturn.journal.entries import Entry
from agentturn.journal.transaction import Transaction

_ROUND = ".round"


class Assigned(Internal):
    """What is kept of an assignment."""

    member: str
    task: str = ""
    data: Any = None
    turn_id: str | None = None
    skipped: str | None = None
    wrapped: bool = False
    """The member was asked for an object with its `answer` and the extras."""
    extras: JsonObject | None = None
    """For a member that could not be asked: the extras that its own output may have."""


def round_entry(slot: str, assigned: Sequence[Assigned]) -> Entry:
    return Entry(id=slot + _ROUND, offstage=True, value=[item.dump() for item in assigned])


def reports(own: Sequence[Entry]) -> list[Report]:
    """The trace in one turn's entries."""
    results = {e.message.call_id: e for e in own if isinstance(e.message, ToolMessage)}
    rounds = (entry.value for entry in own if entry.id.endswith(_ROUND))
    return [
        Report(
            round=number,
            member=item.member,
            task=item.task,
            data=item.data,
            turn_id=item.turn_id,
            **_outcome(item, results.get(item.turn_id or "")),
        )
        for number, assigned in enumerate(rounds, 1)
        for item in map(Assigned.model_validate, assigned)
    ]


def of_turn(tx: Transaction, turn_id: str) -> list[Report]:
    if (turn := turns.find(tx, turn_id)) is None:
        raise AgentTurnError(f"The journal has no turn {turn_id}.", code="not_found")
    if (link := entries.last_link(tx, turn)) is None:
        return []
    column = tables.entries.c
    since = select(column.id).where(column.turn == turn.key, column.key > link.key)
    head = [link.id, *tx.execute(since.where(column.kind == "message")).scalars()]
    return reports(transcripts.load(tx, head, whole=True, only_turn=turn.key))


def _outcome(item: Assigned, result: Entry | None) -> JsonObject:
    if item.skipped is not None:
        return {"status": "skipped", "reason": item.skipped}
    if result is None or result.message is None:
        return {"status": "running"}
    if result.value is None:
        return {"status": "cancelled", "code": "cancelled", "reason": result.message.text}
    outcome = {
        name: result.value[name] for name in ("status", "reason", "code", "seconds", "usage")
    }
    if outcome["status"] != "completed":
        return outcome
    output = result.message.text if result.value["is_text"] else from_json(result.message.text)
    return outcome | _split(item, output)


def _split(item: Assigned, output: Any) -> JsonObject:
    if item.wrapped and isinstance(output, dict) and "answer" in output:
        return {"output": output.pop("answer"), "extras": output}
    if not (item.extras and isinstance(output, dict)):
        return {"output": output}
    extras = {name: output[name] for name in item.extras if name in output}
    try:
        Shape({"properties": item.extras}, "An assignment's extras").parse(extras)
    except Invalid as error:
        reason = f"Its answer has a field that the protocol cannot use: {error}."
        return {"status": "failed", "code": "invalid_output", "reason": reason}
    return {"output": output, "extras": extras}
