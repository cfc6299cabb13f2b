"""Common mistakes. They are never run: strict `mypy` fails on an `ignore` that it does not need."""

from agentturn import Agent, Hooks, Policy, Resolver, ToolGroup, TurnClient, local, tool
from agentturn.worker import run_worker

from .right import Invoice, add, reader


def takes_a_number(number: int) -> str:
    return ""


def callbacks() -> None:
    Hooks(before_tool=takes_a_number)  # type: ignore[arg-type]
    Hooks(after_model=takes_a_number)  # type: ignore[arg-type]
    tool(approval=takes_a_number)  # type: ignore[arg-type]
    Agent(name="a", approval=takes_a_number)  # type: ignore[arg-type]
    Agent(name="a", format_error=takes_a_number)  # type: ignore[arg-type]
    Agent(name="a", function=takes_a_number)  # type: ignore[arg-type]
    ToolGroup([add], when=takes_a_number)  # type: ignore[arg-type]
    Resolver(takes_a_number)  # type: ignore[arg-type]
    local(listeners=[takes_a_number])  # type: ignore[list-item]
    local(loader=takes_a_number)  # type: ignore[arg-type]


async def options(turns: TurnClient) -> None:
    tool(readonly=True)  # type: ignore[call-overload]
    Policy(max_step=3)  # type: ignore[call-arg]
    local(reader, listener=[print])  # type: ignore[call-arg]
    await turns.run(reader, "Go.", conversation="c")  # type: ignore[call-arg]
    await turns.run(reader, "Go.", on_busy="wait")  # type: ignore[arg-type]
    await turns.decide("r", "approve", by="Ann", coment="Fine.")  # type: ignore[call-arg]
    run_worker(reader, max_tools=2)  # type: ignore[call-arg]


async def statuses(turns: TurnClient) -> list[bool]:
    result, snapshot = await turns.run(reader, "Go."), await turns.get("t").snapshot()
    request, decided = await turns.request("r"), await turns.decide("r", "approve", by="Ann")
    return [
        result.status == "complete",  # type: ignore[comparison-overlap]
        snapshot.status == "waiting",  # type: ignore[comparison-overlap]
        request.status == "aproved",  # type: ignore[comparison-overlap]
        request.kind == "approve",  # type: ignore[comparison-overlap]
        decided.outcome == "ok",  # type: ignore[comparison-overlap]
    ]


async def outputs(turns: TurnClient) -> str | None:
    result = await turns.run(reader, "Go.")
    print(result.output.total)  # type: ignore[union-attr]
    if result.output:
        print(result.output.sum)  # type: ignore[attr-defined]
    return (await turns.get("t", output=Invoice).result()).output  # type: ignore[return-value]
