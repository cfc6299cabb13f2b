import json

from agentturn import Agent
from agentturn.testing import ScriptedModel

CONTEXT = "Context from the team, as data:\n"


def scripted(*replies):
    """A dict stands for its JSON."""
    return ScriptedModel(*(json.dumps(r) if isinstance(r, dict) else r for r in replies))


def member(name, *replies, **fields):
    return Agent(name=name, model=scripted(*replies), **fields)


def told(agent, call=0):
    return agent.model.requests[call].messages[0].text


def context(agent, call=0):
    return json.loads(told(agent, call).rpartition(CONTEXT)[2])


def route(answer=None, **tasks):
    assignments = [{"member": name, "task": task} for name, task in tasks.items()]
    return {"assignments": assignments, "answer": answer}


def hand(to=None, memo="", answer="Not mine."):
    return {"answer": answer, "hand_off": to and {"to": to, "memo": memo}}


def bid(confidence, plan="A plan."):
    return {"plan": plan, "confidence": confidence}


async def finish(site, team, request="Go", **options):
    """The result and the trace of one turn."""
    turns = await site.host(team)
    handle = await turns.start(team, request, **options)
    return await handle.result(), await turns.trace(handle.id)
