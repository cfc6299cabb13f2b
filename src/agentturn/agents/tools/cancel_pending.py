"""The tool that a model gets while its conversation has a background call or a reminder pending."""

from dataclasses import replace

from agentturn.agents.context import ToolContext
from agentturn.agents.tools.builtin import object_schema
from agentturn.agents.tools.tool import Tool


async def _cancel_pending(ctx: ToolContext, id: str) -> str:
    if await ctx._scheduler.cancel(id):
        return f"{id} had already started. It was asked to stop. A follow-up will say how it ended."
    return f"{id} is cancelled."


CANCEL_PENDING = replace(
    Tool.from_schema(
        "cancel_pending",
        "Cancel a background call or a reminder that is pending in this conversation.",
        object_schema({"id": {"type": "string"}}),
        _cancel_pending,
        idempotent=True,
    ),
    _free=True,
)
