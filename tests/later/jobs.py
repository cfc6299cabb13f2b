"""An agent whose model makes the calls that its input lists, and repeats their results."""

import asyncio
import json
from collections import defaultdict
from datetime import timedelta
from itertools import takewhile

from agentturn import Agent, Allow, Ask, Deferred, Deny, OutcomeUnknown, ToolContext, tool
from agentturn.testing import ScriptedModel, call

started = defaultdict(list)
"""The deferred id of each run of a tool, by the job's name."""
gates = defaultdict(asyncio.Event)
PICK = {
    "name": "pick",
    "description": "Let the user pick a colour.",
    "parameters": {"type": "object", "properties": {"of": {"type": "string"}}, "required": ["of"]},
}


async def job(
    name: str, ctx: ToolContext, role: str | None = None, seconds: int = 0, then: str = ""
) -> Deferred | str:
    started[name].append(ctx.deferred_id)
    if then:
        await gates[name].wait()
    if then == "lose":
        raise OutcomeUnknown("The line dropped.")
    if then == "answer":
        return "At once."
    return Deferred(role=role, expires_in=timedelta(seconds=seconds) or None)


def by_subject(ctx, call):
    return {"wall": Ask(), "flag": Deny("Not the flag.")}.get(call.arguments.get("of"), Allow())


def answer(request):
    results = [*takewhile(lambda message: message.role == "tool", reversed(request.messages))]
    if results:
        return " | ".join(("!" if m.is_error else "") + m.text for m in reversed(results))
    if (text := request.messages[-1].text).startswith("["):
        return [call(name, **arguments) for name, arguments in json.loads(text)]
    return " ".join(tool.name for tool in request.tools) or "No tools."


def calls(*pairs):
    return json.dumps(pairs)


model = ScriptedModel.answering(answer)
plain = Agent(name="plain", model=model)
jobs = Agent(
    name="jobs",
    model=model,
    client_tools=True,
    approval=by_subject,
    tools=[
        tool(job),
        tool(job, name="local_job", local=True, read_only=True),
        tool(job, name="guarded_job", approval=True),
        tool(job, name="last_job", final=True),
    ],
)
boss = Agent(name="boss", model=model, client_tools=True, tools=[jobs.as_tool()])
AGENTS = [jobs, boss, plain]
