"""What turns, viewers and threads share: commits, reads, a client and the transcript cache."""

import asyncio
from functools import partial

from sqlalchemy import text

from agentturn.contract.events import TextDelta
from agentturn.journal import events
from agentturn.journal.entries import Entry
from agentturn.journal.transcripts import TranscriptCache
from tests.journal.test_networks import opened
from tests.journal.test_store import new_turn


def is_synced(tx):
    query = "SHOW synchronous_commit" if tx.postgres else "PRAGMA synchronous"
    return tx.execute(text(query)).scalar() in ("on", 2)


async def test_deltas_share_a_synced_commit(url):
    def write(tx, turn):
        events.emit(tx, turn, TextDelta(text=turn.id))
        return tx, is_synced(tx)

    async with opened(url) as journal:
        turns = [await journal.write(new_turn, f"t{n}") for n in range(10)]
        share = journal.shared_writes.run

        results = await asyncio.gather(*(share(partial(write, turn=turn)) for turn in turns))

        assert set(results) == {(results[0][0], True)}
        bad, _ = await asyncio.gather(
            share(lambda tx: 1 / 0), share(partial(write, turn=turns[0])), return_exceptions=True
        )
        assert isinstance(bad, ZeroDivisionError)
        assert len(await journal.read(events.after, turns[0], 0)) == 2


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
