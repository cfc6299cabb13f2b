"""The agents of a round that hand a conversation on, and work in the background."""

import asyncio
from datetime import timedelta

from agentturn import Agent, Person, ToolContext, tool
from tests.chaos.cast import SHARED, die_once, look, note, pay


@tool(approval=True, background=True)
async def refund(ref: str, amount: int) -> str:
    """Send money back."""
    await asyncio.sleep(0.1)
    note("ledger", ref=ref, amount=amount)
    await asyncio.sleep(0.1)
    return f"Paid {amount}."


@tool(idempotent=True)
async def remind(ref: str, ctx: ToolContext, fatal: bool = False) -> str:
    """Look again in a moment."""
    await ctx.follow_up(f"Look at {ref} again.", after=timedelta(seconds=2))
    if fatal:
        die_once(ref)
    return "Noted."


_accounts = Agent(
    name="accounts",
    model="openai-chat:chaos",
    tools=[refund, remind],
    handoffs=[Person("staff"), "reception"],
    **SHARED,
)
reception = Agent(
    name="reception", model="openai:chaos", tools=[look, pay], handoffs=[_accounts], **SHARED
)
