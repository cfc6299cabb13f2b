"""Conversations: listing and reading them."""

from agentturn import Found
from agentturn.console.auth.customers import for_customers
from agentturn.console.routes.list_query import Search
from agentturn.console.routes.router import Here, Limit, api_router
from agentturn.contract.records import ConversationRecord, Page, PendingFollowUp, TimelineItem
from agentturn.contract.requests import Name

router = api_router("Conversations and agents")


@router.get("/conversations")
@for_customers
async def list_conversations(
    console: Here, search: Search, conversation_id: Name | None = None
) -> Found[ConversationRecord]:
    """The most recently used first. A search finds those that have a turn that matches."""
    return await console.turns.conversations(
        conversation_id=conversation_id, for_customer=not console.user.staff, **search.options()
    )


@router.get("/conversations/{conversation_id:path}/timeline")
@for_customers
async def read_conversation_timeline(
    console: Here, conversation_id: Name, cursor: str | None = None, limit: Limit = 100
) -> Page[TimelineItem]:
    """The latest messages and requests, oldest first. `next` leads to earlier ones."""
    return await console.turns.timeline(conversation_id=conversation_id, cursor=cursor, limit=limit)


@router.get("/conversations/{conversation_id:path}/follow-ups")
@for_customers
async def list_follow_ups(console: Here, conversation_id: Name) -> list[PendingFollowUp]:
    """The pending background calls and reminders, oldest first. Each has a turn to cancel."""
    return await console.turns.follow_ups(conversation_id)
