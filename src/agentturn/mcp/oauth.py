"""Signs each person in to a server with the SDK's OAuth client.

A turn may wait for days, and a link to an authorization server lasts for minutes. So a worker only
stores what a sign-in needs. The console starts it when the person clicks, and finishes it.
"""

import re
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import KW_ONLY, dataclass, field

from mcp.client.oauth import (
    AuthorizationFailedError,
    AuthorizationRequest,
    AuthorizationRequiredError,
    Challenge,
    OAuthApp,
    OAuthError,
    OAuthUnavailableError,
    PreRegistrationRequiredError,
    RegisteredClient,
    ServerSettings,
)
from pydantic import BaseModel

from agentturn.agents.context import TurnContext
from agentturn.agents.store import Store
from agentturn.agents.tools.interruptions import SignInRequired
from agentturn.contract.errors import AgentTurnError, DefinitionError
from agentturn.contract.requests import Request
from agentturn.log import log
from agentturn.mcp.vault import KEY_VARIABLE, Vault, account_id
from agentturn.redaction import keep_secret, redact

_DETAILS = "details"
_JUST_NOW_SECONDS = 300
_CONSOLE_URL = re.compile(
    r"(https://[^/?#\s]+|http://(localhost|127\.0\.0\.1|\[::1\])(:\d+)?)(/[^?#\s]*)?"
)


@dataclass(frozen=True)
class OAuth:
    """Has each turn's `started_by` sign in to an `HttpServer` with an account of their own."""

    console_url: str
    """Where people reach the console, to which the authorization server sends them back."""
    _: KW_ONLY
    client_name: str = "AgentTurn"
    """What the authorization server calls your application."""
    scopes: Sequence[str] | None = None
    """The OAuth scopes to ask for at first. By default, those that the server suggests."""
    client: RegisteredClient | None = field(default=None, repr=False)
    """Your registration with the authorization server, if it takes no dynamic one."""
    client_metadata_url: str | None = None
    """The address of your Client ID Metadata Document, for a server that accepts one."""

    def __post_init__(self) -> None:
        if not _CONSOLE_URL.fullmatch(str(self.console_url)):
            raise DefinitionError(
                "OAuth needs the console's https:// URL, with no query. Only localhost and "
                "127.0.0.1 may have http://."
            )
        object.__setattr__(self, "console_url", str(self.console_url).rstrip("/"))
        if isinstance(self.scopes, str):
            object.__setattr__(self, "scopes", self.scopes.split())
        if self.client is not None:
            if not isinstance(self.client, RegisteredClient) or self.client.assertion_provider:
                raise DefinitionError(
                    "OAuth's client must be an mcp.client.oauth.RegisteredClient, with no "
                    "assertion_provider."
                )
            keep_secret(self.client.client_secret)
        try:
            self._app("", None)
        except (TypeError, ValueError) as error:
            raise DefinitionError(f"OAuth cannot work: {error}.") from None

    def _app(self, url: str, vault: Vault | None) -> OAuthApp:
        return OAuthApp(
            self.client_name,
            store=vault,  # type: ignore[arg-type]
            redirect_uri=f"{self.console_url}/sign-in/{{issuer_hash}}",
            client_metadata_url=self.client_metadata_url,
            server_settings={url: ServerSettings(client=self.client, scopes=self.scopes)},
        )


class _Details(BaseModel):
    """What the console needs for a sign-in. It does not have the agents' code."""

    oauth: OAuth
    url: str
    challenge: Challenge | None


class Account:
    """A worker's side: one person's tokens for one server."""

    def __init__(self, oauth: OAuth, server: str, url: str, ctx: TurnContext) -> None:
        if not ctx.started_by:
            raise DefinitionError(
                f"The MCP server {server!r} signs each person in, so start the turn with "
                "`started_by`."
            )
        self._oauth, self._server, self._url = oauth, server, url
        self.is_replay = ctx.is_replay
        self.id = account_id(ctx.scope, ctx.started_by, url)
        self.vault = Vault(ctx.store, self.id, read_only=ctx.is_replay)
        self.auth = oauth._app(url, self.vault).auth(url, user_id=self.id)

    async def sign_in_for(self, error: Exception) -> SignInRequired | None:
        """What to raise, if a sign-in could mend the error."""
        if isinstance(error, AuthorizationRequiredError) and await self._may_ask(error.challenge):
            return await self._required(error.challenge)
        if self.is_replay and isinstance(error, OAuthUnavailableError):  # it may not refresh
            return await self._required(None)
        return None

    async def _may_ask(self, challenge: Challenge | None) -> bool:
        """Not for a scope that the person was just asked for, or the asking would never end."""
        if not (challenge and challenge.insufficient_scope):
            return True
        tokens = await self.auth.get_tokens()
        is_new = tokens and time.time() - tokens.issued_at < _JUST_NOW_SECONDS
        return not (tokens and is_new and set(challenge.scopes) <= set(tokens.requested_scopes))

    async def _required(self, challenge: Challenge | None) -> SignInRequired:
        if not self.is_replay:
            details = _Details(oauth=self._oauth, url=self._url, challenge=challenge)
            await self.vault.put(_DETAILS, details.model_dump_json())
        message = f"Sign in to {self._server}, so that the agent can use it for you."
        wider = list(challenge.scopes) if challenge and challenge.insufficient_scope else []
        if wider:
            message = f"Sign in to {self._server} again, to allow more: {', '.join(wider)}."
        arguments = {"server": self._server, "account": self.id, "scopes": wider}
        return SignInRequired(message, self._oauth.console_url, arguments)


class SignIn:
    """The console's side: the sign-in that a request asks for. `store` is of its turn's scope."""

    def __init__(self, store: Store, request: Request) -> None:
        arguments = request.arguments or {}
        self._account, self._scopes = arguments["account"], arguments["scopes"]
        self._store, self._request_id = store, request.request_id

    async def start(self) -> AuthorizationRequest:
        with _explained():
            app, details = await self._app()
            return await app.auth(details.url, user_id=self._account).start_authorization(
                details.challenge, session_id=self._request_id, additional_scopes=self._scopes
            )

    async def finish(self, callback_url: str) -> None:
        """Exchanges the callback's code for tokens, and stores them."""
        with _explained():
            app, _ = await self._app()
            result = await app.finish_authorization(
                callback_url, user_id=self._account, session_id=self._request_id
            )
            if result.repeated:
                raise AuthorizationFailedError("This callback has been used already")

    async def _app(self) -> tuple[OAuthApp, _Details]:
        vault = Vault(self._store, self._account)
        if (stored := await vault.get(_DETAILS)) is None:
            reason = f"The sign-in cannot be read. Give the console the workers' {KEY_VARIABLE}."
            raise AgentTurnError(reason, code="invalid_settings")
        details = _Details.model_validate_json(stored)
        return details.oauth._app(details.url, vault), details


@contextmanager
def _explained() -> Iterator[None]:
    """Logs a failure too, since a customer is not told of one that is not theirs to mend."""
    try:
        yield
    except (OAuthError, AgentTurnError) as error:
        cause = redact(str(error)).rstrip(".")
        if isinstance(error, PreRegistrationRequiredError):
            cause = (
                f"Register a client with {error.issuer}, with the redirect URI "
                f"{error.redirect_uri}, and give it to OAuth as `client`"
            )
        log.warning("sign-in failed", error=cause)
        if isinstance(error, AgentTurnError):
            raise
        code = "sign_in_failed" if isinstance(error, AuthorizationFailedError) else "oauth_error"
        raise AgentTurnError(f"The sign-in did not work. {cause}.", code=code) from None
