"""An image or a sound that a model generates is `Media` in its reply."""

import base64
import json

import pytest

from agentturn import Agent, Media
from agentturn.contract.messages import Text, restore_media
from agentturn.models import ReAct
from agentturn.testing import ScriptedModel, call
from tests.models.provider import (
    DONE,
    QUESTION,
    SEAL,
    WEATHER,
    ask,
    chat,
    chunk,
    gemini,
    responses,
)
from tests.support.site import messages_of

IMAGE = Media.from_bytes(b"\x89PNG\xff\xfe\xfb\xef\xbe", "image/png")
DRAWN = {"type": "image_generation_call", "id": "ig_1", "status": "completed", "result": IMAGE.data}
AS_URL = {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{IMAGE.data}"}}
INLINE = {"inlineData": {"mimeType": "image/png", "data": IMAGE.data}, "thoughtSignature": SEAL}
REPLIES = {
    "openai-responses": (responses(DRAWN, *DONE["openai-responses"]["output"]), DRAWN),
    "openai-chat": (chat(content="Done", images=[AS_URL]), AS_URL),
    "gemini": (gemini({"text": "Done"}, INLINE), INLINE),
}


@pytest.mark.parametrize("api", REPLIES)
async def test_an_image_is_kept_once_and_goes_back_to_its_maker(provider, api):
    body, part = REPLIES[api]
    provider.answer(body)
    message = (await ask(provider.model(api))).message
    assert message.content == [Text(text="Done"), IMAGE]
    assert message.model_dump_json().count(IMAGE.data) == 1
    sent = await provider.sent(api, QUESTION, message, QUESTION)
    assert json.dumps(part, sort_keys=True) in json.dumps(sent, sort_keys=True)
    other = await provider.sent("anthropic", QUESTION, message, QUESTION)
    assert "You generated image/png content" in str(other["messages"][1])


async def test_a_streamed_sound_is_joined(provider):
    pieces = [
        {"data": base64.b64encode(data).decode(), "transcript": "la"} for data in (b"a", b"b")
    ]
    provider.stream(*(chunk(audio=piece) for piece in pieces), chunk("stop"))
    model = provider.model("openai-chat", options={"audio": {"format": "mp3"}})
    reply = await ask(model, deltas=[])
    assert reply.message.content == [Text(text="lala"), Media.from_bytes(b"ab", "audio/mpeg")]


async def test_text_tools_keep_an_image(provider):
    provider.answer(REPLIES["gemini"][0])
    reply = await ask(ReAct(provider.model("gemini")), tools=[WEATHER])
    assert reply.message.content == [Text(text="Done"), IMAGE]


async def test_an_image_alone_is_an_answer(site, provider):
    provider.answer(responses(DRAWN))
    agent = Agent(name="painter", model=provider.model("openai-responses"))
    turns = await site.host(agent)
    handle = await turns.start(agent, "Draw a cat")
    assert (await handle.result()).output == [IMAGE]
    [recorded] = await messages_of(turns, handle.id, "assistant")
    assert recorded.content == [IMAGE]
    assert [e.media async for e in handle.events() if e.type == "model_completed"] == [1]


async def test_a_childs_image_reaches_its_parent_as_media(site, provider):
    provider.answer(responses(DRAWN))
    painter = Agent(name="painter", model=provider.model("openai-responses"))
    model = ScriptedModel(call("painter", input="Draw a cat"), "Here it is.")
    lead = Agent(name="lead", model=model, tools=[painter.as_tool()])
    await (await site.host(lead, painter)).run(lead, "A cat, please")
    assert model.requests[1].messages[-1].content == [IMAGE]


async def test_a_functions_media_is_parts_however_it_is_written(site):
    answers = {"plain": ["Here.", IMAGE], "parts": [Text(text="Here."), IMAGE], "alone": IMAGE}
    painter = Agent(name="painter", function=lambda _, form: answers[form])
    model = ScriptedModel([call("painter", input=form) for form in answers], "Done.")
    lead = Agent(name="lead", model=model, tools=[painter.as_tool()])
    turns = await site.host(lead)
    await turns.run(lead, "Three cats, please")
    results = [message.content for message in model.requests[1].messages[-3:]]
    assert results == [answers["parts"], answers["parts"], [IMAGE]]
    assert (await turns.run(painter, "plain")).output == answers["parts"]
    assert (await turns.run(painter, "alone")).output == IMAGE


@pytest.mark.parametrize("output", [[{"type": "image", "url": "a.png"}], [], ["a"], {"a": 1}, None])
def test_other_outputs_are_not_taken_for_media(output):
    assert restore_media(output) is output
