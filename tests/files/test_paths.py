"""A stored file on each of its ways: to a provider, a child, a replay, and from each client."""

import asyncio
import json
from base64 import b64encode

import pytest

from agentturn import (
    Agent,
    AgentTurnError,
    Delegate,
    Media,
    SyncTurnClient,
    ToolContext,
    TurnClient,
    tool,
)
from agentturn.contract.limits import MB
from agentturn.replay import Case, replay
from agentturn.testing import ScriptedModel, call
from tests.cli.running import Shell
from tests.files.samples import content, pdf, seen
from tests.models.provider import ADAPTERS, DONE, Provider
from tests.support.site import pending


async def test_each_provider_gets_a_stored_file_as_it_gets_an_inline_one(site):
    inline = [
        pdf(2000),
        Media.from_bytes(b"\x89PNG", "image/png"),
        Media.from_bytes(b"a,b", "text/csv"),
    ]
    with Provider() as provider:
        turns = await site.host(*(Agent(name=api, model=provider.model(api)) for api in ADAPTERS))
        stored = [
            await turns.upload(await turns.read_file(file), file.media_type, name=file.name)
            for file in inline
        ]
        for api in ADAPTERS:
            for files in (inline, stored):
                provider.answer(DONE[api])
                assert (await turns.run(api, ["Look.", *files])).output == "Done"
            assert provider.bodies[-1] == provider.bodies[-2]
            assert inline[0].data in json.dumps(provider.bodies[-1])


async def test_a_child_gets_the_file_and_a_case_carries_it(site, tmp_path):
    @tool(read_only=True)
    async def hand_on(ctx: ToolContext) -> Delegate:
        """Have it read."""
        return Delegate("reader", (await ctx.history())[0].media)

    def lead(request):
        return "Done." if request.messages[-1].role == "tool" else call("hand_on")

    reader = Agent(name="reader", model=ScriptedModel.answering(lambda request: "Read."))
    boss = Agent(name="boss", model=ScriptedModel.answering(lead), tools=[hand_on])
    turns = (await site.host(boss, reader)).scoped("acme")
    result = await turns.run(boss, ["Look.", pdf(2 * MB)])
    (await turns.export(result.turn_id, redact=lambda text: text.replace("-", "_"))).save(
        path := tmp_path / "case.json"
    )
    assert path.stat().st_size < 3 * MB

    assert not (await replay([Case.load(path)], boss, reader, live=True)).regressions
    assert [seen(request) for request in reader.model.requests] == [[pdf(2 * MB)]] * 2

    path.write_text(path.read_text().replace(b64encode(content(2 * MB)[:30]).decode(), ""))
    with pytest.raises(AgentTurnError, match="does not match its id"):
        Case.load(path)


async def test_the_sync_client_and_the_commands_send_files(site, tmp_path):
    model = ScriptedModel(call("ask_user", question="More?"), "Read.")
    turns = await site.host(Agent(name="clerk", model=model, ask_user=True))
    for number in range(2):
        (tmp_path / f"{number}.pdf").write_bytes(content(2 * MB, number))

    async with Shell(tmp_path, site.env) as shell:
        started = await shell.run(
            "run", "clerk", "Hi", "--file", "0.pdf", "--detach", "--scope", "a"
        )
        [request] = await pending(turn := turns.get(started.out.strip()))
        assert (await shell.run("send", turn.id, "", "--file", "1.pdf")).code == 0
        uploaded = await shell.run("upload", "1.pdf", "--scope", "a")
    await turn.submit(request.request_id, {"text": "No."}, by="ann")
    await turn.result()
    assert seen(model.requests[-1]) == [pdf(2 * MB), pdf(2 * MB, 1)]

    async def connect():
        return TurnClient(site.temporal, task_queue=site.queue, database_url=site.url)

    def upload_and_read():
        with SyncTurnClient(connect) as blocking:
            file = blocking.scoped("a").upload(tmp_path / "1.pdf")
            return file, blocking.read_file(file)

    assert await asyncio.to_thread(upload_and_read) == (Media(**uploaded.json), content(2 * MB, 1))
