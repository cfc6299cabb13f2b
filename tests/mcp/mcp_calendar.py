"""A server on the official SDK, with its authorization server, in a thread of the test."""

import html
import secrets
import socket
import threading
import time
from typing import Annotated

import uvicorn
from mcp.server.auth.middleware.auth_context import get_access_token
from mcp.server.auth.provider import (
    AccessToken,
    AuthorizationCode,
    RefreshToken,
    construct_redirect_uri,
)
from mcp.server.auth.settings import AuthSettings, ClientRegistrationOptions, RevocationOptions
from mcp.server.elicitation import ElicitationResult
from mcp.server.mcpserver import Context, Elicit, MCPServer, Resolve
from mcp.shared.auth import OAuthToken
from pydantic import BaseModel
from starlette.datastructures import Headers
from starlette.responses import HTMLResponse, Response


class Room(BaseModel):
    room: str
    seats: int = 4


class Sure(BaseModel):
    sure: bool


class Authority:
    """The SDK's routes check PKCE and clients. This keeps what they issue, and rotates tokens."""

    def __init__(self, base):
        self.base, self.clients, self.asked = base, {}, {}
        self.codes, self.access, self.refresh = {}, {}, {}
        self.issued, self.refreshes = [], 0
        self.withheld = set()  # the scopes that people do not agree to

    async def get_client(self, client_id):
        return self.clients.get(client_id)

    async def register_client(self, client_info):
        self.clients[client_info.client_id] = client_info

    async def authorize(self, client, params):
        self.asked[params.state] = client, params
        return f"{self.base}/consent?state={params.state}"

    def consent(self, state, person):
        """Where the browser goes once `person` agrees."""
        client, params = self.asked[state]
        code = AuthorizationCode(
            code=secrets.token_hex(16),
            expires_at=time.time() + 600,
            client_id=client.client_id,
            subject=person,
            **params.model_dump(exclude={"state"}),
        )
        code.scopes = [scope for scope in code.scopes if scope not in self.withheld]
        self.codes[code.code] = code
        return construct_redirect_uri(
            str(params.redirect_uri), code=code.code, state=state, iss=self.base
        )

    async def load_authorization_code(self, client, authorization_code):
        return self.codes.get(authorization_code)

    async def exchange_authorization_code(self, client, authorization_code):
        return self._issue(self.codes.pop(authorization_code.code))

    async def load_refresh_token(self, client, refresh_token):
        return self.refresh.get(refresh_token)

    async def exchange_refresh_token(self, client, refresh_token, scopes):
        self.refreshes += 1
        return self._issue(self.refresh.pop(refresh_token.token))

    async def load_access_token(self, token):
        return self.access.get(token)

    async def revoke_token(self, token):
        self.access.clear()
        self.refresh.clear()

    def _issue(self, grant):
        facts = grant.model_dump(include={"client_id", "scopes", "subject"})
        access, refresh = secrets.token_hex(16), secrets.token_hex(16)
        self.access[access] = AccessToken(token=access, **facts)
        self.refresh[refresh] = RefreshToken(token=refresh, **facts)
        self.issued += [access, refresh]
        return OAuthToken(access_token=access, refresh_token=refresh, scope=" ".join(grant.scopes))


def add_tools(server, ran):
    def which_room(day: str):
        return Elicit(f"Which room on {day}?", Room)

    def really(room: Annotated[Room, Resolve(which_room)]):
        return Elicit(f"Really the {room.room} room?", Sure)

    @server.tool()
    def whoami(ctx: Context) -> str:
        token = get_access_token()
        return f"{token and token.subject} {(ctx.headers or {}).get('authorization')}"

    @server.tool()
    def add_event(title: str) -> str:
        ran.append(title)
        return "Added."

    @server.tool()
    def book(day: str, room: Annotated[ElicitationResult[Room], Resolve(which_room)]) -> str:
        ran.append(day)
        return f"{room.data.room} for {room.data.seats}" if room.action == "accept" else room.action

    @server.tool()
    def book_twice(day: str, sure: Annotated[Sure, Resolve(really)]) -> str:
        ran.append(day)
        return f"Sure: {sure.sure}"


class Calendar:
    def __init__(self, *, oauth=False, legacy=False):
        self._listener = socket.create_server(("127.0.0.1", 0))
        # To a browser, this name makes it another site than the console at 127.0.0.1.
        self.base = f"http://localhost:{self._listener.getsockname()[1]}"
        self.url, self.legacy = f"{self.base}/mcp", legacy
        self.authority = Authority(self.base) if oauth else None
        self.ran, self.seen = [], []
        self.revokes_at = None
        """The name of a tool. When it is next called, all tokens are revoked first."""
        self.forgets = False
        """Whether it refuses the next call that resumes, as it would after a restart."""

    def __enter__(self):
        auth = self.authority and AuthSettings(
            issuer_url=self.base,
            resource_server_url=self.url,
            validate_token_resource=False,
            required_scopes=["read"],
            client_registration_options=ClientRegistrationOptions(enabled=True),
            revocation_options=RevocationOptions(enabled=True),
        )
        server = MCPServer(
            "calendar",
            instructions="Weeks start on Monday.",
            auth=auth,
            auth_server_provider=self.authority,
            log_level="WARNING",
        )
        add_tools(server, self.ran)
        server.custom_route("/consent", ["GET"])(self._consent_page)
        self._app = server.streamable_http_app()
        config = uvicorn.Config(
            self._serve,
            interface="asgi3",
            log_config=None,
            timeout_graceful_shutdown=1,
        )
        self._server = uvicorn.Server(config)
        self._thread = threading.Thread(target=self._server.run, args=([self._listener],))
        self._thread.start()
        return self

    def __exit__(self, *_):
        self._server.should_exit = True
        self._thread.join()

    async def _consent_page(self, request):
        back = self.authority.consent(request.query_params["state"], "ada@calendar")
        return HTMLResponse(f'<a href="{html.escape(back)}">Allow</a>')

    async def _serve(self, scope, receive, send):
        async def tampered():
            message = await receive()
            if self.forgets and b'"requestState":"v1' in message.get("body", b""):
                self.forgets = False
                message["body"] = message["body"].replace(
                    b'"requestState":"v1', b'"requestState":"v0'
                )
            return message

        refusal = scope.get("path") == "/mcp" and await self._refusal(Headers(scope=scope))
        await (refusal or self._app)(scope, tampered, send)

    async def _refusal(self, headers):
        self.seen.append(headers)
        if self.legacy and headers.get("mcp-method") == "server/discover":
            return Response(status_code=400)
        if not self.authority:
            return None
        if self.revokes_at and headers.get("mcp-name") == self.revokes_at:
            self.revokes_at = await self.authority.revoke_token(None)
        token = self.authority.access.get(headers.get("authorization", "")[len("Bearer ") :])
        if token and headers.get("mcp-name") == "add_event" and "write" not in token.scopes:
            challenge = 'Bearer error="insufficient_scope", scope="write"'
            return Response(status_code=403, headers={"WWW-Authenticate": challenge})
        return None
