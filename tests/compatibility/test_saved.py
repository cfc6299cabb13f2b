import sqlite3
from contextlib import closing
from dataclasses import replace

import pytest
from temporalio.client import Client

from agentturn import AgentTurnError, Allow, MessageRecord
from agentturn.embedded.server import temporal_server
from agentturn.replay import Case, replay
from tests.compatibility import cast, third_cast
from tests.compatibility.__main__ import main as record
from tests.compatibility.paths import PATHS, second_release, third_release
from tests.compatibility.releases import FIRST, SECOND
from tests.compatibility.restore import restore
from tests.compatibility.saved import CASES, PARKED, as_history, name_of, read, unrecorded
from tests.support.site import Site, events_of

IDENTITY_TABLE = "SELECT name FROM sqlite_master WHERE type = 'table' AND name LIKE '%identity'"


def test_every_path_is_recorded():
    assert unrecorded(PATHS) == [], "Run python -m tests.compatibility COMMIT NAME..."


@pytest.mark.parametrize("names", [[], ["plain"]])
def test_the_recorder_refuses_to_rewrite_a_release(names, capsys):
    with pytest.raises(SystemExit):
        record([FIRST, *names])

    assert "never rewritten" in capsys.readouterr().err


@pytest.mark.parametrize("file", PARKED, ids=name_of)
async def test_a_saved_journal_opens_and_its_parked_turns_finish(file, tmp_path):
    saved, is_third = read(file), file.parent.name not in (FIRST, SECOND)
    with closing(sqlite3.connect(tmp_path / "journal.db")) as journal:
        journal.executescript("\n".join(saved["journal"]))
        [(identity,)] = journal.execute(IDENTITY_TABLE)
        journal.executescript(f"UPDATE {identity} SET namespace = NULL")  # a new Temporal
    cast.refunds.clear()
    async with temporal_server(ui=False) as server:  # its own, since every release has these ids
        temporal = await Client.connect(server.address)
        async with Site(temporal, server.address, tmp_path) as site:
            started = as_history(saved).events[0].workflow_execution_started_event_attributes
            site.queue = site.turns.task_queue = started.task_queue.name  # the journal names it
            for run in [saved, *saved.get("others", ())]:
                await restore(temporal, as_history(run), site.queue)
            turns = await site.host(*cast.AGENTS, *second_release.AGENTS, *third_release.AGENTS)
            if "others" in saved:
                await second_release.finish(turns)
            if is_third:
                await third_release.finish(turns)

            [request] = (await turns.inbox()).items
            handle = turns.get(request.turn_id)
            await handle.approve(request, by="maria", arguments={"amount": 40})
            result = await handle.result()

            assert result.output.endswith("Refunded 40.")
            assert (cast.refunds, result.usage.model_calls) == ([40], 3)
            assert len(await events_of(handle, "model_completed")) == 3
            assert "Refunded 40." in (await turns.model_request(handle.id, 3)).messages[-1].text
            if is_third:
                assert "look" in (await turns.model_request(handle.id, 1)).messages[-1].text
            else:
                with pytest.raises(AgentTurnError) as earlier:
                    await turns.model_request(handle.id, 1)
                assert earlier.value.code == "not_recorded"
            items = (await turns.timeline(conversation_id="saved")).items
            said = [item.message.role for item in items if isinstance(item, MessageRecord)]
            assert said == ["user", "assistant", "user", *["assistant", "tool"] * 2, "assistant"]


@pytest.mark.parametrize("file", CASES, ids=name_of)
async def test_a_saved_case_replays_with_its_decisions(file):
    case, [triage, _] = Case.load(file), third_cast.AGENTS
    unasked = replace(third_cast.billing, tools=[replace(cast.refund, approval=Allow())])

    same = await replay([case], triage)
    changed = await replay([case], replace(triage, handoffs=[unasked]))

    assert (same.differences, same.rulings.after.asked) == ([], 4)
    assert [(each.kind, each.tool) for each in changed.regressions] == [("ruling", "refund")]
