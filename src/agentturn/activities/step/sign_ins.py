"""The requests that ask a turn's starter to sign in to a source of tools."""

from urllib.parse import quote

from agentturn.agents.tools.interruptions import SignInRequired
from agentturn.contract.internal.pending import PendingRequest
from agentturn.journal import requests
from agentturn.journal.db.transaction import Transaction
from agentturn.journal.requests import new
from agentturn.journal.turns.turns import StoredTurn


def for_call(
    turn: StoredTurn, place: new.Place, tool: str | None, needed: SignInRequired
) -> PendingRequest:
    pending = new.request(
        place,
        kind="sign_in",
        message=str(needed),
        tool=tool,
        arguments=needed.arguments,
        schema=needed.form._request_schema(),
        only_for=turn.started_by,
    )
    pending.update(url=f"{needed.console_url}/#/requests/{quote(pending.request.request_id)}")
    return pending


def for_step(
    tx: Transaction, turn: StoredTurn, step_id: str, needed: SignInRequired
) -> PendingRequest:
    """For a source that will not list its tools. The step is taken again after the answer."""
    closed = [known for known in requests.of_kind(tx, turn, "sign_in") if known.answer]
    return for_call(turn, new.Place(turn.id, f"{step_id}s", len(closed)), None, needed)
