import asyncio
from datetime import UTC, datetime

import pytest
from sqlalchemy import delete, select, update
from temporalio.client import Client

from agentturn import Agent, DefinitionError, Price, SpendLimit
from agentturn.journal.db import tables
from agentturn.journal.reports import spending
from agentturn.replay import replay
from agentturn.testing import ScriptedModel, reply
from tests.support.databases import site_url, url  # noqa: F401
from tests.support.desk import desk  # noqa: F401

PRICES = {"scripted": Price(input=1, output=0)}


def agent_with(name, *middleware):
    """Each of its turns costs ten cents."""
    model = ScriptedModel.answering(lambda request: reply("Hi.", input_tokens=100_000))
    return Agent(name=name, model=model, middleware=middleware)


async def test_a_limit_counts_all_of_a_tenant_on_every_worker(site):
    async def plan(ctx):
        return 0.1

    free, daily = agent_with("free"), agent_with("daily", SpendLimit(max_cost=0.3))
    each = agent_with("each", SpendLimit(plan, per="month", level=2))
    journal = site.turns._journal

    async def run(agent, scope):
        return await (site.turns.scoped(scope) if scope else site.turns).run(agent, "Hello")

    async with site.worker(free, daily, each, prices=PRICES):
        await run(free, "acme/ada")
        assert await journal.read(lambda tx: tx.execute(select(tables.spending)).all()) == []
        paid = await run(daily, "acme/bo")
        await run(free, "acme")
    await journal.write(
        lambda tx: tx.execute(delete(tables.usage).where(tables.usage.c.scope == "acme"))
    )

    await site.host(free, daily, each, prices=PRICES)
    over = await run(daily, "acme/cy")  # it reads the total, and not the rows that made it up
    assert (over.status, over.code, over.usage.model_calls) == ("budget_exceeded", "spend_limit", 0)
    assert "'acme' have cost $0.3 today" in over.reason
    tries = [(daily, "acme-2"), (daily, ""), (each, "acme/ada"), (each, "acme/cy"), (each, "acme")]
    codes = [(await run(agent, scope)).code for agent, scope in tries]
    assert codes == [None, None, "spend_limit", None, None]
    assert (await replay([await site.turns.export(paid.turn_id)], daily)).differences == []

    for column in (tables.usage.c.day, tables.spending.c.first_day):
        await journal.write(lambda tx, c=column: tx.execute(update(c.table).values({c: c - 31})))
    assert (await run(daily, "acme/cy")).status == "completed"


async def test_a_model_with_no_price_is_not_called(desk):  # noqa: F811
    agent = desk.agent("Hi.", middleware=[SpendLimit(max_cost=1)])
    result = await desk.run(agent)
    assert (result.code, agent.model.requests) == ("unknown_price", [])
    assert "SpendLimit is set" in result.reason


def test_a_month_is_a_calendar_month_in_utc():
    last_second = datetime(2028, 2, 29, 23, 59, 59, tzinfo=UTC).timestamp()
    february, march = (spending._days("month", last_second + n) for n in (0, 1))
    assert (len(february), len(march), february.stop) == (29, 31, march.start)


@pytest.mark.parametrize(
    "wrong",
    [
        {"max_cost": -1},
        {"max_cost": "5"},
        {"max_cost": float("nan")},
        {"per": "week"},
        {"level": -1},
    ],
)
def test_a_limit_that_cannot_work_is_refused(wrong):
    with pytest.raises(DefinitionError, match=next(iter(wrong))):
        SpendLimit(**{"max_cost": 1} | wrong)


@pytest.mark.parametrize("url", ["postgresql"], indirect=True)
async def test_parallel_turns_on_two_workers_all_count(site):
    limits = SpendLimit(max_cost=1), SpendLimit(max_cost=9, per="month", level=0)
    agent, acme = agent_with("both", *limits), site.turns.scoped("acme")
    await site.host(agent, prices=PRICES)
    site.temporal = await Client.connect(site.address)  # a connection takes one worker for a queue
    await site.host(agent, prices=PRICES)
    await acme.run(agent, "Hello")
    await asyncio.gather(*(acme.scoped(f"acme/{n}").run(agent, "Hello") for n in range(9)))
    over = await acme.run(agent, "Hello")
    assert (over.code, "have cost $1 today" in over.reason) == ("spend_limit", True)
