"""The half of `python -m tests.compatibility` that the release runs. It uses only public names."""

import asyncio
import json
import logging
import socket
import sqlite3
import sys
import tempfile
import traceback
from contextlib import closing
from functools import partial
from pathlib import Path

import structlog
from temporalio.api.enums.v1 import IndexedValueType
from temporalio.api.operatorservice.v1 import AddSearchAttributesRequest
from temporalio.client import Client

from tests.compatibility.cast import AGENTS, Caller, use
from tests.compatibility.faults import Faults
from tests.compatibility.paths import PATHS, second_release, third_release
from tests.compatibility.paths.driving import REFUND, start
from tests.compatibility.replay import commands_of
from tests.compatibility.saved import as_history, as_saved, file_of, write
from tests.support.site import HEARTBEAT, ROOT, Site, pending, until

SEARCH_ATTRIBUTES = ("AgentTurnAgent", "AgentTurnStatus", "AgentTurnConversation")
WITHOUT_SEARCH_ATTRIBUTES = ("parked", "plain")
PRIVATE = (f"@{socket.gethostname()}", ROOT, Path.home(), tempfile.gettempdir(), sys.prefix)


class RecordingSite(Site):
    starting = asyncio.Lock()  # the first release cannot migrate two journals at once

    async def host(self, *agents, **options):
        async with self.starting:
            return await super().host(*agents, **options)


def check_not_private(name, stored):
    for private in PRIVATE:
        assert str(private).encode() not in stored, f"{name} holds {private}."


async def runs_of(site, workflow_id):
    """Each run, oldest first, back to the start or a reset, with the commands that it issued."""
    runs, run_id = [], None
    while run_id != "":
        handle = site.temporal.get_workflow_handle(workflow_id, run_id=run_id)
        history = as_history(run := as_saved(await handle.fetch_history()))
        [run["commands"]] = await commands_of([history])
        stored = b"".join(event.SerializeToString() for event in history.events)
        check_not_private(workflow_id, stored + json.dumps(run["commands"]).encode())
        runs.insert(0, run)
        started = history.events[0].workflow_execution_started_event_attributes
        run_id = started.continued_execution_run_id
    return runs


async def record_path(site, name):
    drive, status, agents, options = PATHS[name]
    await site.host(*agents, workflows=[Caller], **{"heartbeat_timeout": HEARTBEAT} | options)
    handle = await drive(site)
    result = await handle.result()
    assert status in (result.status, result.code), result
    roots = [record.turn_id for record in (await site.turns.turns()).items]
    ids = {handle.id} | {turn.turn_id for root in roots for turn in await site.turns.tree(root)}
    ids |= set(site.callers)
    return [run for workflow_id in sorted(ids) for run in await runs_of(site, workflow_id)]


async def record_parked(site):
    """The second turn of a conversation, which has run one tool and waits to run another.

    Beside it wait the turns that use what the first release lacks.
    """
    later = [release for release in (second_release, third_release) if release]
    await site.host(*AGENTS, *(agent for release in later for agent in release.AGENTS))
    await (await start(site, conversation_id="saved", turn_id="earlier")).result()
    handle = await start(site, [use("look")], [REFUND], conversation_id="saved", turn_id="parked")
    await pending(handle)
    [run] = await runs_of(site, handle.id)
    for release in later:
        for other in await release.park(site):
            await until(partial(is_idle, site, other))
            run.setdefault("others", []).extend(await runs_of(site, other.id))
    with closing(sqlite3.connect(site.directory / "journal.db")) as journal:
        run["journal"] = list(journal.iterdump())
    check_not_private("The journal", "".join(run["journal"]).encode())
    return run


async def is_idle(site, handle):
    """Whether it waits, with no task or activity under way that `restore` could not finish."""
    if (await handle.snapshot()).status in ("ready", "running"):
        return False
    now = (await site.temporal.get_workflow_handle(handle.id).describe()).raw_description
    return not (now.pending_activities or now.HasField("pending_workflow_task"))


async def record_case(site, file):
    await site.host(*third_release.AGENTS)
    case = await third_release.case(site)
    check_not_private("The case", case.model_dump_json().encode())
    case.save(file)


async def record(address, target, name, slots):
    """Whether the path went as planned, and was saved."""
    if not (name == "parked" or name in PATHS or (name == "case" and third_release)):
        print(f"{name} is skipped: this release lacks what it uses.", flush=True)
        return True
    faults, file = Faults(), file_of(target, name)
    temporal = await Client.connect(address, identity="recorder", interceptors=[faults])
    try:
        with tempfile.TemporaryDirectory() as scratch:
            site = RecordingSite(temporal, address, Path(scratch))
            async with slots, site, asyncio.timeout(90):
                site.faults, site.callers = faults, []
                if name == "case":
                    await record_case(site, file)
                elif name == "parked":
                    write(file, await record_parked(site))
                else:
                    write(file, await record_path(site, name))
    except Exception:
        print(f"{name} was not saved:\n{traceback.format_exc()}", flush=True)
        return False
    print(name, flush=True)
    return True


async def main(address, target, *names):
    slots = asyncio.Semaphore(4)

    async def record_all(chosen):
        return await asyncio.gather(*(record(address, Path(target), n, slots) for n in chosen))

    Path(target).mkdir(exist_ok=True)
    saved = await record_all(name for name in names if name in WITHOUT_SEARCH_ATTRIBUTES)
    temporal = await Client.connect(address)
    kinds = dict.fromkeys(SEARCH_ATTRIBUTES, IndexedValueType.INDEXED_VALUE_TYPE_KEYWORD)
    await temporal.operator_service.add_search_attributes(
        AddSearchAttributesRequest(namespace=temporal.namespace, search_attributes=kinds)
    )
    saved += await record_all(name for name in names if name not in WITHOUT_SEARCH_ATTRIBUTES)
    return 0 if all(saved) else 1


if __name__ == "__main__":
    logging.disable(logging.WARNING)  # the paths fail on purpose
    structlog.configure(wrapper_class=structlog.make_filtering_bound_logger(logging.ERROR))
    sys.exit(asyncio.run(main(*sys.argv[1:])))
