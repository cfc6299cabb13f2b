"""`ctx.store` and `turns.store`."""

import asyncio
from datetime import date, timedelta

import pytest

from agentturn import Agent, AgentTurnError, SyncTurnClient, TurnClient
from agentturn.testing import ScriptedModel
from tests.journal.db.test_codecs import Keyring, with_codec
from tests.support.databases import site_url, url  # noqa: F401
from tests.support.dumps import journal_bytes

on_sqlite = pytest.mark.parametrize("url", ["sqlite"], indirect=True)


async def test_values_keep_to_their_scope_and_go_with_it(site):
    turns = await site.host(Agent(name="idle", model=ScriptedModel()))
    scopes = ["acme", "acme/ada", "acme/bo", "acme-2"]
    for scope in scopes:
        await turns.scoped(scope).store.put("name", {"of": scope})
    ada = turns.scoped("acme/ada").store
    exact = {"a/%": 10**30, "a/B": 0.1, "a/b": False, "a/é": "\0😀", "a0": [], "ab": 0}
    for key, value in reversed(exact.items()):
        await ada.put(key, value)
    await ada.put("agentturn/token", "the runtime's own")

    assert list((await ada.list("a")).items()) == list(exact.items())
    assert (await ada.list("a/b"), await ada.list("a/%")) == ({"a/b": False}, {"a/%": 10**30})
    assert list(await ada.list("a/", after="a/%", limit=2)) == ["a/B", "a/b"]
    assert await turns.scoped("acme").store.list() == {"name": {"of": "acme"}}
    assert (await turns.store.get("name"), await turns.store.list()) == (None, {})
    assert [await ada.delete("ab"), await ada.delete("ab")] == [True, False]
    await ada.put("a0", None)
    assert await ada.get("a0") is None

    first = await turns.scoped("acme").stored(search="NAME", limit=2)
    rest = await turns.scoped("acme").stored(search="NAME", cursor=first.next)
    assert [record.scope for record in first.items + rest.items] == scopes[2::-1]
    assert (first.total, (await turns.stored(search="token")).total) == (3, 0)
    assert await turns.scopes() == sorted(scopes)

    await turns.prune(timedelta(0), audit_older_than=timedelta(0))
    assert await ada.get("agentturn/token") == "the runtime's own"
    await turns.scoped("acme").erase()
    assert [record.scope for record in (await turns.stored()).items] == ["acme-2"]
    assert b"acme/" not in await journal_bytes(site.url)


async def test_parallel_updates_under_a_codec_lose_nothing(site):
    codec = Keyring(writes=7, reads=[7])
    async with with_codec(site, codec) as one, with_codec(site, codec) as other:
        await one.host(Agent(name="idle", model=ScriptedModel()))
        stores = [each.turns.scoped("acme").store for each in (one, other)]
        await asyncio.gather(
            *(
                stores[n % 2].update("seen", lambda seen, n=n: [*(seen or []), f"SECRET {n}"])
                for n in range(30)
            )
        )
        assert sorted(await stores[0].get("seen")) == sorted(f"SECRET {n}" for n in range(30))
    assert b"SECRET" not in await journal_bytes(site.url)


@on_sqlite
async def test_what_cannot_be_kept_is_refused_and_changes_nothing(site):
    store = (await site.host(Agent(name="idle", model=ScriptedModel()))).store
    await store.put("k", [1])

    async def later(value):
        return value

    values = [float("nan"), (1, 2), {1: 2}, {1}, date.today(), b"x", "\ud800", object()]
    for attempt, said in [
        *((store.put("k", value), "not JSON data") for value in values),
        *((store.get(key), "key") for key in ("", "..", "a\n", "a" * 256, 7, "\ud800")),
        (store.put("k", "x" * 256 * 1024), "larger than 256 KB"),
        (store.update("k", lambda items: items.append(2)), "Return the new value"),
        (store.update("k", later), "must not be async"),
        (store.list(limit=0), "limit"),
    ]:
        with pytest.raises(AgentTurnError, match=said):
            await attempt
    assert await store.list() == {"k": [1]}
    assert (await store.update("k", lambda _: None), await store.list()) == (None, {})


@on_sqlite
async def test_the_sync_client_has_the_same_store(site):
    turns = await site.host(Agent(name="idle", model=ScriptedModel()))

    async def connect():
        return TurnClient(site.temporal, task_queue=site.queue, database_url=site.url)

    def use():
        with SyncTurnClient(connect) as client:
            store = client.scoped("acme").store
            store.put("a", 1)
            store.put("b", 1)
            changed = store.update("a", lambda n: n + 1), store.delete("b")
            return *changed, store.get("a"), store.list(), client.stored().total

    assert await asyncio.to_thread(use) == (2, True, 2, {"a": 2}, 1)
    assert await turns.scoped("acme").store.get("a") == 2
