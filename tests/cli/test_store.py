import asyncio

from agentturn import Agent
from agentturn.testing import ScriptedModel


async def test_values_are_set_listed_and_deleted(shell, site):
    turns = await site.host(Agent(name="idle", model=ScriptedModel()))
    ada = ("--scope", "acme/ada")
    await shell.run("store", "notes/1", "--put", '"Tea"', *ada)
    listed, read, refused = await asyncio.gather(
        shell.run("store", "--scope", "acme"),
        shell.run("store", "notes/1", *ada),
        shell.run("store", "notes/1", "--put", "Coffee", *ada),
    )
    assert (listed.out, read.out) == ('acme/ada notes/1  "Tea"\n', '"Tea"\n')
    assert (refused.code, "needs its own quotes" in " ".join(refused.err.split())) == (2, True)
    await shell.run("store", "notes/1", "--delete", *ada)
    assert (await turns.stored()).total == 0
