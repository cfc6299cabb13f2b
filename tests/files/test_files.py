"""Stored files: what a model gets of them, and who may use them."""

import gc
import tracemalloc
from datetime import timedelta
from functools import partial

import pytest

from agentturn import Agent, AgentTurnError, AssistantMessage, Media, ToolContext, UserMessage, tool
from agentturn.activities.step import stored_files
from agentturn.contract.limits import MB
from agentturn.testing import ScriptedModel, call, context
from tests.files.samples import content, pdf, seen, stored
from tests.support.site import pending, until


@tool(approval=True)
def sign() -> str:
    """Sign it."""
    return "Signed."


async def test_large_files_reach_the_model_and_never_temporal(site, tmp_path):
    model = ScriptedModel(call("sign"), "Done.")
    turns = await site.host(Agent(name="clerk", model=model, tools=[sign]))
    contract, note = pdf(20 * MB), pdf(300_000, 9)
    photos = [Media.from_bytes(content(MB, n), "image/jpeg", f"{n}.jpg") for n in range(3)]

    turn = await turns.start("clerk", ["Check these.", contract, *photos], scope="acme")
    [request] = await pending(turn)
    assert (await turn.send(["And this.", note], by="ann")).outcome == "accepted"
    await turn.approve(request.request_id, by="ann")
    assert (await turn.result()).output == "Done."

    assert seen(model.requests[-1]) == [contract, *photos, note]
    history = await site.temporal.get_workflow_handle(turn.id).fetch_history()
    assert sum(event.ByteSize() for event in history.events) < 50_000
    recorded = seen(await turns.model_request(turn.id, 2))
    assert [(part.data, part.size) for part in recorded] == [
        (None, part.size) for part in (contract, *photos, note)
    ]
    assert await turns.read_file(recorded[-1]) == content(300_000, 9)

    (path := tmp_path / "0.pdf").write_bytes(content(20 * MB))
    assert await turns.scoped("acme").upload(path) == recorded[0]
    assert await stored(turns) == {part.file_id for part in recorded}


async def test_a_reference_holds_only_in_its_own_scope(site):
    model = ScriptedModel("Read.", call("sign"))
    turns = await site.host(Agent(name="clerk", model=model, tools=[sign]))
    file = await turns.scoped("acme/ann").upload(b"%PDF", name="a.pdf")

    async def start_plainly(scope):
        start = {"agent": "clerk", "input": [file.model_dump()], "scope": scope}
        turn_id = f"{site.queue}-{scope}"
        await site.temporal.start_workflow("AgentTurn", start, id=turn_id, task_queue=site.queue)
        return await turns.get(turn_id).result()

    assert (await start_plainly("acme/ann")).output == "Read."
    assert seen(model.requests[0]) == [Media.from_bytes(b"%PDF", "application/pdf", "a.pdf")]
    refused = await start_plainly("acme/bob")
    assert refused.code == "invalid_input" and "a.pdf is not stored in this scope" in refused.reason
    for scope in ("", "acme", "acme/bob", "acme/ann/child"):
        with pytest.raises(AgentTurnError, match="not stored in this scope"):
            await turns.start("clerk", "Hi.", history=[UserMessage(content=[file])], scope=scope)
    bob = turns.scoped("acme/bob")
    with pytest.raises(AgentTurnError, match="not stored in this scope"):
        await bob.read_file(file)
    await pending(turn := await bob.start("clerk", "Sign."))
    assert (await turn.send([file], by="bob")).code == "invalid_command"
    assert (await bob.upload(b"%PDF", name="a.pdf")).url != file.url
    assert await turns.scoped("acme").read_file(file) == b"%PDF"


async def test_a_tool_cannot_pass_on_another_scopes_file(site):
    @tool(read_only=True)
    async def fetch(ctx: ToolContext) -> Media:
        """Get the file."""
        with pytest.raises(AgentTurnError, match="not stored in this scope"):
            await ctx.read_file(file)
        return file

    model = ScriptedModel(call("fetch"), lambda request: request.messages[-1].text)
    turns = await site.host(Agent(name="clerk", model=model, tools=[fetch]))
    file = await turns.scoped("ann").upload(b"%PDF", name="a.pdf")
    result = await turns.run("clerk", "Get it.")

    assert result.output == "[The file a.pdf is not stored any more, so you cannot read it.]"
    assert (await turns.export(result.turn_id)).files == {}


async def test_large_history_forks_and_repeated_starts(site):
    model = ScriptedModel.answering(lambda request: "Read.")
    turns = await site.host(Agent(name="clerk", model=model))
    history = [UserMessage(content=[pdf(2 * MB)]), AssistantMessage(content="Noted.")]
    start = partial(turns.start, "clerk", "And?", history=history, turn_id=site.queue, digest="1")

    await (await start()).result()
    assert not (await start()).is_new
    await (await turns.fork(site.queue, input=[pdf(2 * MB, 1)])).result()
    assert seen(model.requests[-1]) == [pdf(2 * MB), pdf(2 * MB, 1)]
    await turns.prune(timedelta(0))
    assert await stored(turns) == set()


async def test_a_test_context_reads_inline_files_and_no_url():
    assert await context().read_file(pdf(10)) == content(10)
    with pytest.raises(AgentTurnError, match="fetches none"):
        await context().read_file(Media(type="file", url="https://example.com/a.pdf"))


async def test_a_bad_upload_says_what_to_change_and_stores_nothing(site, tmp_path):
    turns = await site.host(Agent(name="clerk", model=ScriptedModel()))
    with (large := tmp_path / "large.pdf").open("wb") as file:
        file.truncate(50 * MB + 1)
    for arguments, fault in [
        ((large,), "large.pdf is larger than 50 MB"),
        ((bytes(50 * MB + 1), "application/pdf"), "larger than 50 MB"),
        ((tmp_path / "absent.pdf",), "cannot be read"),
        ((tmp_path,), "cannot be read"),
        (("a.pdf",), "bytes or a pathlib.Path, not a str"),
        ((b"x",), "Give the file's media_type"),
        ((b"x", "pdf"), "is no media type"),
        ((b"x", "text/plain\r\nX: y"), "is no media type"),
        ((b"caf\xe9", "text/csv"), "is not text in UTF-8"),
    ]:
        with pytest.raises(AgentTurnError, match=fault) as raised:
            await turns.upload(*arguments)
        assert raised.value.code == "invalid_input"
    with pytest.raises(AgentTurnError, match=r"larger than 1536 KB\. Upload"):
        await turns.start("clerk", ["x" * 2 * MB, pdf(MB)])
    assert await stored(turns) == set()

    file = await turns.upload(bytes(MB), "application/pdf")
    with pytest.raises(AgentTurnError, match="larger than 64 MB together"):
        await turns.start("clerk", [file] * 65)
    with pytest.raises(ValueError, match="just as its upload returned it"):
        Media(type="file", media_type="text/csv", url=f"{file.url}0000")
    assert await turns.read_file(await turns.upload(b"", "text/plain")) == b""


async def test_a_request_keeps_the_newest_files_and_a_worker_keeps_none(site, monkeypatch):
    monkeypatch.setattr(stored_files, "MAX_MESSAGE_FILE_BYTES", 5 * MB)
    asked = []

    def answer(request):
        asked.append([part.name for part in seen(request)])
        return request.messages[0].text or "Read."

    turns = await site.host(
        Agent(name="clerk", model=ScriptedModel.answering(answer, record=False))
    )
    tracemalloc.start()
    try:
        for number in range(4):
            result = await turns.run("clerk", [pdf(2 * MB, number)], conversation_id="c")
        await until(lambda: gc.collect() >= 0 and _large_blocks() == 0)
    finally:
        tracemalloc.stop()

    assert asked == [["0.pdf"], ["0.pdf", "1.pdf"], ["1.pdf", "2.pdf"], ["2.pdf", "3.pdf"]]
    assert result.output == "[The file 0.pdf is no longer shown, to make room for newer files.]"
    assert (await turns.model_request(result.turn_id, 1)).messages[0].text == result.output


def _large_blocks():
    return sum(trace.size > MB for trace in tracemalloc.take_snapshot().traces)
