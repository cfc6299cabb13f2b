"""Loads and saves a conversation's messages in the application's `ChatMemory`."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager

from pydantic import TypeAdapter, ValidationError

from agentturn.activities.runtime.runtime import HostedTurn
from agentturn.agents.memory import ChatMemory
from agentturn.contract.base import explain
from agentturn.contract.errors import AgentTurnError
from agentturn.contract.messages import Message, without_system_messages
from agentturn.journal.db.transaction import Transaction
from agentturn.journal.turns import conversations, entries, turns
from agentturn.journal.turns.turns import StoredTurn
from agentturn.redaction import describe

_MESSAGES = TypeAdapter(list[Message])
_TIMEOUT_SECONDS = 30  # within the margin that the workflow adds to each activity's time-out


class MemoryDown(AgentTurnError):
    def __init__(self, method: str, fault: str) -> None:
        super().__init__(f"Waiting for the ChatMemory, whose {method} {fault}", code="memory_error")


async def load_messages(memory: ChatMemory, conversation: str) -> list[Message]:
    async with _calling("load"):
        loaded: list[object] = list(await memory.load(conversation))
    try:
        return _MESSAGES.validate_python(without_system_messages(loaded))
    except ValidationError as error:
        raise MemoryDown("load", f"must return messages: {explain(error)}") from None


async def save_messages(hosted: HostedTurn, ids: Sequence[str]) -> None:
    """Save those of these entries that a chat page would show."""
    memory, conversation = await hosted.memory(), hosted.turn.conversation_key
    if memory is None or not (conversation and ids):
        return
    found = await hosted.runtime.journal.read(entries.many, ids)
    async with _calling("save"):
        for entry in (found[i] for i in ids if i in found):
            if entry.message and entry.listed:
                await memory.save(conversation, entry.id, entry.message)


async def save_last_messages(hosted: HostedTurn) -> None:
    """What closing a turn early has added, and the reply that it may have interrupted."""
    journal = hosted.runtime.journal
    if await hosted.memory() is not None and (
        head := await journal.read(turns.final_head, hosted.turn)
    ):
        await save_messages(hosted, [*(await journal.read(entries.get, head)).after, head])


async def save_for_terminated(hosted: HostedTurn) -> None:
    """Save the last messages of the turn before, if that was terminated and so could not."""
    await save_messages(hosted, await hosted.runtime.journal.read(_left_unsaved, hosted.turn))


def _left_unsaved(tx: Transaction, turn: StoredTurn) -> list[str]:
    head = turn.conversation_key and conversations.head(tx, turn.conversation_key)
    if head and (last := entries.find(tx, head)) and (before := turns.at(tx, last.turn)):
        was_terminated = turns.run_state(tx, before).status == "terminated"
        if was_terminated and before.first_agent == turn.first_agent:
            return [*last.after, head]
    return []


@asynccontextmanager
async def _calling(method: str) -> AsyncIterator[None]:
    try:
        async with asyncio.timeout(_TIMEOUT_SECONDS) as timeout:
            yield
    except Exception as error:
        late = f"took over {_TIMEOUT_SECONDS} seconds."
        raise MemoryDown(
            method, late if timeout.expired() else f"raised {describe(error)}"
        ) from None
