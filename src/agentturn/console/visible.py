"""Whether something exists for a customer, where that takes a look at the journal."""

from agentturn.console import customers
from agentturn.console.routing import Console
from agentturn.contract.errors import AgentTurnError
from agentturn.contract.events import Event, RequestClosed, RequestEscalated, RequestOpened
from agentturn.contract.internal import ids
from agentturn.contract.messages import Message, ToolMessage
from agentturn.contract.records import RequestRecord
from agentturn.contract.turn import TERMINAL
from agentturn.journal import completions, entries, requests, turns
from agentturn.journal.transaction import Transaction


async def visible_request(console: Console, request_id: str) -> RequestRecord:
    request = await console.turns.request(request_id)
    if not customers.sees(console.user, request):
        raise AgentTurnError(f"There is no request {request_id}.", code="not_found")
    return request


async def check_not_early(console: Console, request_id: str) -> None:
    """Who may complete a deferred call is not known until its tool has returned."""
    may_complete = console.user.staff or console.user.roles
    if may_complete and await console.turns._records.read(_may_yet_open, request_id):
        reason = "The call's tool has not returned Deferred yet. Send this again in a moment."
        raise AgentTurnError(reason, code="too_early")


def _may_yet_open(tx: Transaction, request_id: str) -> bool:
    turn = completions.owner(tx, request_id)
    if turn is None or requests.find(tx, request_id):
        return False
    return turns.run_state(tx, turn).status not in TERMINAL


async def visible_message(console: Console, message_id: str) -> Message:
    if not (console.user.staff or await console.turns._records.read(_is_in_chat, message_id)):
        raise AgentTurnError(f"There is no message {message_id}.", code="not_found")
    return await console.turns.message(message_id)


def _is_in_chat(tx: Transaction, message_id: str) -> bool:
    """Whether the message is on a root turn's timeline."""
    entry = entries.find(tx, message_id)
    if entry is None or not entry.listed or ids.is_part(entry.id, "end"):
        return False
    turn = turns.at(tx, entry.turn)
    return (
        turn is not None and turn.parent_id is None and not isinstance(entry.message, ToolMessage)
    )


async def sees_event(console: Console, event: Event) -> bool:
    """Of a child's events, a customer sees only those of a request that they may answer."""
    user = console.user
    if user.staff:
        return True
    if isinstance(event, RequestOpened):
        return customers.sees(user, event.request)
    if isinstance(event, RequestEscalated | RequestClosed):
        return customers.sees(user, await console.turns.request(event.request_id))
    return event.turn_id == event.root_id and customers.sees(user, event)
