"""Records this release's histories and parked turn. Those of other releases stay as they are."""

import asyncio
import shutil
import socket
import sqlite3
import sys
import tempfile
from contextlib import closing
from importlib.metadata import version
from pathlib import Path

from temporalio.api.enums.v1 import IndexedValueType
from temporalio.api.operatorservice.v1 import AddSearchAttributesRequest
from temporalio.client import Client

from agentturn.contract.protocol import SEARCH_ATTRIBUTES
from agentturn.embedded.server import temporal_server
from agentturn.worker.logs import configure_logs
from tests.compatibility.cast import AGENTS, use
from tests.compatibility.paths import PATHS, REFUND, start
from tests.compatibility.saved import SAVED, as_history, as_saved, write
from tests.support.dumps import runs_of
from tests.support.site import HEARTBEAT, ROOT, Site, pending


async def histories(site, turn_id):
    saved = [as_saved(run) for run in await runs_of(site.temporal, turn_id)]
    raw = b"".join(e.SerializeToString() for run in saved for e in as_history(run).events)
    for private in (f"@{socket.gethostname()}", ROOT, site.directory, sys.prefix):
        assert str(private).encode() not in raw, f"The history of {turn_id} holds {private}."
    return saved


async def record_path(site, name):
    drive, status, options = PATHS[name]
    await site.host(*AGENTS, heartbeat_timeout=HEARTBEAT, **options)
    handle = await drive(site)
    result = await handle.result()
    assert result.status == status, (name, result)
    roots = [record.turn_id for record in (await site.turns.turns()).items]
    ids = {handle.id} | {turn.turn_id for root in roots for turn in await site.turns.tree(root)}
    return [run for turn_id in sorted(ids) for run in await histories(site, turn_id)]


async def record_parked(site):
    """The second turn of a conversation, which has run one tool and waits to run another."""
    async with site.worker(*AGENTS):
        await (await start(site, conversation_id="saved", turn_id="earlier")).result()
        handle = await start(
            site, [use("look")], [REFUND], conversation_id="saved", turn_id="parked"
        )
        await pending(handle)
    [run] = await histories(site, handle.id)
    with closing(sqlite3.connect(site.directory / "journal.db")) as journal:
        return run | {"journal": list(journal.iterdump())}


async def record(scratch):
    (made := scratch / "made").mkdir()
    async with temporal_server(ui=False) as server:
        temporal = await Client.connect(server.address, identity="recorder")
        for name in ["parked", *PATHS]:
            print(name, flush=True)
            async with asyncio.timeout(120), Site(temporal, server.address, scratch / name) as site:
                saved = await (record_parked(site) if name == "parked" else record_path(site, name))
            write(made / f"{name}.json.gz", saved)
            if name == "plain":  # the rest are recorded with search attributes
                keyword = IndexedValueType.INDEXED_VALUE_TYPE_KEYWORD
                request = AddSearchAttributesRequest(
                    namespace=temporal.namespace,
                    search_attributes=dict.fromkeys(SEARCH_ATTRIBUTES, keyword),
                )
                await temporal.operator_service.add_search_attributes(request)
    shutil.rmtree(target := SAVED / version("agentturn"), ignore_errors=True)
    shutil.copytree(made, target)


configure_logs("text", "error")
with tempfile.TemporaryDirectory() as directory:
    asyncio.run(record(Path(directory)))
