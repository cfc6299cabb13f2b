"""Requests as interrupts, and the answers to them as decisions."""

from ag_ui import core as ag

from agentturn.console.auth import customers
from agentturn.console.auth.user import User
from agentturn.console.front_ends.begin import bad_input
from agentturn.console.front_ends.places import Place
from agentturn.console.front_ends.run import Run
from agentturn.console.services.decide import Choice
from agentturn.contract.base import JsonObject
from agentturn.contract.records import RequestRecord
from agentturn.contract.requests import OUTCOME_SCHEMA, REMOVED, UNDONE_SCHEMA, actions_of

_APPROVED: JsonObject = {"approved": {"type": "boolean"}, "reason": {"type": "string"}}


def interrupt(run: Run, request: RequestRecord, cursor: int) -> ag.Interrupt:
    user = run.console.user
    return ag.Interrupt(
        id=str(Place(request.request_id, cursor)),
        reason="tool_call" if request.kind == "approval" else "input_required",
        message=request.message,
        tool_call_id=request.call_id if run.shows_call(request.call_id) else None,
        response_schema=_schema(user, request),
        expires_at=request.expires_at.isoformat() if request.expires_at else None,
        metadata={"request": customers.shown(user, request)},
    )


def _schema(user: User, request: RequestRecord) -> JsonObject | None:
    if request.kind == "approval":
        properties = _APPROVED | {"editedArgs": {"type": "object"}}
        if request.remember_as and user.staff:
            properties["remember"] = {"type": "boolean"}
        return {"type": "object", "properties": properties, "required": ["approved"]}
    if request.kind == "unknown_outcome":
        properties = _APPROVED | OUTCOME_SCHEMA["properties"]
        if "approve" not in actions_of(request):  # the call cannot run again
            properties["approved"] = {"type": "boolean", "const": False}
        return {"type": "object", "properties": properties}
    if request.kind == "undo_failed":
        return {"type": "object", "properties": _APPROVED | UNDONE_SCHEMA["properties"]}
    return request.schema_


def place_of(entry: ag.ResumeEntry) -> Place:
    if place := Place.parse(entry.interrupt_id):
        return place
    raise bad_input("interruptId must be the id of an interrupt.")


def choice_of(entry: ag.ResumeEntry, request: RequestRecord) -> Choice:
    if entry.status == "cancelled":
        return Choice(action="reject")
    payload = entry.payload
    if request.kind == "sign_in":
        raise bad_input("Sign in at the request's `url` first, and then resume.")
    if request.kind in ("question", "reply") and isinstance(payload, str):
        payload = {"text": payload}
    if request.kind in ("form", "question", "reply"):
        return Choice(action="submit", values=payload)
    given = payload if isinstance(payload, dict) else {"approved": payload}
    return _approval_choice(given, request)


def _approval_choice(payload: JsonObject, request: RequestRecord) -> Choice:
    submitted = {"unknown_outcome": "result", "undo_failed": "note"}.get(request.kind)
    if payload.keys() == {submitted}:
        return Choice(action="submit", values=payload)
    approved, reason = payload.get("approved"), payload.get("reason")
    # A misspelt edit must not approve the arguments that it meant to replace.
    if not isinstance(approved, bool) or payload.keys() - {
        "approved",
        "editedArgs",
        "reason",
        "remember",
    }:
        raise bad_input(
            "The payload takes `approved`, which is true or false, and may have `editedArgs`, "
            "`reason` and `remember`."
        )
    if not approved:
        return Choice(action="reject", reason=reason)
    edits = payload.get("editedArgs")
    if isinstance(edits, dict) and request.kind == "approval":
        # AG-UI's edit replaces the arguments, and a decision's is merged into them.
        edits = dict.fromkeys(request.arguments or {}, REMOVED) | edits
    return Choice(
        action="approve", arguments=edits, comment=reason, remember=payload.get("remember")
    )
