import json

from agentturn import Agent
from agentturn.testing import ScriptedModel


async def test_values_are_set_listed_and_deleted(shell, site):
    turns = await site.host(Agent(name="idle", model=ScriptedModel()))
    ada = ("--scope", "acme/ada")
    refused = await shell.run("store", "notes/1", "--put", "Tea", *ada)
    assert (refused.code, "needs its own quotes" in " ".join(refused.err.split())) == (1, True)
    await shell.run("store", "notes/1", "--put", '"Tea"', *ada)
    assert (await shell.run("store", "--scope", "acme")).out == 'acme/ada notes/1  "Tea"\n'
    assert json.loads((await shell.run("store", "notes/1", *ada)).out) == "Tea"
    await shell.run("store", "notes/1", "--delete", *ada)
    assert (await turns.stored()).total == 0
