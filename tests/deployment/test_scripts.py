import asyncio
import os
import signal
import sqlite3
import sys
from contextlib import closing

import pytest

from agentturn.events import TextDelta
from agentturn.testing import ScriptedModel, call, reply, serve
from tests.cli.running import Shell
from tests.support.site import ROOT, until

pytestmark = pytest.mark.timeout(600)  # many processes, each of which is slow to start

DEMO, WORKER, STARTER = ((sys.executable, ROOT / f"{n}.py") for n in ("demo", "worker", "starter"))


def refunds_in(path):
    with closing(sqlite3.connect(path)) as db:
        return db.execute("SELECT order_id, cents FROM refunds").fetchall()


async def test_the_demo_survives_ctrl_c_and_a_killed_worker_and_can_run_alone(tmp_path):
    orders = tmp_path / ".agentturn/demo/orders.db"
    async with Shell(tmp_path, os.environ | {"TEMPORAL_NAMESPACE": "not-the-demos"}) as shell:
        first = await shell.start(program=DEMO)
        turn = (await first.expect(r"SCRIPTED(?s:.*)Console +http(?s:.*)(Turn \S+):"))[1]
        await first.expect(r"Refund \$129.00 of order 1042\?(?s:.*)edit: ")
        first.process.send_signal(signal.SIGINT)
        assert await first.ended() == 130

        second = await shell.start(program=DEMO)
        worker = int((await second.expect(rf"process (\d+)(?s:.*){turn}(?s:.*)edit: "))[1])
        assert refunds_in(orders) == []
        os.kill(worker, signal.SIGKILL)
        await second.answer("has taken over", "y")
        await second.answer("five working days(?s:.*)\n> ", "Refund order 1044")
        await second.answer("over to billing(?s:.*)asked a manager(?s:.*)edit: ", "y")
        await second.expect(r"A follow-up has come(?s:.*)Refunded \$24.00(?s:.*)\n> ")
        second.type("\x04")
        assert (await second.ended(), refunds_in(orders)) == (0, [("1042", 12900), ("1044", 2400)])

        alone = await shell.run(program=DEMO)
        assert (alone.code, "approve this by itself" in alone.out) == (0, True)
        assert (turn in alone.out, "Refunded $129.00" in alone.out) == (False, True)
        assert refunds_in(orders) == [("1042", 12900)]


async def test_the_starter_asks_and_runs_a_dispute_on_the_worker(site):
    async def slowly(request):
        request.on_delta(TextDelta(text="Thinking"))
        await until((site.directory / "heard").exists)
        return "Too late."

    model = ScriptedModel(
        call("request_form", form="refund_details"),
        call("refund", order_id="1042", amount=20, reason="Dent"),
        reply(chunks=["All ", "done."]),
        '{"refund": 500, "reason": "Lost."}',
        "Dear Ada, sorry.",
        slowly,
        lambda request: call("done", message=f"Heard: {request.messages[-1].text}"),
    )
    with model, serve(model) as provider:
        async with Shell(site.directory, site.env | provider.env) as shell:
            worker = await shell.start(program=WORKER)
            hosted = (await worker.expect("worker ready.*\n"))[0]
            assert all(f"{name}@1" in hosted for name in ("support", "coding", "research"))

            starter = await shell.start("I want a refund", program=STARTER)
            await starter.answer("decline: ", "")
            await starter.answer("Order number: ", "1042")
            await starter.answer("What went wrong: ", "Dent")
            await starter.answer(r"Refund \$20.00(?s:.*)edit: ", "yes")
            assert (await starter.ended(), starter.screen.count("All done.")) == (0, 1)

            settled, unknown = await asyncio.gather(
                shell.run("--dispute", "1044", program=STARTER),
                shell.run("--dispute", "9", program=STARTER),
            )

            coding = await shell.start("--agent", "coding", "--chat", program=STARTER)
            await coding.answer("> ", "Write it in Go")
            await coding.answer("Thinking", "!No, in Rust")
            await coding.expect("does not count(?s:.*)Heard: No, in Rust(?s:.*)\n> ")
            (site.directory / "heard").touch()
    assert (settled.code, "Dear Ada, sorry.\nRefunded $24.00." in settled.out) == (0, True)
    assert (unknown.code, "There is no order 9" in unknown.err) == (1, True)
    assert refunds_in(site.directory / ".agentturn/orders.db") == [("1042", 2000), ("1044", 2400)]
