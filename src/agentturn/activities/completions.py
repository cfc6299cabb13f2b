"""Keeps a result that comes before its call's request is open, and hands it to the call later."""

from agentturn.activities.runtime.runtime import Runtime, current_run
from agentturn.contract.internal import ids
from agentturn.contract.internal.payloads import Answer, DecideInput, Verdict
from agentturn.contract.requests import Decision
from agentturn.journal import completions, requests
from agentturn.journal.completions import NOT_AWAITED
from agentturn.journal.transaction import Transaction
from agentturn.journal.turns import StoredTurn


async def keep(runtime: Runtime, params: DecideInput) -> Verdict:
    return await runtime.journal.write(_keep, await runtime.turn(params.turn_ref), params)


def _keep(tx: Transaction, turn: StoredTurn, params: DecideInput) -> Verdict:
    decision = params.decision
    assert decision
    turn.lock(tx)
    if refusal := completions.refusal_of(tx, decision):
        return Verdict(refusal=refusal)
    completions.keep(tx, turn, decision)
    first = completions.kept(tx, params.request_id)
    assert first
    is_first = first.decision == requests.storable(decision)
    return Verdict() if is_first else completions.verdict_on(first, decision)


async def hand_over(runtime: Runtime, params: DecideInput) -> Verdict:
    """Close the call's request, deferred or of an unknown outcome, with the result that is kept."""
    turn = await runtime.turn(params.turn_ref)
    return await runtime.journal.write(_hand_over, turn, params, current_run())


def _hand_over(tx: Transaction, turn: StoredTurn, params: DecideInput, run: str) -> Verdict:
    assert params.pending
    turn.lock(tx)
    requests.open_request(tx, turn, params.pending, run)
    known = requests.find(tx, params.request_id)
    made = completions.kept(tx, ids.deferred(ids.call_of(params.request_id)))
    assert known and made
    if known.answer and known.closed_run == run:  # an attempt whose outcome Temporal lost
        return Verdict(answer=known.answer)
    status = "submitted" if made.decision.action == "submit" else "rejected"
    answer = Answer(status=status, by=made.decision.by)
    requests.close_request(tx, turn, known, answer, made, run)
    return Verdict(answer=answer)


def look_up(tx: Transaction, turn: StoredTurn, decision: Decision) -> Verdict:
    """For a deferred id that has no request, and whose call this turn does not wait for."""
    owner = completions.owner(tx, decision.request_id)
    if owner is None or owner.root_id != turn.root_id:
        return Verdict(refusal=NOT_AWAITED)
    if first := completions.kept(tx, decision.request_id):
        return completions.verdict_on(first, decision)
    return Verdict(refusal=NOT_AWAITED) if owner.id == turn.id else Verdict(owner=owner.id)
