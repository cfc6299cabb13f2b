"""Lets a model come back to a conversation later."""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta, tzinfo
from typing import Annotated

from pydantic import Field

from agentturn import Tool, ToolContext, ToolError, ToolSource, TurnContext, tool

_CLOCKS_DIFFER_BY = timedelta(minutes=5)  # and a retry may come a little late


@tool(idempotent=True)
async def remind(
    ctx: ToolContext,
    text: str,
    at: datetime | None = None,
    in_minutes: Annotated[int, Field(ge=1, le=50_000_000)] | None = None,
) -> str:
    """Have a message sent to you later in this conversation, so that you can act or write then.

    Args:
        text: What you will need to know then. The user does not see it.
        at: When, with the offset of its time zone, such as 2030-05-17T09:00:00+02:00.
        in_minutes: Or how long from now.
    """
    if (at is None) == (in_minutes is None):
        raise ToolError("Give either `at` or `in_minutes`.")
    now = datetime.now(UTC)
    if at and at.tzinfo and at < now - _CLOCKS_DIFFER_BY:
        raise ToolError(f"That time has passed. It is now {now.isoformat(timespec='minutes')}.")
    after = timedelta(minutes=in_minutes) if in_minutes else None
    return f"The reminder is set, with the id {await ctx.follow_up(text, after=after, at=at)}."


@dataclass(frozen=True)
class Reminders(ToolSource):
    """Gives the model the tool `remind`, and today's date, in turns that have a conversation."""

    time_zone: tzinfo = UTC
    """The zone in which the model is told the date, such as `ZoneInfo("Europe/Berlin")`."""

    def __post_init__(self) -> None:
        if not isinstance(self.time_zone, tzinfo):
            raise TypeError('time_zone must be a tzinfo, such as ZoneInfo("Europe/Berlin").')

    async def tools(self, ctx: TurnContext) -> list[Tool]:
        return [remind] if ctx.conversation_id else []

    async def instructions(self, ctx: TurnContext) -> str:
        now = datetime.now(self.time_zone)  # only the day is told, so that prompts stay cached
        today = f"Today is {now:%A, %Y-%m-%d} in the time zone {self.time_zone} ({now:%z})."
        return today if ctx.conversation_id else ""
