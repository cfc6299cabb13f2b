"""A front end's tools. A call ends the run, and a tool message in the next run answers it."""

import json
from collections.abc import Sequence
from functools import partial
from itertools import takewhile

from ag_ui import core as ag

from agentturn.console.front_ends.begin import Answer, bad_input
from agentturn.console.front_ends.places import Place
from agentturn.console.services.decide import Choice
from agentturn.contract.base import JsonObject
from agentturn.contract.records import RequestRecord


def declared(given: ag.RunAgentInput) -> list[JsonObject]:
    return [
        {"name": tool.name, "description": tool.description, "parameters": tool.parameters or {}}
        for tool in given.tools or ()
    ]


def calls(
    requests: Sequence[RequestRecord], cursor: int, parent: str, seen: Sequence[ag.Message]
) -> tuple[list[ag.BaseEvent], list[str]]:
    """The events and ids of the calls that the front end does not have yet.

    A front end runs every call that it is sent, so one is sent only once its request is open.
    As with an interrupt, its id carries the cursor that the next run goes on from.
    """
    replies = (message for message in seen if isinstance(message, ag.AssistantMessage))
    known = {call.id.partition("@")[0] for reply in replies for call in reply.tool_calls or ()}
    new = {str(Place(r.request_id, cursor)): r for r in requests if r.request_id not in known}
    found: list[ag.BaseEvent] = []
    for call_id, request in new.items():
        arguments = json.dumps(request.arguments or {})
        function = ag.FunctionCall(name=request.tool or "", arguments=arguments)
        found += call_events(call_id, function, parent)
    return found, list(new)


def call_events(call_id: str, function: ag.FunctionCall, parent: str) -> list[ag.BaseEvent]:
    return [
        ag.ToolCallStartEvent(
            tool_call_id=call_id, tool_call_name=function.name, parent_message_id=parent
        ),
        ag.ToolCallArgsEvent(tool_call_id=call_id, delta=function.arguments),
        ag.ToolCallEndEvent(tool_call_id=call_id),
    ]


def results(messages: Sequence[ag.Message]) -> dict[Place, Answer]:
    """From the tool messages at the end."""
    last = takewhile(lambda message: isinstance(message, ag.ToolMessage), reversed(messages))
    return {
        place: partial(_choice, message)
        for message in last
        if isinstance(message, ag.ToolMessage) and (place := Place.parse(message.tool_call_id))
    }


def _choice(message: ag.ToolMessage, request: RequestRecord) -> Choice:
    if request.kind != "client_tool":
        raise bad_input("Answer an interrupt with `resume`, not with a tool message.")
    parts = (
        [ag.TextPart(text=message.content)] if isinstance(message.content, str) else message.content
    )
    texts = [part.text for part in parts if isinstance(part, ag.TextPart)]
    if len(texts) < len(parts):
        reason = "A tool message's content must be text. Give a file by its URL."
        raise bad_input(reason)
    if message.error:
        return Choice(action="reject", reason="\n".join(filter(None, [message.error, *texts])))
    return Choice(action="submit", values={"result": "\n".join(texts)})
