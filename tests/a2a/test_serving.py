"""The console, against the SDK's own client and against another deployment's RemoteAgent."""

import asyncio
import json
import sys
import uuid
from contextlib import aclosing, asynccontextmanager

import httpx2
import pytest
from a2a import helpers
from a2a.client import A2ACardResolver, A2AClientError, ClientConfig, create_client
from a2a.types import a2a_pb2 as types
from a2a.utils import errors
from a2a.utils.proto_utils import validate_proto_required_fields
from fastapi import FastAPI

from agentturn import Agent
from agentturn.a2a import RemoteAgent
from agentturn.console import Limits, create_app, serving
from agentturn.testing import ScriptedModel, call
from tests.a2a.shop import console_of, gates, refunds
from tests.support.processes import start_process
from tests.support.site import pending, until

WORKING, ASKING = types.TASK_STATE_WORKING, types.TASK_STATE_INPUT_REQUIRED
COMPLETED = types.TASK_STATE_COMPLETED


def http_as(user, url=""):
    headers = {"x-user": user, "A2A-Version": "1.0"}
    return httpx2.AsyncClient(base_url=url, headers=headers, timeout=60, trust_env=False)


@asynccontextmanager
async def client_of(url, user="ana", agent="shop", **config):
    async with http_as(user) as http:
        config = ClientConfig(httpx_client=http, **{"streaming": False} | config)
        yield await create_client(f"{url}/api/a2a/{agent}", config)


def message(*parts, **fields):
    parts = [types.Part(text=part) if isinstance(part, str) else part for part in parts]
    fields = {"message_id": uuid.uuid4().hex, "role": types.ROLE_USER} | fields
    return types.SendMessageRequest(message=types.Message(parts=parts, **fields))


async def send(client, *parts, **fields):
    [reply] = [each async for each in client.send_message(message(*parts, **fields))]
    return reply.task


async def get(client, task):
    return await client.get_task(types.GetTaskRequest(id=task.id))


async def reaches(client, task, state):
    async def look():
        return (now := await get(client, task)).status.state == state and now

    return await until(look)


def answer(task):
    return helpers.get_artifact_text(task.artifacts[0])


def question(task):
    assert task.status.state == ASKING
    return helpers.get_message_text(task.status.message)


async def test_the_card_comes_from_the_description_and_profile(shop):
    async with http_as("ana") as http:
        card = await A2ACardResolver(http, f"{shop.console}/api/a2a/shop").get_agent_card()
        quote = await A2ACardResolver(http, f"{shop.console}/api/a2a/quote").get_agent_card()
    validate_proto_required_fields(card)
    validate_proto_required_fields(quote)
    assert (card.description, card.version) == ("Helps with orders.", "3")
    assert [skill.name for skill in card.skills] == ["Refunds"]
    assert card.default_input_modes == ["text/plain", "image/*", "application/json"]
    assert quote.default_output_modes == ["application/json"]
    assert "SECRET" not in str(card)


async def test_text_files_and_data_go_both_ways(shop):
    async with client_of(shop.console) as client:
        task = await send(
            client,
            "see",
            helpers.new_data_part({"seats": 2}),
            helpers.new_raw_part(b"abc", "image/png", "a.png"),
            helpers.new_url_part("https://files.example/b.pdf", "application/pdf"),
        )
    assert answer(task) == (
        'Got see\n{"seats": 2} | image:image/png:a.png:YWJj | '
        "file:application/pdf:None:https://files.example/b.pdf"
    )
    assert [each.role for each in task.history] == [types.ROLE_USER, types.ROLE_AGENT]
    assert task.history[0].parts[2].raw == b"abc"
    async with client_of(shop.console) as client:
        stored = await shop.turns.scoped("acme/ana").upload(b"%PDF", "application/pdf")
        task = await send(client, "see", helpers.new_url_part(stored.url, stored.media_type))
    async with http_as("ana") as http:  # a stored file may have 50 MB, so it comes as a link
        assert (await http.get(task.history[0].parts[1].url)).content == b"%PDF"
    async with client_of(shop.console, agent="quote") as client:
        parts = (await send(client, "7")).artifacts[0].parts
        assert helpers.get_data_parts(parts) == [{"price": 9.5, "reference": 7}]
        assert json.loads(answer(await send(client, str(2**53 + 1))))["reference"] == 2**53 + 1
    async with client_of(shop.console, agent="draw") as client:
        text, image = (await send(client, "a cat")).artifacts[0].parts
    assert (text.text, image.raw, image.media_type) == ("Here.", b"\x89PNG", "image/png")


async def test_a_context_is_a_conversation_and_a_repeated_message_starts_nothing(shop):
    async with client_of(shop.console) as client:
        first = await send(client, "one", message_id="m1")
        second = await send(client, "two", context_id=first.context_id)
        assert answer(second) == "Got one | two"
        assert await send(client, "one", message_id="m1") == first
        with pytest.raises(errors.InvalidParamsError, match="another input"):
            await send(client, "other", message_id="m1")
        with pytest.raises(errors.UnsupportedOperationError, match="ended"):
            await send(client, "more", task_id=first.id)

        wanted = types.ListTasksRequest(context_id=first.context_id, page_size=1)
        page = await client.list_tasks(wanted)
        assert (page.total_size, [(t.id, t.artifacts) for t in page.tasks]) == (
            2,
            [(second.id, [])],
        )
        wanted.page_token, wanted.include_artifacts = page.next_page_token, True
        page = await client.list_tasks(wanted)
        assert ([answer(t) for t in page.tasks], page.next_page_token) == (["Got one"], "")
        wanted = types.ListTasksRequest(context_id=first.context_id, status=WORKING)
        assert (await client.list_tasks(wanted)).tasks == []
        wanted = types.ListTasksRequest(status_timestamp_after=second.status.timestamp)
        assert [task.id for task in (await client.list_tasks(wanted)).tasks] == [second.id]


async def test_a_stream_is_taken_up_again_after_the_consoles_restart(shop):
    async with (
        console_of(shop.turns) as url,
        client_of(url, streaming=True) as client,
        aclosing(client.send_message(message("hold restart"))) as stream,
    ):
        task = (await anext(stream)).task
    async with client_of(shop.console, streaming=True) as client:
        stream = client.subscribe(types.SubscribeToTaskRequest(id=task.id))
        assert (await anext(stream)).task.context_id == task.context_id
        gates["restart"].set()
        *earlier, whole, last = [update async for update in stream]
        pieces = [u.artifact_update for u in earlier if u.HasField("artifact_update")]
        assert "".join(piece.artifact.parts[0].text for piece in pieces) == "Got hold restart"
        assert [piece.append for piece in pieces] == [False] + [True] * (len(pieces) - 1)
        assert helpers.get_stream_response_text(whole) == "Got hold restart"
        assert (whole.artifact_update.append, whole.artifact_update.last_chunk) == (False, True)
        assert last.status_update.status.state == COMPLETED
        with pytest.raises(errors.UnsupportedOperationError):
            await anext(client.subscribe(types.SubscribeToTaskRequest(id=task.id)))
        *_, last = [update async for update in client.send_message(message("ask"))]
        assert question(last.status_update) == "Which day?"


async def test_a_reply_that_came_to_nothing_is_taken_back(shop):
    shown = []
    async with client_of(shop.console, streaming=True) as client:
        async for update in client.send_message(message("stumble")):
            if update.HasField("artifact_update"):
                before = shown[-1] if update.artifact_update.append else ""
                shown.append(before + helpers.get_stream_response_text(update))
                gates["stumble"].set()
    assert (shown[:2], shown[-2:]) == (["Wrong", ""], ["Got stumble"] * 2)


async def test_a_sign_in_is_auth_required_for_the_starter_alone(shop):
    async with client_of(shop.console) as ana, client_of(shop.console, "ben") as ben:
        task = await send(ana, "calendar")
        assert task.status.state == types.TASK_STATE_AUTH_REQUIRED
        assert task.status.message.parts[1].text.startswith("https://console.example/")
        assert (await get(ben, task)).status.state == WORKING


async def test_with_tokens_the_card_asks_for_one_and_keeps_its_mount_and_scope(shop, monkeypatch):
    tokens = {"lee-token": {"name": "lee", "staff": True}}
    monkeypatch.setenv("AGENTTURN_CONSOLE_TOKENS", json.dumps(tokens))
    app = FastAPI()
    app.mount("/agents", create_app(shop.turns))
    async with serving(app, "127.0.0.1", 0) as url, http_as("", f"{url}/agents/api/a2a") as http:
        http.headers["Authorization"] = "Bearer lee-token"
        card = (await http.get("/shop/.well-known/agent-card.json?scope=acme")).json()
        assert (await http.get("/none/.well-known/agent-card.json")).status_code == 404
    assert card["supportedInterfaces"][0]["url"] == f"{url}/agents/api/a2a/shop?scope=acme"
    assert card["securitySchemes"] == {"token": {"httpAuthSecurityScheme": {"scheme": "Bearer"}}}


async def test_questions_and_forms_are_input_required(shop):
    async with client_of(shop.console) as client:
        task = await send(client, "ask")
        assert question(task) == "Which day?"
        for _ in range(2):  # the repeat must not answer the second question
            again = await send(client, "Friday", task_id=task.id, message_id="day")
            assert question(again) == "Which seat?"
        with pytest.raises(errors.InvalidParamsError, match="another context"):
            await send(client, "14C", task_id=task.id, context_id="other")
        assert answer(await send(client, "14C", task_id=task.id)) == "Got ask | Friday | 14C"

        task = await send(client, "form")
        [form] = helpers.get_data_parts(task.status.message.parts)
        assert sorted(form["schema"]["required"]) == ["city", "floor"]
        for wrong in ("Rome", helpers.new_data_part({"city": "Rome"})):
            with pytest.raises(errors.InvalidParamsError):
                await send(client, wrong, task_id=task.id)
        values = helpers.new_data_part({"city": "Rome", "floor": 2})
        assert '"floor":2' in answer(await send(client, values, task_id=task.id))


async def test_a_task_that_waits_for_staff_is_working_and_shows_no_more_than_the_chat(shop):
    async with (
        client_of(shop.console, polling=True) as ana,
        client_of(shop.console, "maria") as maria,
        client_of(shop.console, "lee") as lee,
    ):
        task = await send(ana, "refund 7")
        [request] = await pending(shop.turns.get(task.id))
        approve = helpers.new_data_part({"request_id": request.request_id, "action": "approve"})
        for outsider in (ana, lee):
            assert (await get(outsider, task)).status.state == WORKING
            with pytest.raises(errors.UnsupportedOperationError):
                await send(outsider, approve, task_id=task.id)
        [shown] = helpers.get_data_parts((await get(maria, task)).status.message.parts)
        assert (shown["arguments"], shown["actions"]) == ({"order": "7"}, ["approve", "reject"])
        with pytest.raises(errors.InvalidParamsError, match="request_id"):
            await send(maria, "yes", task_id=task.id)
        assert refunds == []
        done = await send(maria, approve, task_id=task.id)
        said = [helpers.get_message_text(each) for each in done.history]
        assert (said, refunds) == (["refund 7", "Let me ask.", "Refunded."], ["7"])
        failed = await send(maria, "fail")
    assert failed.status.state == types.TASK_STATE_FAILED
    assert "SECRET" not in f"{done}{failed}"


async def test_a_task_is_its_scopes_to_read_and_its_starters_to_cancel(shop):
    async with (
        client_of(shop.console, polling=True) as ana,
        client_of(shop.console, "ben") as ben,
        client_of(shop.console, "bo", streaming=True) as bo,
    ):
        task = await send(ana, "hold cancel")
        cancel = types.CancelTaskRequest(id=task.id)
        for attempt in (
            get(bo, task),
            bo.cancel_task(cancel),
            send(bo, "hi", task_id=task.id),
            anext(bo.subscribe(types.SubscribeToTaskRequest(id=task.id))),
        ):
            with pytest.raises(errors.TaskNotFoundError):
                await attempt
        assert (await bo.list_tasks(types.ListTasksRequest())).total_size == 0
        with pytest.raises(A2AClientError, match="403"):
            await ben.cancel_task(cancel)
        with pytest.raises(A2AClientError, match="403"):
            await send(ana, helpers.new_url_part("gs://bucket/key"))
        await ana.cancel_task(cancel)
        await reaches(ana, task, types.TASK_STATE_CANCELED)
        with pytest.raises(errors.TaskNotCancelableError):
            await ana.cancel_task(cancel)
    for user, status in {"nobody": 401, "bo": 404}.items():
        async with http_as(user, shop.console) as http:
            card = await http.get("/api/a2a/quote/.well-known/agent-card.json")
            posted = await http.post("/api/a2a/quote", json={})
        assert (card.status_code, posted.status_code) == (status, status)


def rpc(method, **params):
    return {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}


def sending(*parts, configuration=None, **fields):
    said = {"messageId": uuid.uuid4().hex, "role": "ROLE_USER", "parts": parts} | fields
    return rpc("SendMessage", message=said, configuration=configuration)


async def test_starts_and_waiting_callers_count_towards_the_limits(shop):
    limits = Limits(starts_per_minute=2, open_streams=1)
    async with console_of(shop.turns, limits=limits) as url, http_as("ana", url) as http:

        async def post(body):
            return await http.post("/api/a2a/shop", json=body)

        async def probe():
            return (await post(rpc("SubscribeToTask", id="none"))).status_code

        waiting = asyncio.create_task(post(sending({"text": "hold limit"}, contextId="limit")))
        await until(lambda: shop.turns.scoped("acme/ana").has_conversation("limit"))
        assert await probe() == 429
        waiting.cancel()

        async def is_free():
            return await probe() == 200

        await until(is_free)
        queued = sending(
            {"text": "hi"}, contextId="limit", configuration={"returnImmediately": True}
        )
        task = (await post(queued)).json()["result"]["task"]
        assert (task["contextId"], task["status"]["state"]) == ("limit", "TASK_STATE_SUBMITTED")
        refused = await post(sending({"text": "hi"}))
        assert (refused.status_code, "retry-after" in refused.headers) == (429, True)
    gates["limit"].set()


async def test_a_malformed_message_gets_the_protocols_own_error(shop):
    text = {"text": "hi"}
    push = {"taskPushNotificationConfig": {"url": f"{shop.console}/hook"}}
    cases = {
        -32700: [b"{", b"", b"\xff", b'{"a": NaN}', b'"\\ud800"', b"[" * 5000],
        -32600: [[], 7, {}, [rpc("GetTask", id="x")], sending(*[text] * 20_000)],
        -32601: [rpc("message/send")],
        -32602: [
            rpc("SendMessage"),
            rpc("SendStreamingMessage", message=7),
            sending(),
            sending({}),
            sending({"text": " "}),
            sending({"data": 2**53 + 1}),
            sending({"raw": "/w==", "mediaType": "text/plain"}),
            sending(*[text] * 101),
            sending(text, role="ROLE_AGENT"),
            sending(text, messageId=""),
            sending(text, contextId="a\0b"),
            sending(text, taskId="a\0b"),
            sending(text, configuration={"historyLength": -1}),
            rpc("GetTask"),
            rpc("GetTask", id="x" * 300),
            rpc("CancelTask", id="\0"),
            rpc("ListTasks", pageSize=101),
            rpc("ListTasks", pageToken="nonsense"),
            rpc("ListTasks", contextId="\0"),
        ],
        -32001: [rpc("GetTask", id="none"), sending(text, taskId="none")],
        -32003: [sending(text, configuration=push), rpc("GetTaskPushNotificationConfig", id="x")],
        -32004: [rpc("GetExtendedAgentCard")],
    }
    before = (await shop.turns.turns(count=True)).total
    async with http_as("ana", shop.console) as http:
        http.headers["content-type"] = "application/json"
        for code, bodies in cases.items():
            for body in bodies:
                sent = body if isinstance(body, bytes) else json.dumps(body)
                got = await http.post("/api/a2a/shop", content=sent)
                assert got.status_code == 200, sent[:300]
                assert got.json().get("error", {}).get("code") == code, sent[:300]
        old = await http.post("/api/a2a/shop", json=sending(text), headers={"A2A-Version": "0.3"})
    assert old.json()["error"]["code"] == -32009
    assert (await shop.turns.turns(count=True)).total == before


async def test_one_deployment_calls_another(shop, site):
    remote = RemoteAgent("shop", f"{shop.console}/api/a2a/shop", headers={"x-user": "bo"})
    model = ScriptedModel(call("shop", input="ask"), "Done.", call("shop", input="form"))
    buyer = Agent(name="buyer", model=model, tools=[remote.as_tool()])
    turns = await site.host(buyer)

    async def next_question(handle, words):
        async def look():
            return next((r for r in (await handle.snapshot()).pending if words in r.message), None)

        return await until(look)

    handle = await turns.start(buyer, "Go")
    for words, text in {"Which day?": "Friday", "Which seat?": "14C"}.items():
        await handle.submit(await next_question(handle, words), {"text": text}, by="bo")
    assert (await handle.result()).output == "Done."
    assert model.requests[1].messages[-1].text == "Got ask | Friday | 14C"

    handle = await turns.start(buyer, "Go")
    await handle.submit(await next_question(handle, '"floor"'), {"text": "Rome"}, by="bo")
    await next_question(handle, "Answer with the form's values")
    await handle.cancel()
    await handle.result()
    theirs = await shop.turns.scoped("globex").turns()
    assert [turn.status for turn in theirs.items] == ["cancelled", "completed"]


WITHOUT_THE_EXTRA = """
import asyncio, sys
sys.modules["a2a"] = None
import httpx2
from agentturn.connection import connect
from agentturn.console import create_app, serving

async def main():
    async with connect() as turns, serving(create_app(turns), "127.0.0.1", 0) as url:
        assert "agentturn.a2a" not in sys.modules
        async with httpx2.AsyncClient(base_url=url, trust_env=False, timeout=60) as http:
            print((await http.get("/api/agents")).status_code)
            print((await http.post("/api/a2a/shop", json={})).text)

asyncio.run(main())
"""


async def test_the_console_works_without_the_extra(shop):
    process = await start_process(
        sys.executable, "-c", WITHOUT_THE_EXTRA, env=shop.env, stdout=asyncio.subprocess.PIPE
    )
    said = (await process.communicate())[0].decode()
    assert said.startswith("200\n") and "pip install 'agentturn[a2a]'" in said
