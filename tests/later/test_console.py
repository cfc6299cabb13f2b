"""Who may give a later result through the console, and AG-UI's front-end tools."""

import asyncio
import json
import os
import uuid
from pathlib import Path

import pytest

from tests.console.conftest import _office
from tests.console.test_scopes import Mall, streamed
from tests.later.jobs import PICK, calls, gates
from tests.later.test_deferred import begin
from tests.support.site import pending

TOKENS = {
    "ana": {"name": "ana", "scope": "acme/ana", "staff": False},
    "partner": {"name": "partner", "scope": "acme/ana", "staff": False},
    "supplier": {"name": "supplier", "roles": ["supplier"], "scope": "acme"},
    "rival": {"name": "supplier", "roles": ["supplier"], "scope": "rival"},
    "maria": {"name": "maria", "roles": ["manager"]},
}
TWO_PICKS = calls(("pick", {"of": "door"}), ("pick", {"of": "roof"}))


@pytest.fixture(scope="module")
async def mall(shared):
    async with _office(shared, TOKENS) as office:
        yield Mall(office)


async def statuses(mall, request_id, *tokens):
    body, path = {"action": "submit", "values": {"result": "Done."}}, f"/requests/{request_id}"
    return [(await mall.send(t, "POST", f"{path}/decide", body)).status_code for t in tokens]


def said(events):
    return "".join(e["delta"] for e in events if e["type"] == "TEXT_MESSAGE_CONTENT")


async def test_only_a_holder_of_its_role_completes_a_deferred_call(mall):
    turns = mall.turns.scoped("acme/ana")
    handle, name, deferred_id = await begin(turns, role="supplier", then="defer")
    assert await statuses(mall, deferred_id, "rival", "supplier") == [404, 425]
    gates[name].set()
    await pending(handle)
    found = await statuses(mall, deferred_id, "ana", "rival", "maria", "supplier", "supplier")
    assert found == [404, 404, 403, 200, 409]

    handle, _, deferred_id = await begin(turns)
    await pending(handle)
    assert await statuses(mall, deferred_id, "ana", "maria", "supplier") == [404, 403, 403]


async def test_only_the_starter_answers_for_a_client_tool(mall):
    text = calls(("pick", {"of": "door"}))
    turn_id = await mall.start("ana", text, agent="jobs", client_tools=[PICK])
    [request] = await pending(mall.turns.get(turn_id))
    [seen] = (await mall.get("ana", f"/turns/{turn_id}"))["pending"]
    assert (seen["tool"], seen["arguments"]) == ("pick", {"of": "door"})
    assert await statuses(mall, request.request_id, "partner", "maria", "ana") == [404, 403, 200]


async def test_a_front_ends_call_ends_the_run_and_its_tool_message_resumes(mall):
    thread = uuid.uuid4().hex

    async def run(agent, *messages):
        body = {"threadId": thread, "runId": uuid.uuid4().hex, "tools": [PICK]}
        sent = [{"id": uuid.uuid4().hex} | message for message in messages]
        return streamed(await mall.send("ana", "POST", f"/agui/{agent}", body | {"messages": sent}))

    events = await run("jobs", {"role": "user", "content": TWO_PICKS})
    door, roof = [e["toolCallId"] for e in events if e["type"] == "TOOL_CALL_START"]
    assert events[-1]["outcome"] == {"type": "success", "pendingToolCallIds": [door, roof]}
    events = await run(
        "jobs",
        {"role": "tool", "toolCallId": door, "content": "blue"},
        {"role": "tool", "toolCallId": roof, "content": "", "error": "Closed."},
    )
    assert said(events) == "blue | !The call failed. Closed."
    assert said(await run("plain", {"role": "user", "content": "Tools?"})) == "No tools."


@pytest.mark.skipif("ag-ui" not in os.environ.get("NODE_PATH", ""), reason="Run `make ag-ui`.")
@pytest.mark.parametrize("token", ["ana", "maria"])
async def test_with_ag_uis_own_client(mall, token):
    process = await asyncio.create_subprocess_exec(
        *("node", Path(__file__).with_name("front_end.cjs")),
        *(str(mall.http.base_url.join("/api/agui/jobs")), token, TWO_PICKS, json.dumps(PICK)),
        stdout=asyncio.subprocess.PIPE,
    )
    seen = json.loads((await process.communicate())[0])
    assert seen["ran"] == json.loads(TWO_PICKS)
    assert [m["role"] for m in seen["messages"]] == [
        "user",
        "assistant",
        "tool",
        "tool",
        "assistant",
    ]
    assert seen["messages"][-1]["content"] == "a blue door | a blue roof"
