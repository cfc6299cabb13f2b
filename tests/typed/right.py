"""Programs that are right. They are never run: `mypy` must find nothing in them."""

from collections.abc import Mapping
from typing import Any, assert_type

from pydantic import BaseModel

from agentturn import (
    Agent,
    Allow,
    Ask,
    Call,
    Hooks,
    Policy,
    Tool,
    ToolGroup,
    TurnClient,
    TurnContext,
    TurnResult,
    local,
    tool,
    tools_of,
)
from agentturn.events import Event


class Invoice(BaseModel):
    total: int


@tool
def add(a: int, b: int) -> int:
    return a + b


@tool(approval=True)
async def send(to: str) -> str:
    return to


class Shop:
    @tool
    def price(self, item: str) -> float:
        return 1.5


async def policy(ctx: TurnContext, call: Call) -> Allow | Ask:
    return Ask()


async def listener(event: Event) -> bool:
    return True


reader = Agent(name="reader", output=Invoice, tools=[add, send, *tools_of(Shop())], approval=policy)


def lists_of_tools() -> None:
    both = [add, send]
    Agent(name="a", tools=both)
    grown = [add]
    grown.append(send)
    declared: list[Tool] = [add, send, Shop().price]
    Agent(name="b", tools=[ToolGroup(declared, when=lambda ctx, text: "pay" in text)])


async def calls_of_tools() -> tuple[int, str, float]:
    total: int = add(1, b=2)
    sent: str = await send("Ann")
    price: float = Shop().price("tea")
    return total, sent, price


async def callbacks(options: dict[str, Any]) -> None:
    hooks = Hooks(before_tool=lambda ctx, call: None)
    async with local(reader, middleware=[hooks], listeners=[listener, print], max_tool_calls=2):
        pass
    async with local(loader=lambda name, version: reader), local(reader, **options):
        pass


async def results(turns: TurnClient) -> str:
    result = await turns.run(reader, "Read it.")
    assert_type(result.output, Invoice | None)
    if result.status == "completed" or result.status in ("failed", "waiting_for_approval"):
        return result.status.upper()
    return result.status


async def plain_values(
    turns: TurnClient, word: str, limits: dict[str, int], mapping: Mapping[str, Any]
) -> bool:
    await turns.turns(status=word)
    await turns.inbox(status=word, kind=word)
    await turns.decide("r", word, by="Ann", comment=word, arguments=limits)
    await turns.decide("r", "approve", by="Ann", **mapping)
    await turns.run(word, "Go.", policy=limits)
    await turns.run(word, "Go.", policy=mapping)
    await turns.run(word, "Go.", policy=Policy(max_steps=3))
    await turns.run(word, "Go.", policy={"max_steps": 3, "model_retry": {"retries": 1}})
    return TurnResult(status=word).status == word
