"""The agents of the recordings that use what the second release lacks. It cannot import this."""

import asyncio
from collections import defaultdict
from dataclasses import replace
from datetime import timedelta
from typing import Annotated

from agentturn import Agent, Person, ToolContext, ToolSource, tool
from agentturn.agents.tools.interruptions import SignInRequired  # only `mcp` raises it in public
from agentturn.testing import ScriptedModel
from tests.compatibility.cast import ADDRESS, TOOLS, follow, helper
from tests.compatibility.second_cast import book, give_back, reserve

deployed = defaultdict(list)  # by a name in the turn's metadata. A path replaces them.
signed_in = set()


def follow_or_repeat(request):
    """Repeats a follow-up, and otherwise follows the script."""
    last = request.messages[-1]
    if last.role == "user" and last.hidden:
        return f"Told: {last.text}"
    said = [each for each in request.messages if not (each.role == "user" and each.hidden)]
    return follow(replace(request, messages=said))


def require_sign_in(ctx):
    if ctx.turn_id not in signed_in:
        about = {"server": "calendar", "account": "calendar"}
        raise SignInRequired("Sign in.", "https://console.example", about)


class Deployed(ToolSource):
    async def tools(self, ctx):
        return deployed[ctx.metadata.get("tools")]


class Calendar(ToolSource):
    async def tools(self, ctx):
        require_sign_in(ctx)
        return [meet]


@tool(read_only=True)
async def meet(ctx: ToolContext) -> str:
    require_sign_in(ctx)
    return "Met."


@tool(approval=True)
async def deliver(to: Annotated[dict, ADDRESS]) -> str:
    return f"Delivered to {to['city']}."


@tool(approval=True, background=True)
async def repay(amount: int) -> str:
    return f"Repaid {amount}."


@tool(background=True, undo=give_back)
async def book_later(seat: str) -> str:
    return seat


@tool
async def remind(ctx: ToolContext, seconds: float) -> str:
    await ctx.follow_up("Ask about the parcel.", after=timedelta(seconds=seconds))
    return "I will."


@tool(undo=give_back, timeout=timedelta(seconds=0.3))
async def book_slowly() -> str:
    await asyncio.sleep(5)
    return "3C"


@tool(approval=True)
async def stamp(ctx: ToolContext) -> str:
    [card] = (await ctx.history())[0].media
    stamps = await ctx.store.update("stamps", lambda count: count + 1)
    return f"{(await ctx.read_file(card)).decode()} has {stamps} stamps."


MODEL = ScriptedModel.answering(follow_or_repeat, record=False)
NEW_TOOLS = [meet, deliver, repay, book_later, remind, book_slowly, stamp, Deployed()]
billing = Agent(
    name="billing", model=MODEL, tools=TOOLS, handoffs=[Person("staff", role="support"), "triage"]
)
AGENTS = [
    Agent(
        name="triage",
        model=MODEL,
        tools=[*TOOLS, *NEW_TOOLS, book, reserve, helper.as_tool()],
        handoffs=[billing],
    ),
    Agent(name="secretary", model=MODEL, tools=[Calendar()]),
]
