"""Tools that are not always there: groups that show by topic, and sources asked at run time."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence, Set
from dataclasses import dataclass

from agentturn.agents.context import TurnContext
from agentturn.agents.invoke import MaybeAwaitable, invoke
from agentturn.agents.templates import check_template
from agentturn.agents.tools.interruptions import SignInRequired
from agentturn.agents.tools.tool import Tool
from agentturn.contract.errors import DefinitionError


class ToolSource(ABC):
    """Supplies tools at run time. It is asked before each model call and each of its calls."""

    offered_last: bool = False
    """Puts its tools after all others. If they grow, a prompt cache then keeps the rest."""
    lasting_results: Sequence[str] = ()
    """Names of tools whose results `ctx.results` gives even once the window has left them out."""

    @abstractmethod
    async def tools(self, ctx: TurnContext) -> Iterable[Tool]:
        """The tools to offer now."""

    async def tools_unless_declined(self, ctx: TurnContext) -> Iterable[Tool]:
        """Its `tools`, or none if it needs a sign-in that the user has declined in this turn.

        A source that wraps several others asks each in this way, so that the rest stay usable.
        """
        try:
            return await self.tools(ctx)
        except SignInRequired as needed:
            if not await ctx._has_declined(needed.arguments["account"]):
                raise
            return ()

    async def instructions(self, ctx: TurnContext) -> str:
        """Text to add to the agent's instructions for this model call. It is not a template."""
        return ""

    async def context_message(self, ctx: TurnContext) -> str:
        """Data for this model call, which is sent as a message ahead of the conversation.

        Use it for text that users or models wrote, which must not have the weight of instructions.
        """
        return ""

    def inner_sources(self) -> Iterable["ToolSource"]:
        """The sources that it wraps. A worker checks their settings, and closes them."""
        return ()

    async def aclose(self) -> None:  # noqa: B027
        """Let go of connections. A worker calls it when it stops."""

    def _with_inner_sources(self) -> list["ToolSource"]:
        return [self, *(s for inner in self.inner_sources() for s in inner._with_inner_sources())]

    def _check_settings(self) -> None:  # noqa: B027
        """Raises if a worker that hosts it must not start."""

    async def _tools_of_any_turn(self) -> Iterable[Tool]:
        """Those that it is known to give every turn, for `check`."""
        return ()


@dataclass(frozen=True)
class Resolver(ToolSource):
    """A function of the turn's context as a source of tools."""

    function: Callable[[TurnContext], MaybeAwaitable[Iterable[Tool]]]
    """Returns the tools to offer now. It may be async."""

    async def tools(self, ctx: TurnContext) -> Iterable[Tool]:
        return list(await invoke(self.function, ctx))


@dataclass(frozen=True)
class ToolGroup:
    """Tools and instructions that the model gets only `when` they are wanted.

    A tool that is not offered cannot be run.
    """

    tools: Sequence[Tool | ToolSource]
    """The tools and sources that are offered together."""
    when: (
        str
        | Sequence[str]
        | re.Pattern[str]
        | Callable[[TurnContext, str], MaybeAwaitable[bool]]
        | None
    ) = None
    """Keywords or a compiled pattern to find in the latest user message, or a function of the
    context and that message. With `None`, the group is always offered.
    """
    instructions: str = ""
    """Added to the agent's instructions while the group is offered."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "tools", tuple(self.tools))
        for item in self.tools:
            if not isinstance(item, Tool | ToolSource):
                raise DefinitionError(
                    f"{getattr(item, '__name__', item)!r} in a group is not a tool or a source. "
                    "Mark a function with @tool."
                )
        when = self.when
        if not (when is None or isinstance(when, re.Pattern) or callable(when)):
            keywords = tuple(when) if isinstance(when, list | tuple | Set) else (when,)
            if not (keywords and all(isinstance(word, str) and word for word in keywords)):
                raise DefinitionError("A group's `when` is keywords, a pattern or a function.")
            object.__setattr__(self, "when", keywords)
        check_template(self.instructions, "A tool group's instructions")

    async def _shows(self, ctx: TurnContext, message: str) -> bool:
        if self.when is None:
            return True
        if isinstance(self.when, re.Pattern):
            return bool(self.when.search(message))
        if callable(self.when):
            return bool(await invoke(self.when, ctx, message))
        return any(keyword.casefold() in message.casefold() for keyword in self.when)
