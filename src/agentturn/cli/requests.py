"""The inbox, the answers to what is in it, and messages for a turn."""

import sys
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import Any, cast, get_args

from agentturn.cli.files import with_files
from agentturn.cli.output import bad_input, paged, print_json
from agentturn.cli.scope import connect
from agentturn.contract.audit import Format, heading, line
from agentturn.contract.base import JsonObject
from agentturn.contract.records import RequestRecord
from agentturn.contract.requests import ACTIONS, Action, DecisionOutcome
from agentturn.terminal.fields import Field, fields_of, read_json
from agentturn.terminal.program import Exit
from agentturn.terminal.prompts import show_request, user_name
from agentturn.terminal.screen import local_time, one_line, out, say

_ONLY_FIELD = {
    "question": "text",
    "reply": "text",
    "deferred": "result",
    "client_tool": "result",
    "unknown_outcome": "result",
    "undo_failed": "note",
}
_DONE = {"approve": "Approved.", "reject": "Rejected.", "submit": "Submitted."}


async def inbox(
    agent: str | None, kind: str | None, role: str | None, limit: int, as_json: bool
) -> None:
    if kind and kind not in ACTIONS:
        raise bad_input(f"--kind is one of {', '.join(ACTIONS)}.")
    async with connect() as turns:
        requests, more = await paged(partial(turns.inbox, agent=agent, kind=kind, role=role), limit)
    if as_json:
        print_json(requests)
        return
    for request in requests:
        about = f"  {request.agent}, turn {request.turn_id}, since {local_time(request.opened_at)}"
        say((request.request_id, "bold"), (about, "dim"), to=out)
        by = f" by {one_line(request.started_by)}" if request.started_by else ""
        where = f" in {request.scope}" if request.scope else ""
        say((f"Asked{by}{where}: {one_line(request.preview)}", "dim"), to=out)
        show_request(request, to=out)
        if request.kind == "form":
            for field in fields_of(request.schema_).values():
                notes = (field.schema.get("title"), field.hint, not field.required and "optional")
                text = ", ".join(map(str, filter(None, notes)))
                say((f"    {one_line(field.name)}: ", "dim"), one_line(text, 500), to=out)
        say(to=out)
    if more or not requests:
        say(("There are more. Raise --limit." if more else "Nothing is waiting.", "dim"))


async def decide(
    action: Action,
    request_id: str,
    by: str | None,
    as_json: bool,
    words: Sequence[str] = (),
    **fields: Any,
) -> Exit:
    """`words` are an approval's edits, or the values to submit."""
    async with connect() as turns:
        request = await turns.request(request_id.strip())
        if action == "submit" and not words:
            if request.kind != "undo_failed":
                raise bad_input("Give the values, as NAME=VALUE or one JSON object.")
            fields["values"] = {}
        elif words:
            fields["values" if action == "submit" else "arguments"] = _values(words, request)
        outcome = await turns.decide(request.request_id, action, by=by or user_name(), **fields)
    where = outcome.next_request_id or request.request_id
    counted = f"Counted. The call needs {outcome.remaining} more, at the request {where}."
    return _report(outcome, counted if outcome.remaining else _DONE[action], as_json)


async def send(
    turn_id: str,
    text: str,
    files: list[Path] | None,
    interrupt: bool,
    by: str | None,
    as_json: bool,
) -> Exit:
    message = with_files(text, files)
    async with connect() as turns:
        outcome = await turns.get(turn_id).send(message, by=by or user_name(), interrupt=interrupt)
    return _report(outcome, "Sent.", as_json)


async def complete(
    deferred_id: str, result: str | None, error: str | None, by: str | None, as_json: bool
) -> Exit:
    if (result is None) == (error is None):
        raise bad_input("Give either RESULT or --error.")
    value: Any = ... if result is None else result
    with suppress(ValueError, RecursionError):  # what is not JSON is text
        value = read_json(result or "")
    async with connect() as turns:
        outcome = await turns.complete(
            deferred_id.strip(), result=value, error=error, by=by or user_name()
        )
    return _report(outcome, "Completed.", as_json)


def _report(outcome: DecisionOutcome, done: str, as_json: bool) -> Exit:
    if as_json:
        print_json(outcome)
    elif outcome.outcome == "accepted":
        say(done, to=out)
    elif outcome.outcome == "queued":
        say("Queued. ", outcome.reason or "", to=out)
    else:
        say(("Refused: ", "bold red"), outcome.reason or outcome.code or "")
    return {"accepted": Exit.OK, "queued": Exit.WAITING}.get(outcome.outcome, Exit.FAILED)


async def forget(conversation_id: str, key: str, as_json: bool) -> None:
    async with connect() as turns:
        count = await turns.forget(conversation_id, key)
    print_json({"forgotten": count}) if as_json else say(f"Approvals forgotten: {count}.", to=out)


async def audit(format: str, since: str | None, until: str | None) -> None:
    if format not in get_args(Format):
        raise bad_input("--format is csv or jsonl.")
    kind, start, end = cast(Format, format), _time("--since", since), _time("--until", until)
    async with connect() as turns:
        records = turns.audit(since=start, until=end)
        _write(heading(kind))
        async for record in records:
            _write(line(record, kind))


def _time(option: str, text: str | None) -> datetime | None:
    try:
        return None if text is None else datetime.fromisoformat(text)
    except ValueError:
        raise bad_input(f"Write {option} as 2026-01-31 or 2026-01-31T09:00+01:00.") from None


def _write(text: str) -> None:
    """A file gets the exact text in UTF-8. A terminal gets no control characters."""
    if sys.stdout.isatty():
        say(text.removesuffix("\n").removesuffix("\r"), to=out)
    else:
        sys.stdout.buffer.write(text.encode())


def _values(words: Sequence[str], request: RequestRecord) -> JsonObject:
    """`NAME=VALUE` pairs, each typed by the request's schema, a JSON object, or a bare answer."""
    only = _ONLY_FIELD.get(request.kind)
    fields = fields_of(request.schema_)
    others = [w for w in words if "=" in w and w.partition("=")[0] in fields.keys() - {only}]
    bare = [word for word in words if word not in others]
    if only and bare and not bare[0].startswith(("{", f"{only}=")):
        words = [f"{only}={' '.join(bare)}", *others]
    values: JsonObject = {}
    for word in words:
        name, equals, text = word.partition("=")
        if word.lstrip().startswith("{"):
            try:
                values |= read_json(word)
            except (ValueError, RecursionError) as error:
                raise bad_input(f"The values are not valid JSON: {error}.") from None
        elif not equals or (fields and name not in fields):
            known = f" The names: {', '.join(fields)}." if fields else ""
            raise bad_input(f"Write NAME=VALUE, not {one_line(word)!r}.{known}")
        else:
            values[name] = fields.get(name, Field(name, {})).value(text)
    return values
