"""The commands that look after a deployment."""

import re
from contextlib import AsyncExitStack
from datetime import timedelta
from pathlib import Path

from temporalio.api.enums.v1 import IndexedValueType
from temporalio.api.operatorservice.v1 import (
    AddSearchAttributesRequest,
    ListSearchAttributesRequest,
)
from temporalio.client import Client
from temporalio.service import RPCError, RPCStatusCode

from agentturn.cli.embedded_worker import journal_in
from agentturn.cli.output import bad_input, print_json
from agentturn.cli.scope import connect
from agentturn.client.errors import explained
from agentturn.connection import temporal_client
from agentturn.contract.errors import AgentTurnError
from agentturn.contract.internal.names import SEARCH_ATTRIBUTES
from agentturn.embedded.server import temporal_server
from agentturn.journal import pairing
from agentturn.journal.journal import Journal
from agentturn.settings import Settings
from agentturn.terminal.screen import out, say

_KEYWORD = IndexedValueType.INDEXED_VALUE_TYPE_KEYWORD
_UNITS = {
    spelling: f"{unit}s"
    for unit in ("week", "day", "hour", "minute", "second")
    for spelling in (unit[0], unit[:3], unit, f"{unit}s")
}


async def prune(older_than: str, audit_older_than: str | None, as_json: bool) -> None:
    age = read_age("--older-than", older_than)
    audit_age = (
        None if audit_older_than is None else read_age("--audit-older-than", audit_older_than)
    )
    async with connect() as turns:
        count = await turns.prune(age, audit_older_than=audit_age)
    print_json({"pruned": count}) if as_json else say(f"Turns deleted: {count:,}.", to=out)


def read_age(option: str, text: str) -> timedelta:
    age = re.fullmatch(r"(\d{1,6}(?:\.\d+)?) *([a-z]+)", text.strip())
    if not age or age[2] not in _UNITS:
        raise bad_input(f"Write {option} as a number and w, d, h, m or s, such as 90d.")
    return timedelta(**{_UNITS[age[2]]: float(age[1])})


async def erase(conversation_id: str | None, as_json: bool) -> None:
    async with connect() as turns:
        erased = await turns.erase(conversation_id)
    if as_json:
        print_json(erased)
    else:
        values = f" Stored values erased: {erased.values:,}." if erased.values else ""
        say(
            f"Turns erased: {erased.turns:,}, of which open: {erased.terminated:,}.{values}", to=out
        )


async def pair(directory: Path | None) -> None:
    settings = Settings()
    async with AsyncExitStack() as stack:
        if directory:
            embedded = temporal_server(directory / "temporal.db", ui=False)
            client = await Client.connect((await stack.enter_async_context(embedded)).address)
        else:
            client = await temporal_client()
        journal = Journal(journal_in(directory) if directory else settings.database_url)
        stack.push_async_callback(journal.close)
        with explained():
            await pairing.pair(journal, client, settings.task_queue)
    said = f"The task queue {settings.task_queue!r} now has the journal at {journal.where}."
    say(f"{said} If either had open turns, run `agentturn recover`.", to=out)


async def register_search_attributes(as_json: bool) -> None:
    client = await temporal_client()
    with explained():
        try:
            added = await _register(client)
        except RPCError as error:
            if error.status not in (RPCStatusCode.PERMISSION_DENIED, RPCStatusCode.UNIMPLEMENTED):
                raise
            flags = " ".join(f"--sa {name}=Keyword" for name in SEARCH_ATTRIBUTES)
            raise AgentTurnError(
                "This server does not let clients add search attributes. On Temporal Cloud, add "
                "them on the namespace's page, or run:\n"
                f"  tcld namespace search-attributes add --namespace {client.namespace} {flags}\n"
                "Elsewhere, ask an administrator. Then restart the workers.",
                code="forbidden",
            ) from None
    if as_json:
        print_json({"added": added})
    elif added:
        say(f"Added {', '.join(added)}. Restart the workers: they look for them at start.", to=out)
    else:
        say("The namespace has them already.", to=out)


async def _register(client: Client) -> list[str]:
    service, namespace = client.operator_service, client.namespace
    found = await service.list_search_attributes(ListSearchAttributesRequest(namespace=namespace))
    for name in SEARCH_ATTRIBUTES:
        if found.custom_attributes.get(name, _KEYWORD) != _KEYWORD:
            raise AgentTurnError(
                f"The namespace has {name}, but not as a Keyword. Remove it first."
            )
    missing = {name: _KEYWORD for name in SEARCH_ATTRIBUTES if name not in found.custom_attributes}
    if missing:
        request = AddSearchAttributesRequest(namespace=namespace, search_attributes=missing)
        await service.add_search_attributes(request)
    return list(missing)
