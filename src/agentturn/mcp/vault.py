"""One person's OAuth data for one server: encrypted, under one key of their scope's store."""

import base64
import hashlib
import hmac
import json
import os
import time
from typing import TypeAlias

from cryptography.fernet import Fernet, InvalidToken
from mcp.client.oauth import StoreKey

from agentturn.agents.store import Store
from agentturn.contract.errors import AgentTurnError
from agentturn.contract.store import RESERVED

KEY_VARIABLE = "AGENTTURN_SECRET_KEY"
_SHORTEST_KEY = 32
_MOST_EXPIRING = 20  # each click on the button adds one, which lasts an hour
_Items: TypeAlias = dict[str, tuple[str, float | None]]
"""By name, a value and when it expires."""


def secret_key() -> bytes:
    key = os.environ.get(KEY_VARIABLE, "").strip()
    if len(key) < _SHORTEST_KEY:
        raise AgentTurnError(
            f"OAuth tokens are stored encrypted, so set {KEY_VARIABLE} to the same "
            f"{_SHORTEST_KEY} or more random characters for every worker and the console. "
            "`openssl rand -hex 32` makes such a key.",
            code="invalid_settings",
        )
    return key.encode()


def account_id(scope: str, person: str, url: str) -> str:
    """Gives away nothing of the URL, which may have a key in it."""
    return _derived("account", scope, person, url).hex()[:32]


def _derived(*purpose: str) -> bytes:
    return hmac.digest(secret_key(), json.dumps(purpose).encode(), hashlib.sha256)


class Vault:
    """The SDK's `OAuthStore`. Its locks are values too, so a token is refreshed only once."""

    def __init__(self, store: Store, account: str, *, read_only: bool = False) -> None:
        self.store, self._key, self._read_only = store, f"{RESERVED}oauth/{account}", read_only
        # Each account has its own key, so a row that is copied to another account is unreadable.
        self._cipher = Fernet(base64.urlsafe_b64encode(_derived("cipher", account)))

    async def get(self, key: StoreKey | str, /) -> str | None:
        return self._decrypted(await self.store.get(self._key)).get(str(key), (None,))[0]

    async def compare_and_set(
        self, key: StoreKey | str, expected: str | None, value: str | None, ttl: int | None, /
    ) -> bool:
        if self._read_only:  # the SDK writes before it spends a refresh token
            raise PermissionError("A check or a replay changes no token.")
        was_expected = False

        def change(stored: str | None) -> str | None:
            nonlocal was_expected
            items = self._decrypted(stored)
            was_expected = items.pop(str(key), (None,))[0] == expected
            if not was_expected:
                return stored
            if value is not None:
                items[str(key)] = value, ttl and time.time() + ttl
            for name in [name for name, (_, end) in items.items() if end][:-_MOST_EXPIRING]:
                del items[name]
            return self._cipher.encrypt(json.dumps(items).encode()).decode()

        await self.store.update(self._key, change)
        return was_expected

    async def put(self, name: str, value: str) -> None:
        while (old := await self.get(name)) != value:
            if await self.compare_and_set(name, old, value, None):
                return

    def _decrypted(self, stored: object) -> _Items:
        try:
            items: _Items = json.loads(self._cipher.decrypt(str(stored))) if stored else {}
        except (InvalidToken, ValueError):  # the person signs in again
            return {}
        return {name: item for name, item in items.items() if not item[1] or item[1] > time.time()}
