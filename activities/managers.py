"""Tells each shop's managers, by the shop's own webhook, of what they have to decide."""

from pydantic import BaseModel, SecretStr
from pydantic_settings import BaseSettings, SettingsConfigDict

from agentturn import AgentTurnError, DeliveryContext, Middleware, RequestChange, RequestRecord
from agentturn.notify import Webhook

EXAMPLE = '{"acme": {"url": "https://...", "secret": "whsec_..."}}'


class Receiver(BaseModel):
    url: str
    secret: SecretStr


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_ignore_empty=True, hide_input_in_errors=True)

    shop_webhooks: dict[str, Receiver] = {}


class TellManagers(Middleware):
    def __init__(self, webhooks: dict[str, Webhook]) -> None:
        self._webhooks = webhooks

    async def on_request(
        self, ctx: DeliveryContext, request: RequestRecord, change: RequestChange
    ) -> None:
        shop = request.scope.partition("/")[0]
        if request.role == "manager" and shop in self._webhooks:
            await self._webhooks[shop].on_request(ctx, request, change)


def notices() -> list[Middleware]:
    try:
        receivers = Settings().shop_webhooks.items()
        webhooks = {shop: Webhook(to.url, to.secret.get_secret_value()) for shop, to in receivers}
    except (ValueError, AgentTurnError) as error:
        advice = error if isinstance(error, AgentTurnError) else f"Write it as {EXAMPLE}."
        raise SystemExit(f"SHOP_WEBHOOKS is malformed. {advice}") from None
    return [TellManagers(webhooks)] if webhooks else []
