"""A person's steps: one opens a `reply` request, and the next records what became of it.

The request belongs to a call that no model sees. A message that is sent to the turn withdraws it,
and a new request then shows that message too. So nobody replies to less than was written.
"""

from collections.abc import Sequence

from agentturn.activities.step import actions
from agentturn.activities.step.check_calls import seconds_in
from agentturn.activities.step.context import HandTo, Step, StepAction
from agentturn.activities.step.handoff import hand_to
from agentturn.agents.person import Person
from agentturn.contract.base import JsonObject, preview
from agentturn.contract.events import HandedOff, ToolCalled
from agentturn.contract.internal import ids
from agentturn.contract.internal.payloads import CallState, Ending
from agentturn.contract.limits import INLINE_BYTES
from agentturn.contract.messages import AssistantMessage, ToolCall, UserMessage
from agentturn.contract.records import RequestRecord
from agentturn.contract.requests import REPLY_SCHEMA, Decision
from agentturn.journal import requests
from agentturn.journal.requests import new
from agentturn.journal.turns.entries import Entry
from agentturn.journal.turns.progress import outcome_of

_CALL = "reply"
_SHOWN_MESSAGES, _SHOWN_CHARS = 20, 4000  # each request has a copy, so it must not keep growing
_BY_A_PERSON = "[The next reply was written by a person, as {name}, and not by a model.]"
_HANDED_BACK = "[{name} has handed the conversation back. Answer what is still unanswered.]"


async def person_action(step: Step, person: Person) -> StepAction:
    link, since = _own_last_step(step)
    if link is None:
        return _ask(step, person, None)
    outcome = outcome_of(link)
    if outcome.returns_to:  # a message came with the reply, so the turn has not ended
        note = _HANDED_BACK.format(name=person.name)
        return hand_to(step, HandTo(outcome.returns_to, is_announced=True), note)
    asked = outcome.calls[0].pending if link.hidden_from_model and outcome.calls else None
    read = step.hosted.runtime.journal.read
    known = await read(requests.find, asked.request.request_id) if asked else None
    request = known.record if known else None
    if request and request.decision and request.status == "submitted":
        is_last = not any(entry.steers for entry in since)
        return _reply(step, person, request.decision, is_last=is_last)
    if request and request.status in ("rejected", "expired"):
        return _decline(step, person, request.decision)
    return _ask(step, person, request)


def _own_last_step(step: Step) -> tuple[Entry | None, list[Entry]]:
    """The person's latest step in this turn, and the entries after it."""
    turn, since = step.hosted.turn, list[Entry]()
    for entry in reversed(step.transcript):
        if entry.turn != turn.key or entry.id == turn.handoff:
            break
        if entry.kind == "link" and entry.message:
            return entry, since
        since.append(entry)
    return None, since


def _ask(step: Step, person: Person, withdrawn: RequestRecord | None) -> StepAction:
    turn, call_id = step.hosted.turn, ids.call(step.params.step_id, 0)
    handoff = turn.setup.handoffs.get(turn.handoff or "")
    messages = _conversation(step.transcript)
    has_news = bool(messages) and messages[-1]["role"] == "follow_up"
    message = "A follow-up has come for the user." if has_news else "The user waits for a reply."
    if handoff:
        message = f"{handoff.handed_from} has handed over. {handoff.reason or message}"
    pending = new.request(
        new.Place(turn.id, call_id, 0),
        kind="reply",
        message=message,
        role=person.role,
        arguments={
            "conversation_id": turn.conversation_id,
            "messages": messages,
            "returns_to": turn.setup.handed_from,
        },
        schema=REPLY_SCHEMA,
        expires_at=withdrawn.expires_at if withdrawn else None,
    )
    pending.expires_in = seconds_in(person.expires_in)
    return StepAction(
        message=AssistantMessage(tool_calls=[ToolCall(id=call_id, name=_CALL)]),
        hidden_from_model=True,
        calls=[CallState(tool=_CALL, free=True, is_complete=True, pending=pending)],
        entries=new.move_out_large_fields(pending, INLINE_BYTES),
        events=[ToolCalled(call_id=call_id, tool=_CALL, arguments={})],
    )


def _conversation(transcript: Sequence[Entry]) -> list[JsonObject]:
    """The latest follow-ups, endings and messages that the user wrote or saw, oldest first."""
    shown: list[JsonObject] = []
    for entry in reversed(transcript):
        message = entry.message
        if message is None or message.role == "tool" or not message.parts:
            continue
        is_from_runtime = message.role == "user" and message.hidden
        is_note = is_from_runtime and not (entry.opens or entry.steers)
        if is_note or entry.hidden_from_model:
            continue
        role: str = "follow_up" if is_from_runtime else message.role
        if ids.is_part(entry.id, "end"):  # it says why a turn ended early, and what was undone
            role = "ending"
        text = preview(message.text, _SHOWN_CHARS)
        said: JsonObject = {"id": entry.id, "role": role, "text": text}
        if message.role == "assistant" and message.by:
            said["by"] = message.by
        if message.media:
            said["attachments"] = len(message.media)
        shown.append(said)
        if len(shown) == _SHOWN_MESSAGES:
            break
    return shown[::-1]


def _reply(step: Step, person: Person, decision: Decision, *, is_last: bool) -> StepAction:
    values, turn = decision.values or {}, step.hosted.turn
    message = AssistantMessage(content=values["text"], person=person.name, by=decision.by)
    action = actions.answer(step, message.text, message) if is_last else StepAction(message=message)
    note = UserMessage(content=_BY_A_PERSON.format(name=person.name), hidden=True)
    action.before.append(Entry(id=ids.part(step.params.step_id, "report"), message=note))
    if values.get("hand_back") and (earlier := turn.setup.handed_from):
        action.returns_to = earlier
        action.events.append(HandedOff(to=earlier))
    return action


def _decline(step: Step, person: Person, decision: Decision | None) -> StepAction:
    """The agent that handed over goes on. If there is none, the turn fails."""
    why = f"Nobody replied as {person.name} in time."
    if decision:
        reason = decision.reason or decision.comment
        why = f"{person.name} declined to reply." + (f" Reason: {reason}" if reason else "")
    why = preview(why, 1000)
    if (earlier := step.hosted.turn.setup.handed_from) is None:
        return StepAction(ending=Ending(code="no_reply", reason=why))
    note = f"[The conversation is handed back to {earlier}. {why}]"
    return hand_to(step, HandTo(earlier, reason=why), note)
