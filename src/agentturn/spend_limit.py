"""A limit on what a tenant's turns may cost together. It uses only public names."""

import inspect
import math
from collections.abc import Awaitable, Callable
from dataclasses import KW_ONLY, dataclass
from decimal import Decimal
from typing import Literal

from agentturn import BudgetExceeded, DefinitionError, Middleware, TurnContext
from agentturn.models import ModelReply, ModelRequest


@dataclass(eq=False)
class SpendLimit(Middleware):
    """Starts no model call once a tenant has spent `max_cost` in the present UTC day or month."""

    max_cost: float | Callable[[TurnContext], float | Awaitable[float]]
    """In US dollars, or a function of the context that gives the tenant's own limit."""
    _: KW_ONLY
    per: Literal["day", "month"] = "day"
    """The period, after which the count starts again from nothing."""
    level: int = 1
    """How many of a scope's first segments name the tenant. With 0, all turns share one limit."""

    priority = 1000  # innermost, so that it sees each call that another layer makes
    changes_replies = False
    needs_prices = True

    def __post_init__(self) -> None:
        if self.per not in ("day", "month"):
            raise DefinitionError(f'A SpendLimit\'s per is "day" or "month", not {self.per!r}.')
        if type(self.level) is not int or not 0 <= self.level <= 128:
            raise DefinitionError("A SpendLimit's level is a whole number from 0 to 128.")
        if not callable(self.max_cost):
            _dollars(self.max_cost)

    async def around_model(
        self,
        ctx: TurnContext,
        request: ModelRequest,
        call_next: Callable[[ModelRequest], Awaitable[ModelReply]],
    ) -> ModelReply:
        if not ctx.is_replay:
            given = self.max_cost(ctx) if callable(self.max_cost) else self.max_cost
            most = _dollars(await given if inspect.isawaitable(given) else given)
            if (spent := await ctx.spent(self.per, level=self.level)) >= most:
                tenant = "/".join(ctx.scope.split("/")[: self.level])
                whose = f"The turns of {tenant!r}" if tenant else "Turns"
                when = "today" if self.per == "day" else "this month"
                raise BudgetExceeded(
                    f"{whose} have cost ${spent:,.10g} {when}, and the SpendLimit is "
                    f"${most:,.10g}. Raise it, or wait for the next {self.per} in UTC.",
                    code="spend_limit",
                )
        return await call_next(request)


def _dollars(amount: object) -> float:
    is_number = isinstance(amount, int | float | Decimal) and not isinstance(amount, bool)
    dollars = float(str(amount)) if is_number else math.nan
    if not dollars >= 0:
        raise DefinitionError(f"A SpendLimit's max_cost is 0 dollars or more, not {amount!r}.")
    return dollars
