"""Posts requests and endings to a URL, signed as Standard Webhooks specifies."""

import base64
from datetime import UTC, datetime
from functools import cache
from ssl import SSLContext

import httpx2
import standardwebhooks
from pydantic import HttpUrl
from pydantic_core import to_json

from agentturn.agents.context import DeliveryContext
from agentturn.agents.middleware import Middleware
from agentturn.contract.base import JsonObject
from agentturn.contract.errors import AgentTurnError, DefinitionError
from agentturn.contract.records import RequestRecord
from agentturn.contract.requests import RequestChange
from agentturn.contract.turn import TurnResult
from agentturn.notify.quiet import quietly
from agentturn.redaction import keep_secret

_TIMEOUT_SECONDS = 30
_ABOUT_THE_TURN = ("turn_id", "agent", "scope", "conversation_id", "started_by", "metadata")


class Webhook(Middleware):
    """Posts `request.opened`, `request.escalated`, `request.closed` and `turn.ended`.

    Args:
        url: Any answer from it but a 2xx is a failure, and is tried again.
        secret: `whsec_` and then the key in base64.
    """

    def __init__(self, url: str, secret: str) -> None:
        try:
            self._url = str(HttpUrl(url))
        except ValueError:
            raise DefinitionError("A Webhook's url must be an http:// or https:// URL.") from None
        try:
            encoded = secret.strip().removeprefix("whsec_").rstrip("=")
            key = base64.b64decode(encoded + "=" * (-len(encoded) % 4), validate=True)
            self._signer = standardwebhooks.Webhook(key)
        except Exception:
            raise DefinitionError(
                "A Webhook's secret must be whsec_ and then a key in base64. "
                "Make one with: echo whsec_$(openssl rand -base64 32)"
            ) from None
        keep_secret(encoded)

    async def on_request(
        self, ctx: DeliveryContext, request: RequestRecord, change: RequestChange
    ) -> None:
        await self._post(ctx, f"request.{change}", {"request": request})

    async def after_turn(self, ctx: DeliveryContext, result: TurnResult) -> None:
        await self._post(ctx, "turn.ended", {"result": result})

    async def _post(self, ctx: DeliveryContext, kind: str, data: JsonObject) -> None:
        about = {name: getattr(ctx, name) for name in _ABOUT_THE_TURN}
        body = to_json({"type": kind, "timestamp": ctx.happened_at, "data": about | data})
        now = datetime.now(UTC)
        headers = {
            "content-type": "application/json",
            "webhook-id": ctx.delivery_id,
            "webhook-timestamp": str(int(now.timestamp())),
            "webhook-signature": self._signer.sign(ctx.delivery_id, now, body.decode()),
        }
        try:
            with quietly():
                async with (
                    httpx2.AsyncClient(verify=_trust(), timeout=_TIMEOUT_SECONDS) as http,
                    http.stream("POST", self._url, content=body, headers=headers) as response,
                ):
                    if response.is_success:
                        return
            fault = f"answered {response.status_code}"
        except httpx2.HTTPError as error:
            fault = f"gave no answer ({type(error).__name__})"
        host = httpx2.URL(self._url).host  # the rest of a URL may be a secret
        raise AgentTurnError(f"The webhook's receiver at {host} {fault}.", code="not_delivered")


@cache
def _trust() -> SSLContext:
    """Loading the certificates takes longer than a post."""
    return httpx2.create_ssl_context()
