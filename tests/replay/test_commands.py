import asyncio

from agentturn import Agent
from agentturn.replay import check
from agentturn.testing import ScriptedModel, serve
from tests.cli.running import Shell
from tests.replay.cast import decided, desk, follow, pay, script
from tests.support.site import ROOT, pending

APP = """
from tests.replay import cast

desk = cast.desk(model=None)

def hide(text):
    return text.replace("maria", "someone")

def strict(case, before, after):
    return False
"""


async def test_a_user_checks_exports_and_replays_with_the_model(site):
    turns = await site.host(desk())
    await decided(turns, script(pay(100)), "reject", turn_id="../odd id")
    await pending(await turns.scoped("acme").start("desk", script(pay(100))))
    [problem] = await check(turns, Agent(name="another", model=ScriptedModel()))
    assert (problem.code, problem.scope) == ("agent_missing", "acme")
    (site.directory / "app.py").write_text(APP)
    (site.directory / "empty").mkdir()
    model = ScriptedModel.answering(lambda r: "Other." if r.messages[1:] else follow(r))
    with serve(model) as provider:
        env = site.env | provider.env | {"PYTHONPATH": str(ROOT)}
        async with Shell(site.directory, env) as shell:
            checking = await shell.start("check", "app.py")
            exported, nothing = await asyncio.gather(
                shell.run("export", "../odd id", "--redact", "app.py:hide", "--json"),
                shell.run("replay", "app.py", "--cases", "empty"),
            )
            live = await shell.run(
                "replay", "app.py", "--cases", "cases", "--live", "--judge", "app.py:strict"
            )
            assert await checking.ended() == 0

    assert "Checking" in checking.screen and "No problem in 1 open turn." in checking.screen
    assert exported.json == {"files": ["cases/%2E.%2Fodd%20id.json"]}
    assert "maria" not in (site.directory / exported.json["files"][0]).read_text()
    assert (nothing.code, live.code, len(model.requests)) == (2, 1, 2)
    assert "before: Done.\n    after:  Other." in live.out
