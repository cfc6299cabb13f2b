"""Trims large values from a response when the caller passes `brief`."""

from typing import Annotated

from fastapi import Query

from agentturn.console.responses import Overview
from agentturn.contract.base import preview
from agentturn.contract.messages import AssistantMessage, Media, Message, ToolMessage
from agentturn.contract.records import MessageRecord, Page, TimelineItem, TurnRecord

Brief = Annotated[bool, Query(description="Leave out large values that another route gives.")]


def without_files(message: Message) -> Message:
    if isinstance(message.content, str):
        return message
    parts = [
        part.model_copy(update={"data": ""}) if isinstance(part, Media) and part.data else part
        for part in message.content
    ]
    return message.model_copy(update={"content": parts})


def trim_timeline(page: Page[TimelineItem]) -> Page[TimelineItem]:
    """Only the messages' text, without the note that tells the model of an early ending."""
    items = [
        item.model_copy(update={"message": _text_only(item.message)})
        if isinstance(item, MessageRecord)
        else item
        for item in page.items
        if not (isinstance(item, MessageRecord) and item.is_ending_note)
    ]
    return Page(items=items, next=page.next)


def _text_only(message: Message) -> Message:
    if isinstance(message, ToolMessage):
        return message.model_copy(update={"content": preview(message.text)})
    if isinstance(message, AssistantMessage):
        message = AssistantMessage(content=message.content, person=message.person, by=message.by)
    return without_files(message)


def trim_overview(turn: Overview) -> Overview:
    pending = [r.model_copy(update={"arguments": None, "schema_": None}) for r in turn.pending]
    return turn.model_copy(update={"pending": pending, "tree": list(map(_status_only, turn.tree))})


def _status_only(record: TurnRecord) -> TurnRecord:
    result = record.result and record.result.model_copy(update={"output": None})
    return record.model_copy(update={"metadata": {}, "result": result})
