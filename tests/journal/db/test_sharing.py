"""What turns, viewers and threads share: commits, reads, a client and the transcript cache."""

import asyncio
import threading
from dataclasses import replace

import pytest
from sqlalchemy import text

from agentturn.activities.runtime.batch_schedule import BatchSchedule
from agentturn.contract.events import TextDelta
from agentturn.journal.events import events
from agentturn.journal.events.live import Batch
from agentturn.journal.turns.entries import Entry
from agentturn.journal.turns.transcripts import TranscriptCache
from tests.journal.db.test_networks import opened
from tests.journal.test_store import new_turn


def is_synced(tx):
    query = "SHOW synchronous_commit" if tx.postgres else "PRAGMA synchronous"
    return tx.execute(text(query)).scalar() in ("on", 2)


def live(journal, turn, *texts, is_wanted=lambda _: True):
    return journal.live_events.run(Batch(turn, [TextDelta(text=t) for t in texts], is_wanted))


async def written(journal, turn):
    return [(event.cursor, event.text) for event in await journal.read(events.after, turn, 0)]


async def test_deltas_share_a_synced_commit(url):
    async with opened(url) as journal:
        turns = [await journal.write(new_turn, f"t{n}") for n in range(10)]

        assert all(await asyncio.gather(*(live(journal, turn, turn.id) for turn in turns)))

        found = [await journal.read(events.after, turn, 0) for turn in turns]
        assert [event.text for [event] in found] == [turn.id for turn in turns]
        assert len({event.at for [event] in found}) == 1
        assert await journal.write(is_synced)


def schedule_of(streams):
    schedule = BatchSchedule()
    for stream in range(streams):
        schedule.note_write(stream, now=0)
    return schedule


def test_a_worker_with_more_streams_writes_each_less_often():
    moments = [schedule_of(n).next_batch(now=0.001) for n in (1, 5, 6, 50, 51, 75, 76, 2000)]
    assert moments == [0.01, 0.01, 0.05, 0.05, 0.1, 0.1, 0.2, 0.2]


def test_streams_that_have_gone_quiet_slow_no_other():
    schedule = schedule_of(100)
    schedule.note_write(0, now=0.9)
    assert schedule.next_batch(now=0.901) == pytest.approx(1)
    assert schedule.next_batch(now=1.001) == pytest.approx(1.01)


async def test_batches_that_share_a_commit_keep_their_cursors_and_their_faults(url):
    async with opened(url) as journal:
        turn, other = [await journal.write(new_turn, name) for name in "ab"]

        results = await asyncio.gather(
            live(journal, turn, "a", "b"),
            live(journal, turn, "late", is_wanted=lambda state: state.status == "running"),
            live(journal, replace(turn, key=999), "erased"),
            live(journal, turn, "c"),
        )
        bad, good = await asyncio.gather(
            live(journal, turn, "d", is_wanted=lambda _: 1 / 0),
            live(journal, other, "e"),
            return_exceptions=True,
        )

        assert results == [True, False, False, True]
        assert await written(journal, turn) == [(1, "a"), (2, "b"), (3, "c")]
        assert isinstance(bad, ZeroDivisionError) and good is True
        assert await written(journal, other) == [(1, "e")]


async def test_readers_that_share_a_statement_each_get_their_own_events(url):
    async def read(turn, cursor, scope=""):
        found = await journal.new_events.run(events.Reader(scope, turn, cursor))
        assert {event.root_id for event in found} <= {turn.id}
        return [event.cursor for event in found]

    async with opened(url) as journal:
        long, *turns = [await journal.write(new_turn, f"t{n}") for n in range(21)]
        await live(journal, long, *"x" * 600)
        await asyncio.gather(*(live(journal, turn, "a", "b", "c") for turn in turns))
        first = turns[0]

        found = await asyncio.gather(
            read(first, 0),
            read(first, 3),
            *(read(turn, 1) for turn in turns),
            read(long, 0),
            *(read(turn, 0, "another") for turn in turns[:2]),
        )

        assert found == [[1, 2, 3], [], *[[2, 3]] * 20, list(range(1, 501)), [], []]


async def test_a_locked_turn_holds_up_no_other_turns_deltas(url):
    if url.startswith("sqlite"):
        pytest.skip("SQLite has one writer at a time.")
    locked, release = threading.Event(), threading.Event()

    def hold(tx):
        events.emit(tx, turn, TextDelta(text="first"))
        locked.set()
        release.wait(8)

    async with opened(url) as journal:
        turn, other = [await journal.write(new_turn, name) for name in "ab"]
        holding = asyncio.create_task(journal.write(hold))
        await asyncio.to_thread(locked.wait)
        late, free = (asyncio.create_task(live(journal, each, "live")) for each in (turn, other))

        assert await free and not holding.done()
        release.set()
        await asyncio.gather(holding, late)
        assert await written(journal, turn) == [(1, "first"), (2, "live")]


async def test_a_write_wakes_readers_on_every_event_loop(url):
    async def follow():
        with journal.watcher.watch(turn.root_key) as changed:
            await asyncio.to_thread(asyncio.run_coroutine_threadsafe(ready.wait(), loop).result)
            while not await journal.shared_reads.run(lambda tx: events.after(tx, turn, 0)):
                await asyncio.wait_for(changed.wait(), 20)
                changed.clear()

    loop, ready = asyncio.get_running_loop(), asyncio.Barrier(4)
    async with opened(url) as journal:
        turn = await journal.write(new_turn)
        threads = asyncio.gather(*(asyncio.to_thread(asyncio.run, follow()) for _ in range(3)))
        await ready.wait()
        await journal.write(events.emit, turn, TextDelta(text="news"))
        await threads


def test_a_full_cache_keeps_the_start_of_every_transcript():
    cache = TranscriptCache(300 * 1024, 100)
    for turn in [1, 2, 3, 4] * 2:
        *links, last = (Entry(id=f"{turn}.{n}", kind="link", turn=turn) for n in range(100))
        cache.extend(links, [links[-1].id], last)

    assert sorted(kept[0].id for kept in cache.values()) == ["1.0", "2.0", "3.0", "4.0"]
    assert all(link == kept[-1].id for link, kept in cache.items())
    assert sum(map(len, cache.values())) == 300
