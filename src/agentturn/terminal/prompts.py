"""Puts a turn's request to the person at the terminal."""

import asyncio
import getpass
from collections.abc import Iterator

from rich.console import Console

from agentturn.client.client import TurnClient
from agentturn.contract.base import JsonObject
from agentturn.contract.records import RequestRecord
from agentturn.contract.requests import ACTIONS, Action, Request, actions_of, deciding_roles
from agentturn.terminal.fields import fields_of, fill
from agentturn.terminal.keyboard import keyboard
from agentturn.terminal.screen import as_text, err, indented, local_time, one_line, say

ANSWERED_ELSEWHERE = ("deferred", "sign_in")
"""The kinds of request that are not asked at the terminal."""
_TITLES = {"approval": "Approval", "form": "Form", "question": "Question"}
_WRITERS = {"user": "User", "assistant": "Agent", "follow_up": "Follow-up", "ending": "Ended early"}
_CORRECTABLE = ("invalid_values", "invalid_arguments", "invalid_command", "denied")
_CHOICES = {
    "approval": {"y": "yes", "n": "no", "e": "edit"},
    "client_tool": {"w": "write its result", "n": "no (it failed)"},
    "reply": {"w": "write a reply", "d": "decline"},
    "form": {"f": "fill in", "d": "decline"},
    "unknown_outcome": {"w": "write what happened", "a": "again", "n": "no (it failed)"},
    "undo_failed": {"a": "again", "h": "hand (it was undone by hand)", "s": "skip"},
}


def user_name() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # a container's user may have no name
        return "terminal"


def show_request(request: RequestRecord, to: Console = err) -> None:
    title = _TITLES.get(request.kind, request.kind.replace("_", " ").capitalize())
    say((f"{title}: ", "bold yellow"), (indented(request.message, 10), "bold"), to=to)
    if request.url:
        say(("  at ", "dim"), one_line(request.url, 2000), to=to)
    elif request.kind == "reply":
        for said in (request.arguments or {})["messages"] if request.status == "open" else ():
            writer = said.get("by") or _WRITERS[said["role"]]
            text = said["text"] + " [attachment]" * said.get("attachments", 0)
            say((f"  {one_line(writer)}: ", "dim"), indented(text, 4), to=to)
    elif request.kind not in ("form", "question"):
        say((f"  {request.tool}", "cyan"), to=to)
        for name, value in (request.arguments or {}).items():  # never cut: these get approved
            say((f"    {one_line(name)}: ", "dim"), indented(as_text(value), 8), to=to)
    for name, change in (request.changes or {}).items():
        if isinstance(change, dict):  # a reference stands for changes that are too large
            sides = (as_text(change[s]) if s in change else "none" for s in ("before", "after"))
            say(
                (f"  changed {one_line(name)}: ", "yellow"),
                one_line(" -> ".join(sides), 500),
                to=to,
            )
    if request.role:
        say(("  for the role ", "dim"), one_line(" or ".join(deciding_roles(request))), to=to)
    for note in _approval_notes(request):
        say((f"  {one_line(note, 500)}", "dim"), to=to)
    if request.expires_at:
        say(("  expires ", "dim"), local_time(request.expires_at), to=to)
    if request.status == "open" and (queued := request.queued):
        say((f"  {queued.by} chose to {queued.action}, which waits for a worker.", "dim"), to=to)


def say_how_to_answer(request: Request) -> None:
    command = "approve" if "approve" in ACTIONS[request.kind] else "submit"
    how = {
        "deferred": f"To give its result: agentturn complete {request.request_id} RESULT",
        "sign_in": f"To decline: agentturn reject {request.request_id}",
    }.get(request.kind, f"To answer: agentturn {command} {request.request_id}")
    say((f"  {how}", "dim"))


def _approval_notes(request: RequestRecord) -> Iterator[str]:
    if names := [*request.approved_earlier, *request.approved_by]:
        yield f"approved by {', '.join(names)}"
    if request.approvals > 1 and request.status == "open":
        yield f"needs {request.remaining} more of {request.approvals} approvals"
    if request.next_role:
        yield f"then goes to the role {request.next_role}"
    if not request.allow_starter:
        yield f"not for {request.started_by}, who started the turn"
    if request.escalates_at and not request.escalated:
        yield f"escalates to {request.escalate_to} {local_time(request.escalates_at)}"
    if request.remember_as:
        yield f"can be remembered as {request.remember_as}"


class RequestPrompt:
    """Asks until the turn takes an answer."""

    def __init__(self, turns: TurnClient, request: Request, by: str) -> None:
        self._turns, self._request, self._by = turns, request, by
        self._values: JsonObject = {}
        self._wrong: list[str] = []

    async def run(self) -> None:
        keyboard.discard_typeahead()
        while True:
            action, fields = await self._answer()
            sending = self._turns.decide(self._request.request_id, action, by=self._by, **fields)
            outcome = await asyncio.shield(sending)  # withdrawing must not lose an answer
            if outcome.outcome == "accepted":
                return
            if outcome.outcome == "queued":
                say(("  Your answer is saved. The next worker will act on it.", "dim"))
                return
            faults = [
                f"{path}: {fault}".removeprefix(": ") for path, fault in outcome.errors.items()
            ]
            for fault in faults or [outcome.reason or "The answer was refused."]:
                say((f"  {indented(fault)}", "red"))
            if outcome.code not in _CORRECTABLE:
                return
            self._wrong = list(outcome.errors)

    async def _answer(self) -> tuple[Action, JsonObject]:
        request, choice = self._request, await self._choose()
        if choice in ("y", "a"):
            return "approve", {}
        if choice == "r":
            return "approve", {"remember": True}
        if choice in ("n", "d", "s"):
            return "reject", {"reason": await keyboard.ask("  Reason (optional): ") or None}
        fields = list(fields_of(request.schema_).values())
        if choice == "e":
            return "approve", {"arguments": await fill(fields, request.arguments or {}, ())}
        self._values = await fill(fields, self._values, self._wrong)
        return "submit", {"values": self._values}

    async def _choose(self) -> str:
        choices = _CHOICES.get(self._request.kind)
        if choices is None:
            return "f"
        if "approve" not in actions_of(self._request):
            choices = {key: word for key, word in choices.items() if key != "a"}
        if self._request.remember_as:
            choices = choices | {"r": "remember (yes, from now on)"}
        menu = ", ".join(f"[{key}] {word}" for key, word in choices.items())
        words = {word: key for key, label in choices.items() for word in (key, label.split()[0])}
        while (typed := (await keyboard.ask(f"  {menu}: ")).lower()) not in words:
            if not typed and "f" in choices:  # Enter alone may open a form, but never approves
                return "f"
        return words[typed]
