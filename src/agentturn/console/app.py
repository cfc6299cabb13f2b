"""Puts the console together."""

import mimetypes
from importlib.metadata import version
from pathlib import Path

from fastapi import FastAPI
from fastapi.responses import FileResponse
from fastapi.staticfiles import StaticFiles

from agentturn import TurnClient
from agentturn.console.agui import endpoint as agui
from agentturn.console.ai_sdk import endpoint as ai_sdk
from agentturn.console.auth.authentication import Access, Authenticate
from agentturn.console.auth.origins import OriginGuard
from agentturn.console.auth.rate_limits import (
    Limits,
    OpenStreams,
    PerMinute,
    limits_from_environment,
)
from agentturn.console.errors import explain_errors
from agentturn.console.openapi.document import add_reference
from agentturn.console.routes import (
    a2a,
    agents,
    audit,
    commands,
    conversations,
    erase,
    events,
    files,
    forks,
    health,
    inspection,
    messages,
    requests,
    scopes,
    session,
    sign_ins,
    store,
    usage,
)
from agentturn.console.routes import turns as turn_routes
from agentturn.console.services.context import Service
from agentturn.contract.errors import AgentTurnError
from agentturn.contract.limits import MB
from agentturn.env_quotes import quote_fault

MAX_BODY_BYTES = 2 * MB
_RECHECK_SECONDS = 5
_STATIC = Path(__file__).with_name("static")


def create_app(
    turns: TurnClient,
    *,
    authenticate: Authenticate | None = None,
    temporal_ui_url: str | None = None,
    limits: Limits | None = None,
) -> FastAPI:
    """The console, to serve or to mount in another application.

    Args:
        authenticate: A sync or async function from a request to its `User`, or to `None` for a
            401. Without one, `AGENTTURN_CONSOLE_TOKENS` decides. With neither, only loopback
            is served.
        temporal_ui_url: The address of Temporal's Web UI, for the link on each turn's page.
        limits: On failed sign-ins, starts, uploads and open streams. By default the environment's.
    """
    temporal_ui_url = temporal_ui_url and temporal_ui_url.strip()
    if fault := quote_fault("The Web UI's address (AGENTTURN_TEMPORAL_UI_URL)", temporal_ui_url):
        raise AgentTurnError(fault, code="invalid_settings")
    if temporal_ui_url and not temporal_ui_url.startswith(("http://", "https://")):
        reason = "The address of Temporal's Web UI must start with http:// or https://."
        raise AgentTurnError(reason, code="invalid_settings")
    limits = limits or limits_from_environment()
    access = Access(authenticate, limits)
    app = FastAPI(
        title="AgentTurn",
        version=version("agentturn"),
        description="Start, follow and steer turns, and decide their requests. Sign in to the "
        "[console](./), or use Authorize with a token.",
        docs_url=None,  # FastAPI's own pages load from a CDN
        redoc_url=None,
        max_body_size=MAX_BODY_BYTES,
        generate_unique_id_function=lambda route: route.name,
    )
    app.state.console = Service(
        turns.for_polling(_RECHECK_SECONDS),
        access,
        temporal_ui_url,
        PerMinute(limits.starts_per_minute, "starts"),
        PerMinute(limits.upload_mb_per_minute, "MB of uploads"),
        OpenStreams(limits.open_streams),
    )
    app.state.health = health.Checks(turns)
    app.add_middleware(OriginGuard, is_open=access.mode == "open")
    explain_errors(app)
    mimetypes.add_type("text/javascript", ".js")  # Windows may say text/plain, which cannot load
    app.mount("/static", StaticFiles(directory=_STATIC))  # first, as a page loads fifty files
    for routes in (
        requests,
        sign_ins,
        audit,
        usage,
        store,
        forks,
        events,
        commands,
        inspection,
        turn_routes,
        conversations,
        scopes,
        agents,
        messages,
        files,
        erase,
        ai_sdk,
        agui,
        a2a,
        health,
        session,
    ):
        app.include_router(routes.router)
    for router in (session.public, sign_ins.public, requests.for_pages, messages.for_pages):
        app.include_router(router)

    @app.get("/", include_in_schema=False)
    async def page() -> FileResponse:
        return FileResponse(_STATIC / "index.html")

    add_reference(app, _STATIC / "docs.html")
    return app
