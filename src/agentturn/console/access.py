"""Who is calling: by the application's own function, by token, or as the machine's one user."""

import getpass
import hmac
import inspect
import os
import re
import time
from collections.abc import Awaitable, Callable, Collection
from dataclasses import dataclass
from typing import Literal

from fastapi import Request
from fastapi.concurrency import run_in_threadpool
from pydantic import ValidationError
from pydantic_core import from_json

from agentturn.contract.base import Sent, explain
from agentturn.contract.errors import AgentTurnError
from agentturn.contract.requests import Name
from agentturn.quotes import quote_fault

VARIABLE = "AGENTTURN_CONSOLE_TOKENS"
COOKIE = "agentturn_session"
SESSION_SECONDS = 12 * 60 * 60


@dataclass(frozen=True)
class User:
    """Someone who is signed in. Their decisions are recorded under `name`."""

    name: str
    roles: Collection[str] = ()

    def __post_init__(self) -> None:
        if isinstance(self.roles, str):  # `in` would then match any part of it
            raise TypeError(f"roles is a list of names. Write roles=[{self.roles!r}].")


Authenticate = Callable[[Request], Awaitable[User | None] | User | None]


class _Holder(Sent):
    name: Name
    roles: tuple[Name, ...] = ()


class Access:
    def __init__(self, authenticate: Authenticate | None) -> None:
        self._authenticate = authenticate
        self._tokens = {} if authenticate else _read_tokens(os.environ.get(VARIABLE, ""))
        self.mode: Literal["custom", "tokens", "open"] = (
            "custom" if authenticate else "tokens" if self._tokens else "open"
        )

    async def user(self, request: Request) -> User:
        if self.mode == "open":
            return User(_local_name())
        if self._authenticate is None:
            if found := self._by_token(request):
                return found
            reason = "Send a valid token as `Authorization: Bearer TOKEN`, or sign in."
            raise AgentTurnError(reason, code="token_required")
        answer = await run_in_threadpool(self._authenticate, request)
        user = await answer if inspect.isawaitable(answer) else answer
        if user is None:
            raise AgentTurnError("Sign in to the application first.", code="unauthenticated")
        if not isinstance(user, User):
            raise TypeError(f"authenticate must return a User or None, not {type(user).__name__}.")
        return user

    def roles(self, user: User) -> Collection[str] | None:
        """`None` stands for every role, which whoever reaches an open console has."""
        return None if self.mode == "open" else user.roles

    def _by_token(self, request: Request) -> User | None:
        if (sent := bearer(request)) is not None:
            return next((user for token, user in self._tokens.items() if _same(token, sent)), None)
        session = request.cookies.get(COOKIE, "")
        expiry = session.partition(".")[0]
        if not re.fullmatch("[0-9]{1,12}", expiry) or int(expiry) < time.time():
            return None
        holders = self._tokens.items()
        return next((u for token, u in holders if _same(_session(token, expiry), session)), None)

    def exchange(self, sent: str) -> str:
        """A session for a token. It is signed with the token, so removing that ends it."""
        for token in self._tokens:
            if _same(token, sent.strip()):
                return _session(token, str(int(time.time()) + SESSION_SECONDS))
        raise AgentTurnError("That token is not valid.", code="token_required")


def bearer(request: Request) -> str | None:
    scheme, _, token = request.headers.get("authorization", "").partition(" ")
    return token.strip() if scheme.lower() == "bearer" else None


def _session(token: str, expiry: str) -> str:
    signature = hmac.digest(token.encode(), f"{COOKIE} {expiry}".encode(), "sha256")
    return f"{expiry}.{signature.hex()}"


def _same(known: str, sent: str) -> bool:
    return hmac.compare_digest(known.encode(), sent.encode(errors="replace"))


def _local_name() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # a container's user may have no name
        return "local"


def _read_tokens(text: str) -> dict[str, User]:
    if not text.strip():
        return {}
    if fault := quote_fault(VARIABLE, text):
        raise AgentTurnError(fault, code="invalid_settings")
    try:
        holders = from_json(text.encode(errors="replace"))
    except ValueError as error:
        raise _malformed(f"it is not JSON ({error})") from None
    if not isinstance(holders, dict) or not holders:
        raise _malformed("it must be an object with at least one token")
    users = {}
    for number, (token, fields) in enumerate(holders.items(), 1):
        if not re.fullmatch("[!-~]+", token):
            raise _malformed(f"token number {number} must be printable ASCII with no spaces")
        # An unknown key is not named: where the nesting is wrong, it may be a token.
        if not isinstance(fields, dict) or fields.keys() - _Holder.model_fields.keys():
            raise _malformed(f"token number {number} must map to only a name and roles")
        try:
            users[token] = User(**dict(_Holder.model_validate(fields)))
        except ValidationError as error:
            fault = explain(error).replace("tuple", "list")
            raise _malformed(f"for token number {number}, {fault}") from None
    return users


def _malformed(fault: str) -> AgentTurnError:
    shape = '{"TOKEN": {"name": "Maria", "roles": ["manager"]}}'
    return AgentTurnError(
        f"{VARIABLE} is malformed: {fault}. Write it as {shape}.", code="invalid_settings"
    )
