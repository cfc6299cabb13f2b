"""Who is calling: by the application's own function, by token, or as the machine's one user."""

import getpass
import hmac
import inspect
import os
import re
import time
import uuid
from collections.abc import Awaitable, Callable, Collection, Hashable, Mapping
from dataclasses import KW_ONLY, dataclass, field
from ipaddress import IPv6Address, IPv6Network
from typing import Any, Literal

from fastapi import Request
from fastapi.concurrency import run_in_threadpool
from pydantic import StrictBool, ValidationError
from pydantic_core import from_json

from agentturn.console.limits import Limits, PerMinute
from agentturn.contract.base import JsonObject, Sent, explain
from agentturn.contract.errors import AgentTurnError
from agentturn.contract.requests import Name
from agentturn.contract.scopes import Scope, checked_scope
from agentturn.quotes import quote_fault

VARIABLE = "AGENTTURN_CONSOLE_TOKENS"
COOKIE = "agentturn_session"
SESSION_SECONDS = 12 * 60 * 60


@dataclass(frozen=True)
class User:
    """Someone who is signed in. Their turns and decisions are recorded under `name`."""

    name: str
    roles: Collection[str] = ()
    _: KW_ONLY
    scope: str = ""
    """Only the turns within it exist for them. The empty scope contains all others."""
    metadata: Mapping[str, Any] | None = field(default=None, hash=False)
    """Laid over the metadata of each turn that they start, so tools can trust it."""
    agents: Collection[str] | None = None
    """Those that they may see and start. `None` stands for all."""
    staff: bool = True
    """`False` is a customer, who needs a scope."""

    def __post_init__(self) -> None:
        for name, names in {"roles": self.roles, "agents": self.agents}.items():
            if isinstance(names, str):  # `in` would then match any part of it
                raise TypeError(f"{name} is a list of names. Write {name}=[{names!r}].")
        if not isinstance(self.staff, bool):
            raise TypeError(f"staff is True or False, not a {type(self.staff).__name__}.")
        if not isinstance(self.metadata, Mapping | None):
            raise TypeError(f"metadata is a dict, not a {type(self.metadata).__name__}.")
        if not (checked_scope(self.scope) or self.staff):
            reason = "scope must not be empty for a customer, who would see everyone's turns"
            raise AgentTurnError(reason, code="invalid_input")

    def _is(self, recorded: str | None) -> bool:
        """Names are recorded without their outer spaces."""
        return recorded == self.name.strip()

    def _has_agent(self, name: str) -> bool:
        return self.agents is None or name in self.agents


Authenticate = Callable[[Request], Awaitable[User | None] | User | None]


class _Holder(Sent):
    name: Name
    roles: tuple[Name, ...] = ()
    scope: Scope = ""
    metadata: JsonObject | None = None
    agents: tuple[Name, ...] | None = None
    staff: StrictBool = True


class Access:
    def __init__(self, authenticate: Authenticate | None, limits: Limits | None = None) -> None:
        limits = limits or Limits()
        self._failures = PerMinute(limits.failed_sign_ins_per_minute, "failed sign-ins")
        self._authenticate = authenticate
        self._tokens = {} if authenticate else _read_tokens(os.environ.get(VARIABLE, ""))
        self.mode: Literal["custom", "tokens", "open"] = (
            "custom" if authenticate else "tokens" if self._tokens else "open"
        )

    async def user(self, request: Request) -> User:
        if self.mode == "open":
            return User(_local_name())
        if self._authenticate is None:
            user = self._by_token(request)
            self._limit_guesses(request, bearer(request) or request.cookies.get(COOKIE), user)
            if user:
                return user
            reason = "Send a valid token as `Authorization: Bearer TOKEN`, or sign in."
            raise AgentTurnError(reason, code="token_required")
        answer = await run_in_threadpool(self._authenticate, request)
        user = await answer if inspect.isawaitable(answer) else answer
        self._limit_guesses(request, request.headers.get("authorization"), user)
        if user is None:
            raise AgentTurnError("Sign in to the application first.", code="unauthenticated")
        if not isinstance(user, User):
            raise TypeError(f"authenticate must return a User or None, not {type(user).__name__}.")
        return user

    def _limit_guesses(self, request: Request, guess: Hashable, found: object) -> None:
        """Past the limit a right guess is refused too, or guessing could go on.

        A wrong one counts once, so that a program with an old token locks nobody out.
        """
        if guess:
            address = _address(request)
            self._failures.check(address)
            if not found:
                self._failures.count(address, guess)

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

    def exchange(self, request: Request, sent: str) -> str:
        """A session for a token. It is signed with the token, so removing that ends it."""
        token = next((token for token in self._tokens if _same(token, sent.strip())), None)
        self._limit_guesses(request, uuid.uuid4(), token)  # here a repeat counts too
        if token:
            return _session(token, str(int(time.time()) + SESSION_SECONDS))
        raise AgentTurnError("That token is not valid.", code="token_required")


def bearer(request: Request) -> str | None:
    scheme, _, token = request.headers.get("authorization", "").partition(" ")
    return token.strip() if scheme.lower() == "bearer" else None


def _address(request: Request) -> str:
    """For IPv6, the network of 64 bits that one subscriber usually has."""
    host = request.client.host if request.client else ""
    try:
        address = IPv6Address(host)
    except ValueError:
        return host[:64]
    return str(address.ipv4_mapped or IPv6Network((int(address), 64), strict=False))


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
            known = ", ".join(_Holder.model_fields)
            raise _malformed(f"token number {number} must map to an object with only {known}")
        try:
            users[token] = User(**dict(_Holder.model_validate(fields)))
        except ValidationError as error:
            fault = explain(error).replace("tuple", "list")
            raise _malformed(f"for token number {number}, {fault}") from None
        except AgentTurnError as error:
            raise _malformed(f"for token number {number}, {error}") from None
    return users


def _malformed(fault: str) -> AgentTurnError:
    shape = '{"TOKEN": {"name": "Maria", "roles": ["manager"]}}'
    return AgentTurnError(
        f"{VARIABLE} is malformed: {fault}. Write it as {shape}.", code="invalid_settings"
    )
