"""Many tools behind one search, so that a request holds only those that the model has found."""

import asyncio
from collections.abc import Iterable
from dataclasses import KW_ONLY, dataclass

from agentturn import DefinitionError, Tool, ToolContext, ToolSource, TurnContext, tool
from agentturn.toolsets.ranking import ranked

# A conversation's results are the only record of what was found, so this text must not change.
_FOUND = "You can now call: "
_RESULTS = "results of search_tools"


@dataclass(eq=False)
class ToolSearch(ToolSource):
    """Gives the model `search_tools`. What it finds stays on offer for the conversation."""

    tools_or_sources: Iterable[Tool | ToolSource] | ToolSource
    """What the model can find: tools, and sources such as MCP servers."""
    _: KW_ONLY
    about: str = ""
    """Tells the model what there is to find, such as "billing, shipping and the warehouse"."""
    max_results: int = 5
    """How many tools one search finds."""
    max_offered: int = 60
    """How many found tools are on offer at once. Past that, the earliest must be found again."""

    offered_last = True
    lasting_results = ("search_tools",)

    def __post_init__(self) -> None:
        given = self.tools_or_sources
        items = list(given) if isinstance(given, Iterable) else [given]
        if wrong := [item for item in items if not isinstance(item, Tool | ToolSource)]:
            raise DefinitionError(
                f"{getattr(wrong[0], '__name__', wrong[0])!r} in a ToolSearch is not a tool or a "
                "source. Mark a function with @tool."
            )
        limits = self.max_results, self.max_offered
        if not (all(type(most) is int for most in limits) and 0 < limits[0] <= limits[1]):
            raise DefinitionError("A ToolSearch's max_results is from 1 to its max_offered.")
        self._sources = [item for item in items if isinstance(item, ToolSource)]
        self._fixed = _by_name(item for item in items if isinstance(item, Tool))
        self._search = self.search_tools

    async def tools(self, ctx: TurnContext) -> Iterable[Tool]:
        found = await self._found(ctx)
        is_enough = all(name in self._fixed for name in found)  # then no source is asked
        known = self._fixed if is_enough else await self._all(ctx)
        return [self._search, *(known[name] for name in found if name in known)]

    async def instructions(self, ctx: TurnContext) -> str:
        about = f" They are for: {self.about}" if self.about else ""
        own = f"You have more tools than you see. Find them with `search_tools`.{about}"
        theirs = [await source.instructions(ctx) for source in await self._in_use(ctx)]
        return "\n\n".join(filter(None, [own, *theirs]))

    async def context_message(self, ctx: TurnContext) -> str:
        theirs = [await source.context_message(ctx) for source in await self._in_use(ctx)]
        return "\n\n".join(filter(None, theirs))

    def inner_sources(self) -> Iterable[ToolSource]:
        return self._sources

    @tool(read_only=True)
    async def search_tools(self, ctx: ToolContext, query: str) -> str:
        """Find more tools. You can call those that it finds in your next reply.

        Args:
            query: A few words for what the tool should do, or a tool's name.
        """
        specs = [each.spec for each in (await self._all(ctx)).values()]
        if names := await asyncio.to_thread(ranked, specs, query, self.max_results):
            return _FOUND + ", ".join(names)
        return "No tool matches. Try other words."

    async def _found(self, ctx: TurnContext) -> list[str]:
        """In the order of finding, so that a provider's cache of the earlier tools stays valid."""
        if _RESULTS not in ctx.scratch:
            ctx.scratch[_RESULTS] = await ctx.results("search_tools")
        found: list[str] = []
        for result in ctx.scratch[_RESULTS]:
            line = result.text.rpartition("\n")[2]  # an approver's comment would come before it
            if line.startswith(_FOUND):
                names = line.removeprefix(_FOUND).split(", ")
                found += [name for name in names if name not in found]
                older = [name for name in found if name not in names]
                dropped = older[: max(len(found) - self.max_offered, 0)]
                found = [name for name in found if name not in dropped]
        return found

    async def _listings(self, ctx: TurnContext) -> list[list[Tool]]:
        """Each source's tools. It is asked once in a step or a call."""
        key = f"tool search {id(self)}"
        if key not in ctx.scratch:
            asking = (source.tools_unless_declined(ctx) for source in self._sources)
            ctx.scratch[key] = list(map(list, await asyncio.gather(*asking)))
        listings: list[list[Tool]] = ctx.scratch[key]
        return listings

    async def _all(self, ctx: TurnContext) -> dict[str, Tool]:
        supplied = (each for listing in await self._listings(ctx) for each in listing)
        return _by_name([*self._fixed.values(), *supplied])

    async def _in_use(self, ctx: TurnContext) -> list[ToolSource]:
        """The sources that one of the found tools came from."""
        if not (found := set(await self._found(ctx)) - self._fixed.keys()):
            return []
        pairs = zip(self._sources, await self._listings(ctx), strict=True)
        return [source for source, tools in pairs if any(each.name in found for each in tools)]


def _by_name(tools: Iterable[Tool]) -> dict[str, Tool]:
    named: dict[str, Tool] = {}
    for each in tools:
        if not isinstance(each, Tool):
            raise DefinitionError(f"A source in a ToolSearch gave {each!r}, which is no Tool.")
        if each.name == "search_tools" or named.setdefault(each.name, each) is not each:
            raise DefinitionError(
                f"A ToolSearch has two tools named {each.name!r}. "
                "Rename one, with @tool(name=...), or give an MCP server a `prefix`."
            )
    return named
