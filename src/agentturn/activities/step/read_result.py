"""The tool `read_result`. A model has it only while its view holds a clipped result."""

import asyncio
from collections.abc import Mapping, Sequence
from dataclasses import replace

from agentturn.activities.runtime.runtime import HostedTurn
from agentturn.activities.step.available_tools import Offer
from agentturn.activities.step.context import Step
from agentturn.activities.window import results
from agentturn.activities.window.layout import Exchange
from agentturn.activities.window.tokens import BYTES_A_TOKEN
from agentturn.activities.window.view import View
from agentturn.agents.agent import Agent
from agentturn.agents.tools.builtin import builtin, object_schema
from agentturn.agents.tools.errors import ToolError
from agentturn.agents.tools.tool import Tool
from agentturn.agents.window import Window
from agentturn.contract.messages import ToolMessage
from agentturn.journal.db.transaction import Transaction
from agentturn.journal.turns import transcripts
from agentturn.journal.turns.entries import Entry

NAME = "read_result"
SOURCE = "(runtime)"
"""Recorded as the source of its calls, which tells them from those of an agent's own tool."""
_PAGE_TOKENS = 4000
_SMALLEST_PAGE_TOKENS = 100
_ABOUT = (
    "Read more of a tool's result that was cut to fit the context window. With `search`, get the "
    "lines that contain that text. Without it, get one page. Prefer searching to reading it all."
)
_PARAMETERS = object_schema(
    {"id": {"type": "string", "description": "The result id, from the notice of the cut."}},
    search={
        "type": "string",
        "maxLength": 200,
        "description": "Plain text to find, in any case. It is not a pattern.",
    },
    offset={"type": "integer", "minimum": 0, "description": "The character to begin at."},
)


def with_read_result(offered: Offer, step: Step, agent: Agent, view: View) -> Offer:
    """An agent's own tool of that name stays, in place of this one."""
    if NAME in offered.tools or NAME in agent._tools or not _is_needed(view.exchanges):
        return offered
    tool = read_result_tool(step.hosted, step.params.head)
    return replace(
        offered, tools=offered.tools | {NAME: tool}, sources=offered.sources | {NAME: SOURCE}
    )


def _is_needed(exchanges: Sequence[Exchange]) -> bool:
    """Also while the model is still reading a result that has left its view."""
    return any(
        isinstance(message, ToolMessage) and (message is not whole or message.name == NAME)
        for exchange in exchanges
        for block in exchange
        for message, whole in zip(block.messages, block.whole or block.messages, strict=True)
    )


def read_result_tool(hosted: HostedTurn, head: Sequence[str]) -> Tool:
    """It reads only the results that come before `head`."""
    window = hosted.agent.window if isinstance(hosted.agent, Agent) else Window()

    async def read_result(id: str, search: str = "", offset: int = 0) -> str:
        read, wanted = hosted.runtime.journal.read, id.strip()
        text, learnt = await read(_find, head, hosted.runtime.transcripts, wanted)
        if text is None:  # what the worker has at hand ends where the window was cut
            text, learnt = await read(_find, head, {}, wanted)
        if text is None:
            raise ToolError("No result has that id. Give the one from the notice of the cut.")
        limits = (limit // 4 for limit in (window.max_tokens, learnt) if limit)
        most = min([window.max_result_tokens or _PAGE_TOKENS, *limits])
        most_bytes = max(most, _SMALLEST_PAGE_TOKENS) * BYTES_A_TOKEN
        if search:
            return await asyncio.to_thread(results.matches, text, search, int(offset), most_bytes)
        return results.page(text, int(offset), most_bytes)

    return builtin(NAME, _ABOUT, _PARAMETERS, read_result)


def _find(
    tx: Transaction, head: Sequence[str], known: Mapping[str, Sequence[Entry]], wanted: str
) -> tuple[str | None, int | None]:
    """The result's text, and the token limit that a provider's refusal has taught the turn."""
    cut = None
    for entry in transcripts.newest_first(tx, head, known):
        cut = cut or entry.cut
        if isinstance(entry.message, ToolMessage) and not entry.hidden_from_model:
            text = results.with_files_as_text(entry.message).text
            if results.result_id(text.encode()) == wanted:
                return text, cut.max_tokens if cut else None
    return None, None
