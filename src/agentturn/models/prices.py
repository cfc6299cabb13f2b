"""What a model's reply costs: by the application's own prices, or else by genai-prices' list."""

import asyncio
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, fields
from decimal import Decimal
from functools import partial
from importlib import import_module

from agentturn.contract.errors import DefinitionError
from agentturn.contract.money import in_dollars, in_picos
from agentturn.models.base import ModelReply

_MILLION = 1_000_000
_PROVIDERS = {"openai-chat": "openai", "azure-chat": "azure", "bedrock": "aws", "vertex": "google"}


@dataclass(frozen=True, kw_only=True)
class Price:
    """US dollars for a million tokens. Cache reads and writes cost `input` unless given."""

    input: float | Decimal
    """For tokens that are sent to the model."""
    output: float | Decimal
    """For tokens that the model writes, reasoning included."""
    cached_input: float | Decimal | None = None
    """For input tokens that the provider reads from its cache."""
    cache_write: float | Decimal | None = None
    """For input tokens that the provider writes to its cache."""

    def __post_init__(self) -> None:
        for rate in fields(self):
            value = getattr(self, rate.name)
            is_number = isinstance(value, int | float | Decimal) and not isinstance(value, bool)
            if value is not rate.default and not (is_number and 0 <= float(value) <= _MILLION):
                raise DefinitionError(
                    f"A Price's {rate.name} is {value!r}. Give the dollars that a million tokens "
                    "cost, as a number from 0 to 1,000,000."
                )


@dataclass(frozen=True)
class _Tokens:
    fresh: int = 0
    read: int = 0
    written: int = 0
    output: int = 0
    details: Mapping[str, int] = field(default_factory=dict)
    context: Mapping[str, str] = field(default_factory=dict)

    @classmethod
    def of(cls, reply: ModelReply) -> "_Tokens":
        """Counts that a provider got wrong never make a cost negative."""
        read, written = max(reply.cached_tokens, 0), max(reply.cache_write_tokens, 0)
        fresh = max(reply.input_tokens - read - written, 0)
        details = {name: count for name, count in reply.usage_details.items() if count > 0}
        return cls(fresh, read, written, max(reply.output_tokens, 0), details, reply.price_context)


class Prices:
    def __init__(self, own: Mapping[str, Price] | None = None) -> None:
        if not isinstance(own or {}, Mapping) or not all(
            isinstance(name, str) and isinstance(price, Price)
            for name, price in (own or {}).items()
        ):
            raise DefinitionError('Write prices as {"MODEL NAME": Price(input=, output=)}.')
        self._own = dict(own or {})
        self._is_list_loaded = False

    async def cost(self, asked: str, reply: ModelReply) -> float | None:
        """The price of the model that answered, or else of the one `asked`, unless a fallback."""
        names = [reply.model] if len(self._choices(asked)) > 1 else [reply.model, asked]
        found = await self._cost(list(dict.fromkeys(names)), _Tokens.of(reply))
        return None if found is None else in_dollars(in_picos(found))

    async def unknown(self, asked: str) -> list[str]:
        """Those of a model and its fallbacks that have no price."""
        return [n for n in self._choices(asked) if await self._cost([n], _Tokens()) is None]

    def _choices(self, name: str) -> list[str]:
        """A `Fallback`, and whatever wraps one, is named after all its models."""
        return [name] if name in self._own else name.split(" or ")

    async def _cost(self, names: list[str], tokens: _Tokens) -> Decimal | None:
        if price := next(filter(None, map(self._own.get, names)), None):
            return _at_own_price(price, tokens)
        for name in (name for name in names if ":" in name):
            if not self._is_list_loaded:  # the import is slow, so keep it off the event loop
                await asyncio.to_thread(import_module, "genai_prices.data")
                self._is_list_loaded = True
            if (found := _at_list_price(name, tokens)) is not None:
                return found
        return None


def _at_own_price(price: Price, tokens: _Tokens) -> Decimal:
    rates = [
        (tokens.fresh, price.input),
        (tokens.read, price.input if price.cached_input is None else price.cached_input),
        (tokens.written, price.input if price.cache_write is None else price.cache_write),
        (tokens.output, price.output),
    ]
    return sum((count * Decimal(str(rate)) for count, rate in rates), Decimal()) / _MILLION


def _at_list_price(name: str, tokens: _Tokens) -> Decimal | None:
    """From the list that is installed with genai-prices. Nothing is fetched."""
    from genai_prices import Usage, calc_price

    prefix, _, model = name.partition(":")
    totals = {
        "input_tokens": tokens.fresh + tokens.read + tokens.written,
        "cache_read_tokens": tokens.read,
        "cache_write_tokens": tokens.written,
        "output_tokens": tokens.output,
    }
    # Other makers serve their models through OpenAI's and Anthropic's APIs too.
    for provider in (_PROVIDERS.get(prefix, prefix), None):
        price = partial(calc_price, provider_id=provider, price_context=tokens.context)
        with suppress(LookupError):
            try:
                return price(Usage(**totals, **tokens.details), model).total_price
            except ValueError:  # the provider's details contradict its totals
                return price(Usage(**totals), model).total_price
    return None
