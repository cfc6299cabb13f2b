"""How long a stored file is kept, and in what form, on each database."""

from base64 import b64encode
from datetime import timedelta

import pytest
from sqlalchemy import update
from temporalio.api.common.v1 import Payload
from temporalio.client import Client
from temporalio.converter import DataConverter, PayloadCodec

from agentturn import Agent, AgentTurnError
from agentturn.contract.limits import MB
from agentturn.journal.db.tables import uploads
from agentturn.testing import ScriptedModel
from tests.files.samples import content, pdf, seen, stored
from tests.support.databases import site_url, url  # noqa: F401
from tests.support.dumps import journal_bytes
from tests.support.site import Site

NOW = timedelta(0)


def clerk():
    return Agent(name="clerk", model=ScriptedModel.answering(lambda request: "Read."))


async def test_a_file_goes_with_its_last_turn_or_after_a_day(site):
    turns = (await site.host(agent := clerk())).scoped("acme")
    used = await turns.upload(content(2 * MB), name="0.pdf")
    unused = await turns.upload(b"never sent", "text/plain")
    first = await turns.run("clerk", [used], conversation_id="one")
    await turns.run("clerk", [used], conversation_id="two")
    await turns.delete_conversation("two")
    await (await turns.fork(first.turn_id, 0)).result()
    assert seen(agent.model.requests[-1]) == [pdf(2 * MB)]
    assert await stored(turns) == {used.file_id, unused.file_id}

    await turns.prune(NOW)
    assert await stored(turns) == {unused.file_id}
    with pytest.raises(AgentTurnError, match="pruned or erased"):
        await turns.start("clerk", [used])

    await turns._journal.write(lambda tx: tx.execute(update(uploads).values(at=tx.now - 86_401)))
    await site.turns.scoped("other").prune(NOW)
    assert await stored(turns) == {unused.file_id}
    await turns.prune(timedelta(days=30))
    assert await stored(turns) == set()

    await turns.run("clerk", [await turns.upload(b"again", "text/plain")])
    again = await turns.upload(b"again", "text/plain")
    await turns.prune(NOW)
    assert await turns.read_file(again) == b"again"


async def test_erasing_takes_the_files_that_no_other_turn_uses(site):
    ann, bob = site.turns.scoped("ann"), site.turns.scoped("bob")
    async with site.worker(clerk()):
        own, shared, unused, waiting = [await ann.upload(b"%d" % n, "text/plain") for n in range(4)]
        bobs = await bob.upload(b"0", "text/plain")
        await ann.run("clerk", [own, shared], conversation_id="one")
        await ann.run("clerk", [shared], conversation_id="two")
    await ann.upload(b"0", "text/plain")
    await ann.start("clerk", [waiting], conversation_id="one")

    await ann.erase("one")
    assert await stored(site.turns) == {shared.file_id, unused.file_id, bobs.file_id}
    await ann.erase()
    assert await stored(site.turns) == {bobs.file_id}


class Reversing(PayloadCodec):
    async def encode(self, payloads):
        metadata = {"encoding": b"binary/reversed"}
        return [Payload(metadata=metadata, data=p.SerializeToString()[::-1]) for p in payloads]

    async def decode(self, payloads):
        return [Payload.FromString(payload.data[::-1]) for payload in payloads]


async def test_a_file_passes_through_the_codec(server, tmp_path, url):  # noqa: F811
    converter = DataConverter(payload_codec=Reversing())
    temporal = await Client.connect(server.address, data_converter=converter)
    async with Site(temporal, server.address, tmp_path, url) as site:
        turns = await site.host(agent := clerk())
        result = await turns.run("clerk", [pdf(7 * MB)])
        [reference] = seen(await turns.model_request(result.turn_id, 1))

        assert seen(agent.model.requests[0]) == [pdf(7 * MB)]
        assert await turns.read_file(reference) == content(7 * MB)
        everything = await journal_bytes(url)
        assert b64encode(content(7 * MB)[:30]) not in everything
        assert b64encode(content(7 * MB)[:30])[::-1] in everything
