"""What a chat's turn costs PostgreSQL with 1, 2 and 4 workers, which each have as many chats."""

import asyncio
import uuid
from collections import Counter
from contextlib import AsyncExitStack
from dataclasses import replace

import psycopg

from agentturn.client.workers import _pollers
from bench import chat
from bench.arena import Arena, cpu_seconds
from bench.paced_model import paced_model
from bench.report import _table, figure
from tests.support.postgres import Postgres, postgres_server

SAMPLE_SECONDS = 0.01
# Only a transaction that writes takes an id.
WRITTEN = """SELECT pg_snapshot_xmax(pg_current_snapshot())::text::bigint,
    pg_current_wal_insert_lsn() - '0/0'"""
ROWS = "SELECT sum(n_tup_ins + n_tup_upd + n_tup_del) FROM pg_stat_user_tables"
WAITS = "SELECT locktype FROM pg_locks WHERE NOT granted"
OTHERS = """SELECT 1 FROM pg_stat_activity WHERE datname = current_database()
    AND backend_type = 'client backend' AND pid <> pg_backend_pid()"""
HEADINGS = ["Workers", "Chats", "A turn, s", "Commits", "Rows written", "Log, KB"]
HEADINGS += ["Waits for a turn's lock, ms", "For other locks, ms", "Workers' CPU, ms"]


async def measure(place: Arena, crowd: chat.Crowd) -> str:
    async with postgres_server(fsync=True) as postgres:
        rows = [await _row(place, postgres, count, crowd) for count in (1, 2, 4)]
    return f"All but the first three columns are for one turn.\n\n{_table(HEADINGS, rows)}"


async def _row(place: Arena, postgres: Postgres, count: int, each: chat.Crowd) -> list[str]:
    crowd, url = replace(each, chats=each.chats * count), await postgres.create_database()
    warm_up = replace(chat.WARM_UP, chats=4 * count)
    waited = Counter[str]()
    async with await psycopg.AsyncConnection.connect(url, autocommit=True) as database:

        async def rows_of(query: str) -> list[tuple]:
            return await (await database.execute(query)).fetchall()

        async def sample_waits(until: asyncio.Task) -> None:
            clock = asyncio.get_running_loop().time
            while not until.done():
                last = clock()
                await asyncio.sleep(SAMPLE_SECONDS)
                for (kind,) in await rows_of(WAITS):
                    waited[kind] += clock() - last

        async with AsyncExitStack() as stack:
            model = await stack.enter_async_context(paced_model())
            env = chat.environment(place, f"chat-{uuid.uuid4().hex[:8]}", model.url, url)
            hosts = [
                await stack.enter_async_context(chat.spawned(place, chat.POSTGRES, env))
                for _ in range(count)
            ]
            talk = await stack.enter_async_context(chat.viewers(place, "temporal", env))
            await _until_polling(place, env["AGENTTURN_TASK_QUEUE"], count)
            await talk(warm_up)
            [before], cpu = await rows_of(WRITTEN), cpu_seconds(*hosts)
            await sample_waits(talking := asyncio.create_task(talk(crowd)))
            seconds = talking.result()["seconds"]
            [after], cpu = await rows_of(WRITTEN), cpu_seconds(*hosts) - cpu
        while await rows_of(OTHERS):  # a connection reports its rows when it ends
            await asyncio.sleep(0.1)
        [(written,)] = await rows_of(ROWS)  # with those of the short turns that warmed up
    own = waited.pop("advisory", 0)
    totals = [after[0] - before[0], written, (after[1] - before[1]) / 1000]
    totals += [own * 1000, waited.total() * 1000, cpu * 1000]
    each_turn = [float(total) / (crowd.chats * crowd.turns) for total in totals]
    return [str(count), str(crowd.chats), *map(figure, [seconds, *each_turn])]


async def _until_polling(place: Arena, queue: str, count: int) -> None:
    async with asyncio.timeout(place.time_limit):
        while len(await _pollers(place.client, queue)) < count:
            await asyncio.sleep(0.1)
