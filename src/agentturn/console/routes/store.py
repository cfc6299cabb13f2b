"""The store: the values and notes that outlast turns."""

from typing import Annotated, Any

from fastapi import Depends, Response

from agentturn import Found, StoreRecord
from agentturn.console.routes.list_query import Search
from agentturn.console.routes.router import Here, api_router
from agentturn.console.services.context import Console
from agentturn.contract.base import Sent
from agentturn.contract.errors import AgentTurnError
from agentturn.contract.store import NOTES, RESERVED

router = api_router("Store")


class StoreValue(Sent):
    """What a key holds."""

    value: Any
    """JSON data of up to 256 KB."""


def _key(key: str) -> str:
    if key.startswith(RESERVED):
        raise _missing(key)
    return key


Key = Annotated[str, Depends(_key)]


@router.get("/store")
async def list_stored(console: Here, search: Search) -> Found[StoreRecord]:
    """The values of a scope and those within it, newest first. A search reads scopes and keys."""
    return await console.turns.stored(search=search.q, cursor=search.cursor, limit=search.limit)


@router.get("/store/{key:path}")
async def read_stored(console: Here, key: Key) -> StoreValue:
    """A key's value in exactly this scope."""
    if (value := await console.turns.store.get(key)) is None:
        raise _missing(key)
    return StoreValue(value=value)


@router.put("/store/{key:path}")
async def put_stored(console: Here, key: Key, body: StoreValue) -> StoreValue:
    """Set a key in exactly this scope. It needs the role `admin`."""
    _require_admin(console, "set a value")
    await console.turns.store.put(key, body.value)
    return body


@router.delete("/store/{key:path}", status_code=204, response_class=Response)
async def delete_stored(console: Here, key: Key) -> None:
    """Remove a key from exactly this scope. For any but a note, it needs the role `admin`."""
    if not key.startswith(NOTES):
        _require_admin(console, "delete a value that is no note")
    if not await console.turns.store.delete(key):
        raise _missing(key)


def _require_admin(console: Console, what: str) -> None:
    """An approval policy may rely on a value, such as a count of refunds."""
    roles = console.access.roles(console.user)
    if roles is not None and "admin" not in roles:
        raise AgentTurnError(f"Only someone with the role admin may {what}.", code="role_required")


def _missing(key: str) -> AgentTurnError:
    return AgentTurnError(f"This scope's store has no key {key!r}.", code="not_found")
