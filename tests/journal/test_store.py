"""The journal by itself, with no workflow."""

import asyncio
from contextlib import AsyncExitStack, aclosing
from urllib.parse import quote

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from alembic.script import ScriptDirectory
from sqlalchemy import text

from agentturn import AgentTurnError
from agentturn.contract.events import TextDelta
from agentturn.journal.db import schema, tables
from agentturn.journal.events import events
from agentturn.journal.journal import Journal
from agentturn.journal.requests import claims
from agentturn.journal.turns import turns
from tests.support.site import ROOT


@pytest.fixture
async def connect():
    async with AsyncExitStack() as stack:

        async def opened(url, migrate=True):
            journal = Journal(url)
            stack.push_async_callback(journal.close)
            await journal.open(migrate=migrate)
            return journal

        yield opened


def new_turn(tx, name="t"):
    setup = turns.Setup(preview="", inputs=["input"])
    return turns.create(tx, setup, id=name, root_id=name, agent="a", version="1", first_run="r")


async def test_workers_that_start_together_make_one_journal(url, connect):
    journals = await asyncio.gather(*(connect(url) for _ in range(6)))

    assert len({journal.id for journal in journals}) == 1


@pytest.mark.filterwarnings("ignore:Skipped unsupported reflection")
async def test_the_migrations_build_exactly_the_declared_tables(url, connect):
    def differences(tx):
        options = {"version_table": "agentturn_version", "compare_type": True}
        declared = {index.name for t in tables.metadata.tables.values() for index in t.indexes}
        options["include_name"] = lambda name, kind, _: (
            kind != "index" or name in declared or not name.endswith(("_scope", "_tenant"))
        )  # those differ by database, so only the migrations have them
        context = MigrationContext.configure(tx.connection, opts=options)
        return compare_metadata(context, tables.metadata)

    assert await (await connect(url)).read(differences) == []


def test_every_migration_is_a_known_revision():
    scripts = ScriptDirectory(str(ROOT / "src/agentturn/journal/db/migrations"))

    assert tuple(script.revision for script in scripts.walk_revisions())[::-1] == schema.REVISIONS


@pytest.mark.parametrize("migrate", [True, False], ids=["worker", "client"])
async def test_a_newer_schema_is_refused(url, connect, migrate):
    newer = text("UPDATE agentturn_version SET version_num = '9999'")
    await (await connect(url)).write(lambda tx: tx.execute(newer))

    with pytest.raises(AgentTurnError, match=r"schema 9999.*Upgrade AgentTurn") as refusal:
        await connect(url, migrate)
    assert refusal.value.code == "journal_too_new"


async def test_a_client_creates_no_journal(url, connect):
    with pytest.raises(AgentTurnError, match="A worker creates"):
        await connect(url, migrate=False)


async def test_racing_writers_number_events_without_a_gap(url, connect):
    journals = [await connect(url) for _ in range(3)]
    turn = await journals[0].write(new_turn)

    await asyncio.gather(
        *(journals[n % 3].write(events.emit, turn, TextDelta(text=str(n))) for n in range(60))
    )

    written = await journals[0].read(events.after, turn, 0)
    assert [event.cursor for event in written] == list(range(1, 61))
    assert sorted(int(event.text) for event in written) == list(range(60))


async def test_one_of_many_racing_claims_wins(url, connect):
    journals = [await connect(url) for _ in range(3)]
    turn = await journals[0].write(new_turn)

    def claim(tx):
        turn.lock(tx)
        return claims.take(tx, turn, "call", 0)

    assert sum(await asyncio.gather(*(journal.write(claim) for journal in journals * 6))) == 1


async def wakings(journal, turn):
    with journal.watcher.watch(turn.root_key) as changed:
        while await asyncio.wait_for(changed.wait(), 30):
            changed.clear()
            yield


async def test_a_write_wakes_a_reader_on_another_connection(url, connect):
    writer, reader = await connect(url), await connect(url)
    turn = await writer.write(new_turn)
    async with aclosing(wakings(reader, turn)) as woken:
        await anext(woken)  # it has begun to listen

        await writer.write(events.emit, turn, TextDelta(text="news"))

        await anext(woken)
        assert [event.text for event in await reader.read(events.after, turn, 0)] == ["news"]


async def test_readers_and_writers_outlive_a_restart_of_postgres(postgres, connect):
    journal = await connect(await postgres.create_database())
    turn = await journal.write(new_turn)
    async with aclosing(wakings(journal, turn)) as woken:
        await anext(woken)

        await postgres.stop()
        await postgres.start()

        await anext(woken)  # it listens again
        await journal.write(events.emit, turn, TextDelta(text="news"))
        await anext(woken)
        assert len(await journal.read(events.after, turn, 0)) == 1


async def test_a_prepared_read_outlives_a_connection_that_went_stale(postgres, connect):
    journal = await connect(await postgres.create_database())
    turn = await journal.write(new_turn)

    await postgres.stop()
    await postgres.start()

    assert await journal.read(turns.find, turn.id) == turn


async def test_a_password_may_hold_any_character(postgres, connect):
    password, url = "p@ss w/rd:%#?'é", await postgres.create_database()
    await postgres.execute(f"CREATE ROLE odd SUPERUSER LOGIN PASSWORD $${password}$$")
    url = url.replace(f"tester:{postgres.password}", f"odd:{quote(password, safe='')}")
    journal = await connect(url.replace("postgresql:", "postgres:"))

    async with aclosing(wakings(journal, await journal.write(new_turn))) as woken:
        assert await anext(woken) is None  # the change feed has connected too


@pytest.mark.parametrize(
    ("address", "fault"),
    [
        ("journal.db", "is not a URL"),
        ("sqlite://", "names no file"),
        ("mysql://me:hunter2@127.0.0.1/db", "names mysql"),
        ("postgresql://me:p@hunter2@127.0.0.1/db", "%40"),
        ("postgresql://me:p@ss/hunter2@127.0.0.1/db", "%40"),
    ],
)
def test_a_bad_address_is_explained_without_its_password(address, fault):
    with pytest.raises(AgentTurnError, match=fault) as refusal:
        Journal(address)
    assert "hunter2" not in str(refusal.value)


async def test_a_file_that_is_no_database_is_left_alone(tmp_path, connect):
    (file := tmp_path / "notes.txt").write_text("Not a database, but dear to someone.")

    with pytest.raises(AgentTurnError, match="not a database"):
        await connect(f"sqlite:///{file}")
    assert file.read_text() == "Not a database, but dear to someone."
