"""Starts a turn at most once for an idempotency key."""

import hashlib
import json
from contextlib import suppress

from agentturn.client.client import TurnClient
from agentturn.client.errors import explained
from agentturn.contract.base import JsonObject
from agentturn.contract.errors import AgentTurnError

_MEMO = "agentturn_input_digest"


def digest(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:24]


async def start_once(turns: TurnClient, turn_id: str, body: JsonObject) -> bool:
    """Returns whether the turn is new. One that exists must have had the same input."""
    if not await _is_recorded(turns, turn_id):  # the journal remembers longer than Temporal
        try:
            await turns._launch(turn_id, body, {_MEMO: digest(body)})
            return True
        except AgentTurnError as error:
            if error.code != "turn_exists":
                raise
    earlier = None
    with suppress(AgentTurnError), explained(turn_id):
        described = await turns.temporal.get_workflow_handle(turn_id).describe()
        earlier = await described.memo_value(_MEMO, None)
    if earlier not in (None, digest(body)):
        reason = f"This key started the turn {turn_id} with another input. Use a new key."
        raise AgentTurnError(reason, code="key_reused")
    return False


async def _is_recorded(turns: TurnClient, turn_id: str) -> bool:
    with suppress(AgentTurnError):  # starting a turn needs Temporal alone
        return bool(await turns.tree(turn_id))
    return False
