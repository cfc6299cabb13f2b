"""All that a customer may see and send. Whatever is not listed here is closed to them.

To open a route, put `@for_customers` under its decorator. To open an event, a type of answer or a
field, add it to `FIELDS`. For staff, every function here lets everything through.
"""

from collections.abc import Callable, Collection, Iterable
from typing import Any, TypeVar

from pydantic import BaseModel
from pydantic_core import to_jsonable_python

from agentturn import Found, UnopenedTurn
from agentturn.console.auth.user import User
from agentturn.console.errors import status_of
from agentturn.console.responses import (
    Element,
    Faults,
    Health,
    ListedAgent,
    Overview,
    Session,
    SignInLink,
    Started,
)
from agentturn.contract import events, messages, records
from agentturn.contract.errors import AgentTurnError
from agentturn.contract.requests import Decision, DecisionOutcome, Request, deciding_roles
from agentturn.contract.turn import TurnResult
from agentturn.contract.undo import Undo

_EVENT = "type cursor at turn_id root_id"
_REQUEST = (
    "request_id kind turn_id message role tool arguments changes actions schema_ expires_at "
    "remaining url"
)
FIELDS: dict[type[BaseModel], str] = {
    events.TurnStarted: f"{_EVENT} preview",
    events.StatusChanged: f"{_EVENT} status",
    events.TextDelta: f"{_EVENT} text",
    events.Retracted: _EVENT,
    events.ModelCompleted: f"{_EVENT} message_id person",
    events.HandedOff: f"{_EVENT} to to_person",
    events.MessageReceived: f"{_EVENT} message_id preview",
    events.MessageAdded: f"{_EVENT} message_id preview",
    events.RequestOpened: f"{_EVENT} request",
    events.RequestEscalated: f"{_EVENT} request_id",
    events.RequestClosed: f"{_EVENT} request_id status",
    events.TurnEnded: f"{_EVENT} result",
    messages.UserMessage: "role content",
    messages.AssistantMessage: "role content person",
    messages.Text: "type text",
    messages.Media: "type media_type data url name",
    records.Page: "items next",
    Found: "items next total encrypted",
    ListedAgent: "name description hosted",
    records.ConversationRecord: "conversation_id scope agent preview title active_turn_id "
    "updated_at first_agent match",
    records.MessageRecord: "id turn_id scope at message",
    records.RequestRecord: f"{_REQUEST} root_id scope preview status opened_at closed_at "
    "decision queued refused",
    records.PendingFollowUp: "turn_id kind conversation_id status tool due_at created_at pending",
    records.RefusedDecision: "decision outcome",
    Decision: "action by arguments values",
    records.TurnRecord: "turn_id root_id agent conversation_id scope status preview input_id "
    "started_at ended_at result kind handed_to match",
    Request: _REQUEST,
    DecisionOutcome: "outcome code reason errors remaining",
    TurnResult: "status output code into background follow_up undos undos_omitted",
    Undo: "outcome",
    Overview: "turn_id status result pending tree requested queued stopped_text waits_for_person",
    Session: "name roles authentication scope agents staff",
    Started: "turn_id",
    UnopenedTurn: "turn_id agent conversation_id scope preview started_at",
    Element: "tag attributes children",
    Health: "down",
    Faults: "errors",
    SignInLink: "url state",
}
START_OPTIONS = {"conversation_id", "scope", "started_by", "on_busy", "streaming", "client_tools"}
CHOICE_FIELDS = {"action", "arguments", "comment", "reason", "values", "by"}
KINDS_WITHOUT_ROLE = {"form", "question"}
"""The requests that a customer may answer when they name no role."""
EXPLAINED = {
    "invalid_input", "invalid_command", "invalid_values", "invalid_arguments", "wrong_action",
    "key_reused", "turn_ended", "staff_only", "not_starter", "rate_limited", "own_request",
    "already_approved", "access_lost", "sign_in_failed",
}  # fmt: skip
"""The codes whose reason speaks only of what the customer sent."""

ROUTES: set[Callable[..., Any]] = set()
_Route = TypeVar("_Route", bound=Callable[..., Any])


def for_customers(route: _Route) -> _Route:
    """Opens a route. Its answer is cut down to `FIELDS`. A stream or a file is not."""
    ROUTES.add(route)
    return route


def check_fields(user: User, sent: Iterable[str], allowed: Collection[str]) -> None:
    if not user.staff and (closed := sorted(set(sent).difference(allowed))):
        reason = f"Only staff may send {', '.join(closed)}. Leave that out."
        raise AgentTurnError(reason, code="staff_only")


def sees(user: User, value: object) -> bool:
    """Whether something within the user's scope exists for them."""
    if user.staff or not isinstance(value, BaseModel):
        return True
    if _kind(value) not in FIELDS:
        return False
    match value:
        case Request():
            if roles := deciding_roles(value):
                return any(role in user.roles for role in roles)
            return value.kind in KINDS_WITHOUT_ROLE or user.is_named(value.only_for)
        case records.TurnRecord():
            return value.parent_id is None
        case records.MessageRecord():
            return (
                sees(user, value.message) and bool(value.message.parts) and not value.is_ending_note
            )
        case messages.UserMessage() | events.MessageReceived() | events.MessageAdded():
            return not value.hidden
    return True


def shown(user: User, value: Any) -> Any:
    """`value` as JSON data, with only what the user may see of it."""
    if user.staff:
        return to_jsonable_python(value)
    if isinstance(value, list):
        return [shown(user, item) for item in value if sees(user, item)]
    if not isinstance(value, BaseModel):
        return to_jsonable_python(value)
    if not sees(user, value):
        raise AgentTurnError(reason_for(user, "not_found", ""), code="not_found")
    value = _without_others(user, value)
    fields = type(value).model_fields
    return {
        fields[name].alias or name: shown(user, getattr(value, name))
        for name in FIELDS[_kind(value)].split()
        if not ((is_left_out := fields[name].exclude_if) and is_left_out(getattr(value, name)))
    }


def reason_for(user: User, code: str | None, reason: str) -> str:
    """An error's reason, or for a customer a general one where it could name staff or servers."""
    if user.staff or code in EXPLAINED:
        return reason
    return {
        404: "It was not found.",
        409: "It is no longer open.",
        422: "It was refused.",
    }.get(status_of(code, 503), "It could not be done. Try again later.")


def _kind(value: BaseModel) -> type[BaseModel]:
    return value.__pydantic_generic_metadata__["origin"] or type(value)


def _without_others(user: User, value: BaseModel) -> BaseModel:
    """A child's request appears as its root turn's, and with nobody else's decision."""
    match value:
        case events.RequestOpened():
            request = value.request.model_copy(update={"turn_id": value.root_id})
            return value.model_copy(update={"turn_id": value.root_id, "request": request})
        case events.RequestEscalated() | events.RequestClosed():
            return value.model_copy(update={"turn_id": value.root_id})
        case records.RequestRecord(decision=decision, queued=queued, refused=refused):
            own = {
                "decision": decision if decision and decision.by == user.name else None,
                "queued": queued if queued and user.is_named(queued.by) else None,
                "refused": refused if refused and user.is_named(refused.decision.by) else None,
            }
            return value.model_copy(update={"turn_id": value.root_id, **own})
        case DecisionOutcome() if value.code not in EXPLAINED:
            reason = value.code and reason_for(user, value.code, "")
            return value.model_copy(update={"reason": reason, "errors": {}})
    return value
