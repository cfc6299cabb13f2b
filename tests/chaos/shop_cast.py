"""The agent of a round that serves shops. Only workers of this release host it."""

import asyncio

from agentturn import Agent, Ask, Call, Middleware, ToolContext, tool
from tests.chaos.cast import SHARED, look, note, pay, ship


@tool(approval=Ask(approvals=2, allow_starter=False))
async def wire(ref: str, amount: int) -> str:
    """Send much money."""
    await asyncio.sleep(0.1)
    note("ledger", ref=ref, amount=amount, quorum=True)
    await asyncio.sleep(0.1)
    return f"Paid {amount}."


async def unbook(ctx: ToolContext, call: Call, result: str) -> None:
    await asyncio.sleep(0.1)
    note("undos", ref=call.arguments["ref"], key=ctx.idempotency_key)
    await asyncio.sleep(0.1)


@tool(undo=unbook, idempotent=True)
async def book(ref: str) -> str:
    """Book a seat."""
    return f"Booked {ref}."


class Told(Middleware):
    async def on_request(self, ctx, request, change):
        await self._note(ctx, f"{change} {request.request_id}")

    async def after_turn(self, ctx, result):
        await self._note(ctx, result.status)

    async def _note(self, ctx, what):
        await asyncio.sleep(0.1)
        name = ctx.turn_id.partition("-")[0]
        note("notices", ref=name, what=what, delivery=ctx.delivery_id, scope=ctx.scope)


_TOOLS = [pay, look, ship, wire, book]
_helper = Agent(name="junior", model="openai-chat:chaos", tools=_TOOLS, **SHARED)
teller = Agent(
    name="teller",
    model="openai:chaos",
    tools=[*_TOOLS, _helper.as_tool(name="helper")],
    **SHARED | {"middleware": [*SHARED["middleware"], Told()]},
)
