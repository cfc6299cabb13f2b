"""Temporal is restored from a backup, while the journal has gone on."""

from contextlib import asynccontextmanager

from temporalio.client import Client

from agentturn import Ask, ToolContext, tool
from agentturn.embedded.server import temporal_server
from agentturn.workflow_status import status_of
from tests.journal.recovery.shop import asked, clerk, copy, ran, results
from tests.journal.recovery.test_restored_journal import CONFIRM, MAIL, approve
from tests.support.site import Site, snapshot_where, until


@tool(approval=Ask(approvals=2))
async def wire(amount: int) -> str:
    return "Wired."


@asynccontextmanager
async def deployment(directory):
    async with temporal_server(directory / "temporal.db", ui=False) as server:
        client = await Client.connect(server.address)
        async with Site(client, server.address, directory) as site:
            site.queue = site.turns.task_queue = "restored"
            yield site


async def test_each_turn_takes_up_what_the_journal_has(tmp_path):
    decided = clerk(("pay", {"amount": 1}), name="decided")
    went_on = clerk(("pay", {"amount": 2}), MAIL, CONFIRM, name="went_on")
    ended = clerk(("pay", {"amount": 3}), name="ended")
    new, same = clerk(("pay", {"amount": 4}), name="new"), clerk(CONFIRM, name="same")
    edited = clerk(("wire", {"amount": 5}), name="edited", more=[wire])
    early = clerk(CONFIRM, name="early")  # no worker has opened it at the backup
    agents, database = (decided, went_on, ended, edited, new, same), tmp_path / "temporal.db"

    async with deployment(tmp_path) as site, site.worker(*agents):
        turns = site.turns
        for agent in (decided, went_on, ended, edited, same):
            await turns.start(agent, "Go.", turn_id=agent.name)
            await asked(turns, agent.name, "approval")

            async def is_parked(name=agent.name):
                return (await status_of(site.temporal, name)).is_idle

            await until(is_parked)
        await site.temporal.start_workflow(
            "AgentTurn", {"agent": "early", "input": "Go."}, id="early", task_queue="later"
        )
        copy(database, tmp_path / "backup.db")
        async with site.worker(early, queue="later"):
            await asked(turns, "early", "approval")
            await turns.get("early").pause()
            await approve(turns, "early")
            await snapshot_where(turns.get("early"), lambda now: now.status == "paused")
        await turns.get("decided").pause()  # so that it takes no further step
        for name in ("decided", "went_on", "ended"):
            await approve(turns, name)
        await snapshot_where(turns.get("decided"), lambda now: now.status == "paused")
        await snapshot_where(turns.get("went_on"), lambda now: "confirm" in str(now.pending))
        result = await turns.get("ended").result()
        await approve(turns, "edited", arguments={"amount": 6})  # which opens another request
        await turns.start(new, "Go.", turn_id="new", conversation_id="c")
        await asked(turns, "new", "approval")
    before = list(ran)
    copy(tmp_path / "backup.db", database)

    async with deployment(tmp_path) as site:
        turns = site.turns
        found = await turns.recover(settle=True)
        assert [(turn.turn_id, turn.problem) for turn in found] == [
            *((name, "temporal_behind") for name in ("decided", "went_on", "ended", "edited")),
            ("new", "workflow_missing"),
        ]
        await site.host(*agents)

        assert (await turns.get("decided").result()).output == "Paid 1."
        assert await turns.get("ended").result() == result
        await until(lambda: results(turns, "new"))
        assert (await turns.get("new").result()).status == "terminated"
        await snapshot_where(turns.get("went_on"), lambda now: "confirm" in str(now.pending))
        await approve(turns, "went_on")
        assert (await turns.get("went_on").result()).output == "Paid 2. Mailed ann. Confirmed."
        await snapshot_where(turns.get("edited"), lambda now: now.pending[0].replaces)
        assert (ran, len(ran)) == (before, 4)
        async with site.worker(early, queue="later"):
            await snapshot_where(turns.get("early"), lambda now: now.pending)
            [found] = await until(lambda: turns.recover(settle=True))
            assert (found.turn_id, found.problem) == ("early", "temporal_behind")
            assert (await turns.get("early").result()).output == "Confirmed."
        assert await turns.recover() == []


async def test_a_call_that_both_restored_stores_have_lost_keeps_its_key(tmp_path):
    keys, stores = [], [tmp_path / "temporal.db", tmp_path / "journal.db"]

    @tool(approval=True)
    async def send(ctx: ToolContext) -> str:
        keys.append(ctx.idempotency_key)
        return "Sent."

    agent = clerk(("send", {}), more=[send])
    async with deployment(tmp_path) as site, site.worker(agent):
        await site.turns.run(agent, "Go.", turn_id="t")

        async def is_parked():
            return (await status_of(site.temporal, "t")).is_idle

        await until(is_parked)
        for store in stores:
            copy(store, store.with_suffix(".backup"))
        await approve(site.turns, "t")
        await site.turns.get("t").result()
    for store in stores:
        copy(store.with_suffix(".backup"), store)

    async with deployment(tmp_path) as site, site.worker(agent):
        await approve(site.turns, "t")
        assert (await site.turns.get("t").result()).output == "Sent."
    assert keys == keys[:1] * 2
