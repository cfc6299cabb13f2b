"""The store: JSON values that outlast turns. This file has its rules, and a backend its data."""

import asyncio
import inspect
import re
from collections.abc import Callable, Hashable, Mapping
from typing import Any, Protocol
from weakref import WeakValueDictionary

from pydantic_core import from_json, to_json

from agentturn.contract.base import JsonObject, nested_deeper, preview
from agentturn.contract.errors import AgentTurnError
from agentturn.contract.limits import KB, MAX_NESTING
from agentturn.contract.store import MAX_KEY_CHARS, MAX_STORED_BYTES, Stored

_KEY_TEXT = re.compile(f"[^\x00-\x1f\x7f-\x9f\ud800-\udfff]{{0,{MAX_KEY_CHARS}}}")
_updating: WeakValueDictionary[Hashable, asyncio.Lock] = WeakValueDictionary()


class Backend(Hashable, Protocol):
    """Where one scope's values are. Two backends are equal if they reach the same values."""

    async def read(self, key: str) -> Stored: ...

    async def scan(self, prefix: str, after: str, limit: int | None) -> JsonObject: ...

    async def write(self, key: str, value: Any, if_still: Stored | None = None) -> bool:
        """`None` deletes. Returns whether it wrote or deleted anything."""


class Store:
    """The JSON values of exactly one scope, by key. It is `ctx.store` and `turns.store`."""

    def __init__(self, backend: Backend) -> None:
        self._backend = backend

    async def get(self, key: str) -> Any:
        """The key's value, or `None` if it has none."""
        return (await self._backend.read(_checked_key(key))).value

    async def put(self, key: str, value: Any) -> None:
        """Set the key to JSON data of up to 256 KB. `None` deletes it."""
        await self._backend.write(_checked_key(key), _checked_value(key, value))

    async def delete(self, key: str) -> bool:
        """Remove the key. Returns whether it had a value."""
        return await self._backend.write(_checked_key(key), None)

    async def list(
        self, prefix: str = "", *, after: str = "", limit: int | None = None
    ) -> JsonObject:
        """The keys that start with `prefix`, in order, with their values.

        To read many in pages, give a `limit`, and the last key of one page as `after` for the next.
        """
        if not (limit is None or (type(limit) is int and 0 < limit < 2**31)):
            raise _bad_input(f"limit must be a positive whole number, not {limit!r}.")
        prefix, after = _checked_text("prefix", prefix), _checked_text("after", after)
        return await self._backend.scan(prefix, after, limit)

    async def update(self, key: str, function: Callable[[Any], Any]) -> Any:
        """Set the key to `function(value)`, so that no other writer's change is lost.

        `function` gets `None` for a missing key. If another writer comes first, it is called again
        with the newer value, so it must have no other effect. Returns the new value.
        """
        # The lock only saves this process's updates from repeating each other's work.
        name = (asyncio.get_running_loop(), self._backend, _checked_key(key))
        async with _updating.setdefault(name, asyncio.Lock()):
            while True:
                old = await self._backend.read(key)
                new = _checked_value(key, _applied(function, old.value))
                if (new is None and old.value is None) or await self._backend.write(key, new, old):
                    return new


def _applied(function: Callable[[Any], Any], value: Any) -> Any:
    own = from_json(to_json(value))
    result = function(own)
    if inspect.iscoroutine(result):
        result.close()
        raise _bad_input("The function for store.update must not be async.")
    if result is None and own != value:  # as `lambda items: items.append(item)` does
        raise _bad_input(
            "The function for store.update changed its argument and returned None, which would "
            "delete the key. Return the new value."
        )
    return result


def _checked_text(what: str, text: str) -> str:
    if not (isinstance(text, str) and _KEY_TEXT.fullmatch(text)):
        raise _bad_input(
            f"The store's {what} must be text of up to {MAX_KEY_CHARS} characters, with no "
            f"control characters. It is {preview(ascii(text), 60)}."
        )
    return text


def _checked_key(key: str) -> str:
    if _checked_text("key", key) in ("", ".", ".."):  # no URL could name these
        raise _bad_input(f"The store's key cannot be {key!r}. Give it a name.")
    return key


def _checked_value(key: str, value: Any) -> Any:
    """A copy of the value. One that would not be read back as it was written is refused."""
    try:
        data = to_json(value)
        if len(data) > MAX_STORED_BYTES:
            raise AgentTurnError(
                f"The value for {key!r} is larger than {MAX_STORED_BYTES // KB} KB as JSON. "
                "Split it among several keys.",
                code="too_large",
            )
        copy = from_json(data, allow_inf_nan=False)
        if copy == value and not nested_deeper(copy, MAX_NESTING):
            return copy
    except (TypeError, ValueError):
        pass
    raise _bad_input(
        f"The value for {key!r} is not JSON data. Use text, finite numbers, booleans, lists and "
        f"dicts with text keys, up to {MAX_NESTING} levels deep. For a pydantic model, use "
        'model_dump(mode="json").'
    )


def _bad_input(fault: str) -> AgentTurnError:
    return AgentTurnError(fault, code="invalid_input")


class InMemory:
    """A backend for tests and replays. Keys that it has not been given come from `beneath`."""

    def __init__(self, values: Mapping[str, Any], beneath: Backend | None = None) -> None:
        self._data = {_checked_key(k): to_json(_checked_value(k, v)) for k, v in values.items()}
        self._beneath = beneath

    async def read(self, key: str) -> Stored:
        if key not in self._data and self._beneath:
            self._data.setdefault(key, to_json((await self._beneath.read(key)).value))
        data = self._data.get(key, b"null")
        return Stored(from_json(data), data)

    async def scan(self, prefix: str, after: str, limit: int | None) -> JsonObject:
        found = await self._beneath.scan(prefix, after, None) if self._beneath else {}
        found |= {k: from_json(v) for k, v in self._data.items() if k.startswith(prefix)}
        keys = sorted(key for key, value in found.items() if key > after and value is not None)
        return {key: found[key] for key in keys[:limit]}

    async def write(self, key: str, value: Any, if_still: Stored | None = None) -> bool:
        old = await self.read(key)
        if if_still and if_still.version != old.version:
            return False
        self._data[key] = to_json(value)
        return value is not None or old.value is not None
