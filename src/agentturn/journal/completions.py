"""Results for deferred calls whose request is not open, mostly because the tool still runs."""

from agentturn.contract.internal import ids
from agentturn.contract.internal.payloads import StepOutcome, Verdict
from agentturn.contract.messages import AssistantMessage
from agentturn.contract.records import DecisionRecord
from agentturn.contract.requests import ACTIONS, Decision, DecisionOutcome, refused
from agentturn.journal import claims, entries, requests, turns, verdicts
from agentturn.journal.entries import Entry
from agentturn.journal.transaction import Transaction, moment
from agentturn.journal.turns import StoredTurn

NOT_AWAITED = refused(
    "unknown_request",
    "No call waits for a result under this id. Use the ctx.deferred_id of a tool that has started, "
    "and that returns Deferred().",
)


def owner(tx: Transaction, deferred_id: str) -> StoredTurn | None:
    """The turn that made the call."""
    if (place := ids.split_deferred(deferred_id)) is None:
        return None
    reply = entries.find(tx, place[0])
    if reply is None or not isinstance(reply.message, AssistantMessage):
        return None
    return turns.at(tx, reply.turn) if place[1] < len(reply.message.tool_calls) else None


def refusal_of(tx: Transaction, decision: Decision) -> DecisionOutcome | None:
    """Why a result cannot be kept: it is malformed, or its call is yet to be approved."""
    if decision.action not in ACTIONS["deferred"]:
        return refused("wrong_action", "A deferred call takes submit or reject.")
    if decision.values is not None and decision.values.keys() != {"result"}:
        return refused("invalid_values", 'Write the values as {"result": ...}.')
    if owner(tx, decision.request_id) is None:
        return NOT_AWAITED
    call_id = ids.call_of(decision.request_id)
    reply, index = ids.split_call(call_id)
    planned = StepOutcome.model_validate(entries.get(tx, reply).outcome or {}).calls
    if index >= len(planned) or (planned[index].guarded and not claims.started(tx, call_id)):
        return NOT_AWAITED
    return None


def keep(tx: Transaction, turn: StoredTurn, decision: Decision) -> None:
    made = DecisionRecord(decision=requests.storable(decision), at=moment(tx.now))
    entry_id = ids.part(decision.request_id, "kept")
    entries.add_missing(
        tx, turn, Entry(id=entry_id, kind="value", value=made.model_dump(mode="json"))
    )


def kept(tx: Transaction, deferred_id: str) -> DecisionRecord | None:
    entry = entries.find(tx, ids.part(deferred_id, "kept"))
    return DecisionRecord.model_validate(entry.value) if entry else None


def verdict_on(first: DecisionRecord, decision: Decision) -> Verdict:
    """The reply to a decision once `first` is kept. Only a repeat passes."""
    by, command_id = first.decision.by, first.decision.command_id
    if command_id and (command_id, first.decision.action) == (decision.command_id, decision.action):
        return Verdict(accepted=verdicts.accepted(first))
    return Verdict(refusal=refused("already_decided", f"{by} has completed the call already.", by))
