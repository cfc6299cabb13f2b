"""Starts a turn in a user's name, at most once for an idempotency key."""

import hashlib
import json
from typing import Any

from fastapi.concurrency import run_in_threadpool

from agentturn.console.auth import customers
from agentturn.console.auth.customer_input import check_client_tools, check_parts
from agentturn.console.services.context import Console
from agentturn.contract.base import JsonObject
from agentturn.contract.errors import AgentTurnError
from agentturn.contract.start import start_body


def digest(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:24]


def turn_id_for(console: Console, *key: str) -> str:
    """The same for the same user, scope and key."""
    scope = [{"scope": console.turns.scope}] if console.turns.scope else []
    return f"turn-{digest(console.user.name, *key, *scope)}"


def check_agent(console: Console, agent: str) -> None:
    user = console.user
    if user.agents is None and not user.staff:
        reason = (
            "A customer may start only the agents that their `agents` lists. This one has none."
        )
        raise AgentTurnError(reason, code="staff_only")
    if not user.may_use_agent(agent):
        raise AgentTurnError(f"There is no agent {agent}.", code="not_found")


def checked_options(console: Console, turn_id: str, agent: str, options: JsonObject) -> Any:
    """Check that the user may start this turn, and add their name and metadata to its options."""
    user = console.user
    check_agent(console, agent)
    customers.check_fields(user, options, customers.START_OPTIONS)
    check_client_tools(user, options.get("client_tools", []))
    console.count_start(turn_id)
    if user.metadata:
        options = options | {"metadata": {**options.get("metadata", {}), **user.metadata}}
    return options if console.access.mode == "open" else options | {"started_by": user.name}


async def start_once(
    console: Console, turn_id: str, agent: str, content: Any, options: Any, **chosen: Any
) -> bool:
    """Returns whether the turn is new. One that exists must have had the same input.

    `chosen` are options that the console adds, and that may differ on a retry.
    """
    check_parts(console.user, content)

    def digest_of_start() -> str:  # without the user's metadata, which may differ on a retry
        return digest(start_body(agent, content, options))

    sent = await run_in_threadpool(digest_of_start)
    options = checked_options(console, turn_id, agent, options | chosen)
    turn = await console.turns.start(agent, content, turn_id=turn_id, digest=sent, **options)
    return turn.is_new
