"""Runs the client scenarios of the MCP conformance suite as real turns: `make mcp-conformance`.

The suite starts a client command for each scenario. Ours only hands the scenario to this process,
which has one worker and one console for all. The model and the person are scripted.
"""

import asyncio
import logging
import os
import secrets
import sys
import uuid
from pathlib import Path

import httpx2
from fastapi import FastAPI
from mcp.client.oauth import RegisteredClient

import agentturn
from agentturn import Agent, Policy, Retry
from agentturn.console import create_app, serving
from agentturn.mcp import HttpServer, OAuth
from agentturn.testing import ScriptedModel, call

REVISIONS = ("2025-11-25", "2026-07-28")
CLIENT_METADATA_URL = "https://conformance-test.local/client-metadata.json"  # only an id
EXAMPLES = {"string": "x", "number": 2, "integer": 2, "boolean": True, "object": {}, "array": []}
MOST_REQUESTS = 20
agents = {}


def example(schema):
    """Values for the required fields."""
    fields = schema.get("properties", {})
    return {
        name: EXAMPLES.get(fields[name].get("type"), "x") for name in schema.get("required", ())
    }


def agent_for(url, scenario, given, console):
    def reply(request):
        if len(request.messages) > 1 or not request.tools:
            return "Done."
        if "toolCalls" in given:
            return [call(each["name"], **each["arguments"]) for each in given["toolCalls"]]
        if scenario == "json-schema-2020-12-preservation":
            rich, echo = sorted(request.tools, key=lambda tool: "echo" in tool.name)
            return call(echo.name, schema=rich.parameters)
        return [call(tool.name, **example(tool.parameters)) for tool in request.tools]

    client = None
    if scenario == "auth/pre-registration":
        client = RegisteredClient(**{k: given[k] for k in ("issuer", "client_id", "client_secret")})
    oauth = OAuth(console, client=client, client_metadata_url=CLIENT_METADATA_URL)
    return Agent(
        name=f"a{uuid.uuid4().hex}",
        model=ScriptedModel.answering(reply),
        tools=[HttpServer("suite", url, oauth=oauth if scenario.startswith("auth/") else None)],
        policy=Policy(model_retry=Retry.none()),
    )


async def sign_in(console, request):
    """As a browser would. The suite's authorization servers agree at once."""
    route = f"{console}/api/requests/{request.request_id}/sign-in"
    async with httpx2.AsyncClient(timeout=60, trust_env=False) as http:
        answer = await http.post(route)
        if answer.is_success:
            back = (await http.get(answer.json()["url"])).headers.get("location", "")
            answer = await http.post(f"{route}/callback", json={"url": back})
        return answer


async def play(turns, console, url, scenario, given):
    """Returns why the turn did not get through, or nothing."""
    agent = agent_for(url, scenario, given, console)
    agents[agent.name] = agent
    handle = await turns.start(agent, "Go", started_by="ada", scope=agent.name)
    try:
        for _ in range(MOST_REQUESTS):
            result = await handle.wait()
            if not result.pending:
                return result.reason if result.status != "completed" else ""
            [request, *_] = result.pending
            if request.kind == "form":
                await handle.submit(request, by="ada", values=example(request.schema_))
            elif not (answer := await sign_in(console, request)).is_success:
                return answer.text
        return "It kept asking."
    finally:
        await agent.tools[0].aclose()


async def main(suite):
    os.environ["AGENTTURN_SECRET_KEY"] = secrets.token_hex(32)
    os.environ.pop("AGENTTURN_CONSOLE_TOKENS", None)
    logging.disable(logging.WARNING)  # many scenarios are meant to fail
    app, failures, few_at_once = FastAPI(), 0, asyncio.Semaphore(4)
    async with (
        agentturn.local(loader=lambda name, version: agents.get(name)) as turns,
        serving(create_app(turns), "127.0.0.1", 0) as console,
        serving(app, "127.0.0.1", 0) as address,
    ):

        @app.post("/")
        async def scenario(body: dict):
            async with few_at_once:
                return await play(turns, console.rstrip("/"), **body)

        client = f"node {Path(__file__).with_suffix('.mjs')} {address}"
        for selection in (
            [sys.argv[2:]] if sys.argv[2:] else [("--requirements", r) for r in REVISIONS]
        ):
            command = [suite, "client", "--command", client, "--timeout", "300000", *selection]
            failures += bool(await (await asyncio.create_subprocess_exec(*command)).wait())
    return min(failures, 1)


if __name__ == "__main__":
    sys.exit(asyncio.run(main(sys.argv[1])))
