"""Starting a turn from a copy of another."""

import uuid
from typing import Annotated

from fastapi import Header, Response
from pydantic import Field

from agentturn.console.responses import Started
from agentturn.console.routes.router import TURN_PATH, Here, api_router
from agentturn.console.services.start import checked_options, digest, turn_id_for
from agentturn.contract.base import JsonObject, Sent
from agentturn.contract.client_tools import ClientTools
from agentturn.contract.messages import Content
from agentturn.contract.priority import StartPriority
from agentturn.contract.requests import Name

router = api_router("Turns")


class Fork(Sent):
    step: int | None = Field(default=None, ge=0, strict=True)
    """0 is the input. By default, the last whole step."""
    input: Content | None = None
    agent: Name | None = None
    version: Name | None = None
    conversation_id: Name | None = None
    variables: JsonObject = Field(default_factory=dict)
    metadata: JsonObject = Field(default_factory=dict)
    policy: JsonObject = Field(default_factory=dict)
    client_tools: ClientTools = Field(default_factory=list)
    streaming: bool = False
    paused: bool = False
    started_by: Name | None = None
    priority: StartPriority | None = None


@router.post(
    f"{TURN_PATH}/fork",
    status_code=201,
    responses={200: {"description": "Started earlier"}},
)
async def fork_turn(
    console: Here,
    turn_id: Name,
    response: Response,
    wanted: Fork | None = None,
    idempotency_key: Annotated[Name | None, Header()] = None,
) -> Started:
    """Start a turn from a copy of this one after a step, in the caller's name."""
    wanted, [source, *_] = wanted or Fork(), await console.turns.tree(turn_id)
    fork_id = turn_id_for(console, idempotency_key or uuid.uuid4().hex)
    options = wanted.model_dump(exclude_unset=True, exclude={"step", "input", "agent"})
    options = checked_options(console, fork_id, wanted.agent or source.agent, options)
    sent = digest(turn_id, wanted.model_dump(mode="json", exclude_unset=True))
    fork = await console.turns.fork(
        turn_id, wanted.step, wanted.input, wanted.agent, fork_id=fork_id, digest=sent, **options
    )
    if not fork.is_new:
        response.status_code = 200
    response.headers["Location"] = console.url_for("read_turn", turn_id=fork_id).path
    return Started(turn_id=fork_id)
