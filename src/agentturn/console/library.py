"""Conversations, scopes and agents."""

from typing import Annotated

from fastapi import Query

from agentturn.console.answers import Found, ListedAgent
from agentturn.console.customers import for_customers
from agentturn.console.routing import Caller, Here, Limit, api_router
from agentturn.console.search import Search
from agentturn.console.unopened import hosted_agents
from agentturn.contract.records import ConversationRecord, Page, TimelineItem
from agentturn.contract.requests import Name
from agentturn.journal.search import CONVERSATIONS, scopes

router = api_router("Conversations and agents")


@router.get("/conversations")
@for_customers
async def list_conversations(search: Search) -> Found[ConversationRecord]:
    """The most recently used first. A search finds those that have a turn that matches."""
    return await search.find(CONVERSATIONS)


@router.get("/conversations/{conversation_id:path}/timeline")
@for_customers
async def read_conversation_timeline(
    console: Here, conversation_id: Name, cursor: str | None = None, limit: Limit = 100
) -> Page[TimelineItem]:
    """The latest messages and requests, oldest first. `next` leads to earlier ones."""
    return await console.turns.timeline(conversation_id=conversation_id, cursor=cursor, limit=limit)


@router.get("/scopes")
async def list_scopes(
    console: Here,
    prefix: Annotated[str, Query(max_length=255, description="What they start with.")] = "",
) -> list[str]:
    """The first 50 scopes that have turns, in order."""
    return await console.turns._records.read(scopes, prefix)


@router.get("/agents")
@for_customers
async def list_agents(console: Here, user: Caller) -> list[ListedAgent]:
    """The agents that workers have announced, and that the caller may start."""
    hosted = await hosted_agents(console.turns)
    return [
        ListedAgent(**dict(agent), hosted=None if hosted is None else agent.name in hosted)
        for agent in await console.turns.agents()
        if user._has_agent(agent.name)
    ]
