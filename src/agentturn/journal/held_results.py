"""Results that the console takes before a tool has returned, and so before its role is known.

Each is held with its sender's roles. When the tool returns `Deferred`, the first whose sender has
the role is kept as the call's.
"""

from collections.abc import Collection

from agentturn.contract.events import CommandRefused
from agentturn.contract.internal import ids
from agentturn.contract.internal.payloads import CallOutcome, Internal
from agentturn.contract.requests import Decision, DecisionOutcome, Request, refused
from agentturn.contract.turn import TERMINAL
from agentturn.journal import closing, completions, entries, requests, turns
from agentturn.journal.entries import Entry
from agentturn.journal.transaction import Transaction
from agentturn.journal.turns import StoredTurn

_HELD = DecisionOutcome(
    outcome="queued",
    reason="The tool has not returned yet. This counts if it then names a role of yours.",
)


class _Held(Internal):
    decision: Decision
    roles: list[str] | None
    """`None` stands for every role."""

    def has(self, role: str | None) -> bool:
        return role is not None and (self.roles is None or role in self.roles)


def hold(
    tx: Transaction, decision: Decision, roles: Collection[str] | None
) -> DecisionOutcome | Request | None:
    """If the tool has returned, its request instead. `None` if there is no such call."""
    deferred_id = decision.request_id
    if (turn := completions.owner(tx, deferred_id)) is None:
        return None
    turn.lock(tx)
    if request := _request(tx, deferred_id):
        return request
    if roles is not None and not roles:
        return None
    if first := completions.kept(tx, deferred_id):
        return completions.verdict_on(first, decision).outcome
    if refusal := completions.refusal_of(tx, decision) or _too_late(tx, turn, deferred_id):
        return refusal
    earlier = _held(tx, deferred_id)
    if decision.command_id and any(held.decision == decision for held in earlier):
        return _HELD
    # Only a result that could be the first for some role is held, which limits their number.
    if earlier and all(any(held.has(role) for held in earlier) for role in roles or ()):
        return refused("already_queued", "An earlier result already waits for the tool to return.")
    new = _Held(decision=decision, roles=None if roles is None else sorted(roles))
    entry = Entry(id=ids.held(deferred_id, len(earlier)), kind="value", value=new.dump())
    entries.add(tx, turn, entry)
    return _HELD


def judge(
    tx: Transaction, turn: StoredTurn, request: Request, result_id: str
) -> tuple[bool, list[CommandRefused]]:
    """The tool has returned. Gives whether a held result is now kept, and the others' refusals."""
    deferred_id, refusals = request.request_id, []
    pointer = Entry(id=ids.part(deferred_id, "returned"), kind="value", value=result_id)
    entries.add_missing(tx, turn, pointer)
    waiting = _held(tx, deferred_id)
    for held in waiting:
        decision = held.decision
        if not held.has(request.role):
            code, reason = "role_required", "Its sender does not have the role that the tool named."
        else:
            completions.keep(tx, turn, decision)
            first = completions.kept(tx, deferred_id)
            if first is None or first.decision == decision:
                continue
            code, reason = "already_decided", f"{first.decision.by} has completed the call already."
        about = {"command": decision.action, "request_id": deferred_id, "by": decision.by}
        refusals.append(CommandRefused.model_validate(about | {"code": code, "reason": reason}))
    return len(refusals) < len(waiting), refusals


def _held(tx: Transaction, deferred_id: str) -> list[_Held]:
    found: list[_Held] = []
    while entry := entries.find(tx, ids.held(deferred_id, len(found))):
        found.append(_Held.model_validate(entry.value))
    return found


def _request(tx: Transaction, deferred_id: str) -> Request | None:
    """The workflow opens it a moment after the tool has returned."""
    if known := requests.find(tx, deferred_id):
        return known.record
    if pointer := entries.find(tx, ids.part(deferred_id, "returned")):
        pending = CallOutcome.model_validate(entries.get(tx, pointer.value).outcome).pending
        return pending.request if pending else None
    return None


def _too_late(tx: Transaction, turn: StoredTurn, deferred_id: str) -> DecisionOutcome | None:
    if turns.run_state(tx, turn).status in (*TERMINAL, "undoing"):
        return refused("turn_ended", "The turn has ended.")
    call_id = ids.call_of(deferred_id)
    has_result = closing.recorded_result(tx, call_id, ids.result(*ids.split_call(call_id)))
    return completions.NOT_AWAITED if has_result else None
