"""A desk with a background refund. As a worker's module, it hosts one that can be killed."""

import asyncio
import json
import os
import re
from datetime import timedelta
from pathlib import Path

from agentturn import Agent, Ask, ToolContext, tool
from agentturn.testing import ScriptedModel, call
from tests.support.site import until


def obey(request):
    """Makes the calls that the user writes as JSON, and repeats any other message or result."""
    last = request.messages[-1]
    if last.role == "user" and last.text.startswith("[["):
        return [call(name, **arguments) for name, arguments in json.loads(last.text)]
    if last.text == "Never mind":
        return call(
            "cancel_pending", id=re.findall(r"^- (\S+):", request.messages[0].text, re.M)[0]
        )
    return last.text


def order(name, **arguments):
    return json.dumps([[name, arguments]])


def follow_ups_in(request):
    return [
        m.text for m in request.messages if m.text.startswith("[A follow-up") and m.role == "user"
    ]


@tool
async def later(ctx: ToolContext, seconds: float, text: str = "Check the parcel") -> str:
    return await ctx.follow_up(text, after=timedelta(seconds=seconds))


class Desk:
    def __init__(self, *more, approval=Ask(role="manager"), **fields):  # noqa: B008
        self.paid, self.undone = [], []
        self.model = ScriptedModel.answering(obey)

        def take_back(ctx, call, result):
            self.undone.append(result)

        @tool(background=True, approval=approval, undo=take_back)
        def refund(ctx: ToolContext, amount: int, currency: str = "EUR") -> str:
            self.paid.append((amount, ctx.scope, ctx.started_by, ctx.conversation_id, ctx.metadata))
            return f"Paid {amount} {currency}"

        self.agent = Agent(name="desk", model=self.model, tools=[refund, later, *more], **fields)


async def say(turns, text, **options):
    options = {"conversation_id": "c", "on_busy": "queue"} | options
    return await turns.run("desk", text, **options)


async def waiting(turns, count=1, conversation="c"):
    """The pending items, once there are `count` and each has begun to wait."""

    async def look():
        items = await turns.follow_ups(conversation)
        is_parked = all(item.status not in ("ready", "running") for item in items)
        return items if len(items) == count and is_parked else None

    return await until(look)


async def follow_up_of(turns, turn_id):
    """The result of the turn that a background call or a reminder ended in."""
    return await turns.get((await turns.get(turn_id).result()).follow_up).result()


@tool(idempotent=True)
async def schedule_and_die(ctx: ToolContext) -> str:
    turn_id = await ctx.follow_up("Once", after=timedelta(days=1))
    if os.environ.get("HANG"):
        Path(os.environ["SITE"], "scheduled").touch()
        await asyncio.Event().wait()
    return turn_id


AGENTS = [Desk(schedule_and_die).agent]
