import sqlite3
from contextlib import closing
from importlib.metadata import version

import pytest
from temporalio.client import Client
from temporalio.worker import Replayer
from temporalio.workflow import NondeterminismError

from agentturn import AgentTurnPlugin, MessageRecord
from agentturn.embedded.server import temporal_server
from agentturn.workflows import dispatch
from tests.compatibility import cast
from tests.compatibility.paths import PATHS
from tests.compatibility.restore import restore
from tests.compatibility.saved import SAVED, as_history, read
from tests.support.site import Site, events_of

PARKED = sorted(SAVED.glob("*/parked.json.gz"))
HISTORIES = sorted(set(SAVED.glob("*/*.json.gz")) - set(PARKED))


def name_of(file):
    return f"{file.parent.name}/{file.name.partition('.')[0]}"


async def replay(file):
    async def runs():
        for saved in read(file):
            yield as_history(saved)

    await Replayer(workflows=[], plugins=[AgentTurnPlugin()]).replay_workflows(runs())


def test_this_release_is_recorded():
    wanted = {f"{version('agentturn')}/{name}" for name in ["parked", *PATHS]}

    assert wanted <= set(map(name_of, PARKED + HISTORIES)), "Run python -m tests.compatibility"


@pytest.mark.parametrize("file", HISTORIES, ids=name_of)
async def test_a_saved_history_replays(file):
    await replay(file)


async def test_a_change_to_the_workflow_is_noticed(monkeypatch):
    monkeypatch.setattr(
        dispatch.workflow, "execute_local_activity", dispatch.workflow.execute_activity
    )

    with pytest.raises(NondeterminismError):
        await replay(SAVED / version("agentturn") / "plain.json.gz")


@pytest.mark.parametrize("file", PARKED, ids=name_of)
async def test_a_saved_journal_opens_and_its_parked_turn_finishes(file, tmp_path):
    saved = read(file)
    with closing(sqlite3.connect(tmp_path / "journal.db")) as journal:
        journal.executescript("\n".join(saved["journal"]))
        journal.executescript("UPDATE agentturn_identity SET namespace = NULL")  # a new Temporal
    cast.refunds.clear()
    async with temporal_server(ui=False) as server:  # its own, since every release has these ids
        temporal = await Client.connect(server.address)
        async with Site(temporal, server.address, tmp_path) as site:
            await restore(temporal, as_history(saved), site.queue)
            turns = await site.host(*cast.AGENTS)

            [request] = (await turns.inbox()).items
            handle = turns.get(request.turn_id)
            await handle.approve(request, by="maria", arguments={"amount": 40})
            result = await handle.result()

            assert result.output.endswith("Refunded 40.")
            assert (cast.refunds, result.usage.model_calls) == ([40], 3)
            assert len(await events_of(handle, "model_completed")) == 3
            items = (await turns.timeline(conversation_id="saved")).items
            said = [item.message.role for item in items if isinstance(item, MessageRecord)]
            assert said == ["user", "assistant", "user", *["assistant", "tool"] * 2, "assistant"]
