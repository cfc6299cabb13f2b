"""Tells each shop's managers, by the shop's own webhook, of what they have to decide.

`SHOP_WEBHOOKS` has the webhooks: {"acme": {"url": "https://...", "secret": "whsec_..."}}.
"""

from pydantic import BaseModel, SecretStr
from pydantic_settings import BaseSettings, SettingsConfigDict

from agentturn import DeliveryContext, Middleware, RequestChange, RequestRecord
from agentturn.notify import Webhook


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
    receivers = Settings().shop_webhooks.items()
    webhooks = {shop: Webhook(to.url, to.secret.get_secret_value()) for shop, to in receivers}
    return [TellManagers(webhooks)] if webhooks else []
