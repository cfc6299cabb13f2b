"""`store`: the values and notes that outlast turns."""

import json
import sys
from functools import partial

from pydantic_core import from_json

from agentturn.cli.output import bad_input, paged, print_json
from agentturn.cli.scope import connect
from agentturn.contract.errors import AgentTurnError
from agentturn.terminal.screen import one_line, out, say


async def store(
    key: str | None, value: str | None, delete: bool, search: str, limit: int, as_json: bool
) -> None:
    if key is None and (value is not None or delete):
        raise bad_input("Name the key to change, as in: agentturn store KEY --delete")
    if value is not None and delete:
        raise bad_input("Give either --put or --delete.")
    if key is None:
        return await _list(search, limit, as_json)
    async with connect() as turns:
        if value is not None:
            await turns.store.put(key, _read(value))
            return print_json({"stored": key}) if as_json else say("Stored.", to=out)
        if delete and await turns.store.delete(key):
            return print_json({"deleted": key}) if as_json else say("Deleted.", to=out)
        if not delete and (found := await turns.store.get(key)) is not None:
            return print_json(found)
    where = f"The scope {turns.scope!r}" if turns.scope else "The empty scope"
    raise AgentTurnError(f"{where} has no key {key!r}. Check --scope.", code="not_found")


async def _list(search: str, limit: int, as_json: bool) -> None:
    async with connect() as turns:
        records, has_more = await paged(partial(turns.stored, search=search), limit)
    if as_json:
        return print_json(records)
    for record in records:
        name = one_line(f"{record.scope or '(no scope)'} {record.key}", 520)
        value = one_line(json.dumps(record.value, ensure_ascii=False), 520)
        say((name, "bold"), f"  {value}", to=out)
    if has_more or not records:
        say(("There are more. Raise --limit." if has_more else "Nothing is stored.", "dim"))
    return None


def _read(value: str) -> object:
    try:
        data = sys.stdin.buffer.read().removeprefix(b"\xef\xbb\xbf") if value == "-" else value
        return from_json(data, allow_inf_nan=False)
    except (TypeError, ValueError) as error:
        fault = (
            f"--put takes JSON, so text needs its own quotes: '\"Hello\"'. This is not: {error}."
        )
        raise bad_input(fault) from None
