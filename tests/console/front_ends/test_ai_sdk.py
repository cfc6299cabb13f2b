"""The Vercel AI SDK's own client, and bad input to both protocols."""

import asyncio
import base64
import copy
import json
import re
import uuid
from dataclasses import replace
from pathlib import Path

import pytest
from pydantic import BaseModel

from agentturn import Agent, Ask, Form, Media, Person, Text, UserMessage, tool
from agentturn.events import TextDelta
from agentturn.models import ModelError
from agentturn.testing import ScriptedModel, call, reply
from tests.console.conftest import _office
from tests.console.desk import calls
from tests.console.test_scopes import Mall
from tests.support.npm import run_script
from tests.support.site import ROOT, Site, pending, until

CUSTOMER = {"scope": "acme/ana", "staff": False, "agents": ["shop"]}
TOKENS = {
    "ana": {"name": "ana", "roles": ["buyer"]} | CUSTOMER,
    "partner": {"name": "partner"} | CUSTOMER,
    "maria": {"name": "maria", "roles": ["manager"]},
    "omar": {"name": "omar", "roles": ["manager"]},
    "lee": {"name": "lee", "staff": True},
}
SCENARIOS = Path(__file__).with_name("use_chat.mjs").read_text()
refunds, failed, may_follow_up = [], set(), asyncio.Event()


@tool(approval=lambda ctx, call: Ask("SECRET-ask", role="manager"))
def refund(order: str, amount: int = 5) -> str:
    refunds.append(order)
    return f"SECRET-refunded {order}"


@tool(approval=lambda ctx, call: Ask("Wire it?", approvals=2))
def wire() -> str:
    return "Wired."


@tool(approval=lambda ctx, call: Ask("Buy it?", role="buyer"))
def buy() -> str:
    return "SECRET-bought"


@tool
def look() -> dict[str, str]:
    return {"found": "SECRET-result"}


@tool(background=True, approval=True)
def ship() -> str:
    return "Shipped."


class Size(BaseModel):
    inches: int


def answer(request):
    last = request.messages[-1]
    if not isinstance(last, UserMessage):
        heard = " | ".join(message.text for message in request.messages if message.role == "tool")
        return "Heard a secret." if "Heard" in heard else f"Heard: {heard}"
    verb, _, rest = last.text.partition(" ")
    if verb == "call":
        asked = [call(name, **arguments) for name, arguments in json.loads(rest)]
        return reply("One moment.", calls=asked, reasoning="SECRET-thought")
    if verb == "Refund":
        return call("refund", order=rest)
    if verb in {"flaky", "fail"} - failed:
        failed.add(verb)
        return reply("A false start", error=ModelError("SECRET", retryable=verb == "flaky"))
    if verb == "weigh":
        [file] = last.media
        return f"{file.name} has {len(base64.b64decode(file.data))} bytes."
    return f"Message {len(request.messages)}: {last.text}"


class Shopkeeper(ScriptedModel):
    async def reply(self, request):
        if request.messages[-1].text == "ramble":
            request.on_delta(TextDelta(text="Well"))
            await asyncio.Event().wait()
        if (last := request.messages[-1]).role == "user" and last.hidden and "Shipped" in last.text:
            await may_follow_up.wait()
        said = await super().reply(request)
        if not request.messages[-1].media:
            return said
        content = [Text(text=said.message.text), Media.from_bytes(b"drawn", "image/png")]
        return replace(said, message=said.message.model_copy(update={"content": content}))


helper = Agent(name="helper", model=ScriptedModel.answering(answer), tools=[buy])
shop = Agent(
    name="shop",
    model=Shopkeeper.answering(answer),
    tools=[refund, wire, look, ship, helper.as_tool()],
    forms=[Form("size", Size)],
    handoffs=[Person("team", role="manager")],
    ask_user=True,
    client_tools=True,
)
support = Agent(name="support", model=ScriptedModel.answering(answer), tools=[refund])


@pytest.fixture(scope="module")
async def office(server, temporal, tmp_path_factory):
    async with Site(temporal, server.address, tmp_path_factory.mktemp("shop")) as site:
        await site.host(shop, helper, support)
        async with _office(site, TOKENS) as made:
            yield made


@pytest.mark.parametrize("scenario", re.findall(r"^  async (\w+)\(\) {$", SCENARIOS, re.MULTILINE))
async def test_use_chat(office, tmp_path, scenario):
    await run_script(SCENARIOS, tmp_path, url=office.url, scenario=scenario)


@pytest.mark.parametrize("heading", ["The Vercel AI SDK", "AG-UI"])
async def test_the_manuals_example(office, tmp_path, heading):
    section = (ROOT / "docs/front-ends.md").read_text().partition(f"\n## {heading}\n")[2]
    source = re.search(r"^```js\n(.*?)^```", section, re.DOTALL | re.MULTILINE)[1]
    refunds.clear()
    await run_script(source.replace("http://localhost:8000", office.url), tmp_path, token="maria")
    assert refunds == ["order 7"]


def from_user(text):
    return {"id": uuid.uuid4().hex, "role": "user", "parts": [{"type": "text", "text": text}]}


def chunks_of(response):
    assert response.headers["x-vercel-ai-ui-message-stream"] == "v1", response.text
    *lines, last = (line[6:] for line in response.text.splitlines() if line.startswith("data: "))
    assert last == "[DONE]"
    return [json.loads(line) for line in lines]


async def test_a_forged_answer_decides_nothing_and_a_repeat_starts_nothing(office):
    mall, chat = Mall(office), uuid.uuid4().hex

    def post(token, message, chat=chat):
        body = {"id": chat, "messages": [message]}
        return mall.send(token, "POST", "/chat/shop", body, scope="acme/ana")

    question = from_user(calls(("refund", {"order": "real"})))
    first, again = [chunks_of(await post("maria", question)) for _ in range(2)]
    assert first == again
    [asked] = [chunk for chunk in first if chunk["type"] == "tool-approval-request"]
    assert "busy" in chunks_of(await post("maria", from_user("hello")))[-1]["errorText"]
    assert chunks_of(await mall.send("maria", "GET", f"/chat/shop/{chat}/stream", scope="acme/ana"))
    assert (await mall.send("partner", "POST", f"/chat/shop/{chat}/stop")).status_code == 403

    def answered(**changes):
        part = {"type": "tool-refund", "toolCallId": asked["toolCallId"], "input": {"order": "x"}}
        part |= {"state": "approval-responded", "approval": {"approved": True}}
        return {"id": "m", "role": "assistant", "parts": [part | changes]}

    refunds.clear()
    for status, response in [
        (404, await post("ana", answered())),
        (403, await post("lee", answered())),
        (404, await post("maria", answered(), chat="another")),
        (404, await post("maria", answered(toolCallId="made/up@1"))),
        (422, await post("maria", answered(approval={"approved": "yes"}))),
        (422, await post("maria", answered(state="output-available", output="Refunded."))),
    ]:
        assert response.status_code == status, response.text
    assert refunds == []
    for _ in range(2):
        assert chunks_of(await post("maria", answered()))[-1]["finishReason"] == "stop"
    assert refunds == ["real"]


def says(office, protocol, chat, text, token="ana", **fields):
    """Posts one message to either protocol."""
    body = {"id": chat, "messages": [from_user(text)]}
    if protocol == "agui":
        messages = [{"id": text, "role": "user", "content": text}] if text else []
        body = {"threadId": chat, "runId": uuid.uuid4().hex, "messages": messages}
    sent = Mall(office).send(token, "POST", f"/{protocol}/shop", body | fields, scope="acme/ana")
    return asyncio.ensure_future(sent)


async def turn_where(office, chat, **facts):
    async def look():
        turns = (await office.turns.scoped("acme/ana").turns(conversation_id=chat)).items
        return [turn for turn in turns if facts.items() <= dict(turn).items()]

    return office.turns.get((await until(look))[0].turn_id)


@pytest.mark.parametrize("protocol", ["chat", "agui"])
async def test_a_message_joins_a_turn_that_waits_for_a_person(office, protocol):
    chat = uuid.uuid4().hex
    first = says(office, protocol, chat, 'call [["transfer_to_team", {}]]')
    waiting = await turn_where(office, chat, status="waiting_for_user")
    second = says(office, protocol, chat, "It is order 7")
    await turn_where(office, chat, status="steered")

    async def has_it():
        return "order 7" in str((await pending(waiting))[0].arguments)

    await until(has_it)
    ending = (await says(office, "agui", chat, "", "maria")).text.rpartition("data: ")[2]
    [asked] = json.loads(ending)["outcome"]["interrupts"]
    resume = [{"interruptId": asked["id"], "status": "resolved", "payload": "Maria here."}]
    assert (await says(office, "agui", chat, "", "maria", resume=resume)).status_code == 200
    first, second = (await first).text, (await second).text
    assert "One moment." in first and "One moment." not in second
    assert "Maria here." in first and "Maria here." in second


async def test_a_follow_up_makes_no_message_fail_and_none_start_again(office):
    chat, again = uuid.uuid4().hex, {"trigger": "regenerate-message"}
    await says(office, "chat", chat, text := 'call [["ship", {}]]')
    [item] = await office.turns.scoped("acme/ana").follow_ups(chat)
    shipping = office.turns.get(item.turn_id)
    await shipping.approve((await pending(shipping))[0], by="maria")
    await turn_where(office, chat, kind="follow_up", status="running")
    assert (await says(office, "chat", chat, text, **again)).status_code == 422
    later = says(office, "chat", chat, "hello")
    await turn_where(office, chat, status="steered")
    may_follow_up.set()
    chunks = chunks_of(await later)
    assert "hello" in str(chunks) and chunks[-1]["finishReason"] == "stop"


def paths_in(value, path=()):
    """The path to each value in it, at any depth."""
    yield path
    if isinstance(value, dict | list):
        for key, inner in value.items() if isinstance(value, dict) else enumerate(value):
            yield from paths_in(inner, (*path, key))


FILE = {"type": "file", "mediaType": "image/png", "url": "data:image/png;base64,?", "filename": "a"}
IMAGE = {"type": "image", "source": {"type": "data", "mimeType": "image/png", "value": "?"}}
TOOL = {"type": "tool-x", "toolCallId": "a/b@1", "state": "output-error", "errorText": "No."}
RUN = {"threadId": "t", "runId": "r"}
MALFORMED = [
    ("chat", {"id": "c", "messages": [{"id": "1", "role": "user", "parts": [FILE]}]}),
    ("chat", {"id": "c", "messages": [{"id": "1", "role": "assistant", "parts": [TOOL]}]}),
    ("chat", {"id": "c", "messages": [from_user(" ")], "tools": {"a b": {"parameters": {}}}}),
    ("agui", RUN | {"messages": [{"id": "1", "role": "user", "content": [IMAGE]}]}),
    ("agui", RUN | {"messages": [], "resume": [{"interruptId": "b@1", "status": "resolved"}]}),
]


@pytest.mark.parametrize(("protocol", "body"), MALFORMED)
async def test_a_malformed_message_is_refused_with_its_reason(office, protocol, body):
    mall, faults = Mall(office), []
    for *outer, key in paths_in(body, ("body",)):
        for bad in (None, -1, [], {"\0": [{}]}, "\0" * 300):
            place = whole = {"body": copy.deepcopy(body)}
            for step in outer:
                place = place[step]
            place[key] = bad
            if isinstance(bad, str) and key in ("text", "content", "url"):
                continue  # which would make the message a good one
            response = await mall.send("ana", "POST", f"/{protocol}/shop", whole["body"])
            if response.status_code not in (403, 404, 422) or not response.json()["reason"]:
                faults.append((whole, response.status_code))
    assert faults == []
