"""`make demo`: a refund from start to end, on an embedded Temporal server and `worker.py`."""

import asyncio
import json
import os
import re
import sys
import uuid
from contextlib import AsyncExitStack
from functools import partial
from pathlib import Path
from typing import Any, NoReturn

from agentturn import AgentTurnError, Request, RunResult, ToolMessage, TurnClient
from agentturn.connection import connect
from agentturn.console import create_app, serving
from agentturn.embedded.process import child_process
from agentturn.embedded.server import temporal_server
from agentturn.models import ModelError, ModelRequest
from agentturn.models.resolve import configured, resolve_model
from agentturn.terminal import chat, follow, run_main
from agentturn.testing import ScriptedModel, call, reply, serve

HOME = Path(".agentturn/demo").absolute()
UNFINISHED = HOME / "unfinished-turn"
ORDERS = HOME / "orders.db"
TASK = "Refund order 1042"
WHAT_TO_TRY = """
That was the demo. Now chat as a customer, and be the shop's staff in the console. Try:
  Refund order 1044               billing asks a manager, and the chat goes on meanwhile
  Can I return a lamp?            the answer comes from a skill
  Remember that I work nights.    a note, for later conversations
  Remind me to order beans.       the assistant writes again by itself
  I want a person                 staff take over, and can hand back
"""

tell = partial(print, flush=True)


async def main() -> RunResult:
    at_terminal = os.isatty(0)
    async with AsyncExitStack() as stack:
        if configured():
            tell(f"Model            {resolve_model(None).name}")
        else:
            tell("No provider key is set, so the model is SCRIPTED. All else is real.")
            tell("For a real one, set OPENAI_API_KEY, ANTHROPIC_API_KEY or GOOGLE_API_KEY.\n")
            model = ScriptedModel.answering(play_the_support_desk, record=False)
            os.environ.update(stack.enter_context(serve(model)).env)
        server = await stack.enter_async_context(temporal_server(HOME / "temporal.db"))
        point_everything_at(server.address)
        tell(f"Temporal Web UI  {server.ui_url}")
        turns = await stack.enter_async_context(connect())
        if at_terminal:
            app = create_app(turns, temporal_ui_url=server.ui_url)
            url = await stack.enter_async_context(serving(app, "127.0.0.1", 0))
            tell(f"Console          {url}  (you can approve there, too)")
        ready = asyncio.Event()
        showing = asyncio.create_task(show(turns, ready, at_terminal))
        hosting = asyncio.create_task(keep_a_worker(ready))
        try:
            await asyncio.wait([showing, hosting], return_when=asyncio.FIRST_COMPLETED)
            return (hosting if hosting.done() else showing).result()
        finally:
            showing.cancel()
            hosting.cancel()
            await asyncio.wait([showing, hosting])
            if UNFINISHED.exists():
                tell("The turn is saved. Run `make demo` again, and it goes on from here.")


def point_everything_at(address: str) -> None:
    """The demo keeps to its own server and files, whatever deployment the shell is set up for."""
    for name in [name for name in os.environ if name.startswith("TEMPORAL_")]:
        del os.environ[name]
    os.environ.update(
        TEMPORAL_ADDRESS=address,
        TEMPORAL_CONFIG_FILE=os.devnull,
        AGENTTURN_DATABASE_URL=f"sqlite:///{HOME / 'journal.db'}",
        AGENTTURN_TASK_QUEUE="agentturn",
        AGENTTURN_LOG_LEVEL="info",
        ORDERS_DATABASE=str(ORDERS),
    )


async def keep_a_worker(ready: asyncio.Event) -> NoReturn:
    while True:
        async with child_process([sys.executable, Path(__file__).with_name("worker.py")]) as worker:
            while "worker ready" not in worker.output():
                if not worker.running:
                    raise AgentTurnError(f"The worker did not start:\n{worker.output()}")
                await asyncio.sleep(0.05)
            if ready.is_set():
                tell(f"\nThe worker died. A new one, process {worker.pid}, has taken over.")
            else:
                tell(
                    f"Worker           process {worker.pid}  (kill it, and see the turn survive)\n"
                )
            ready.set()
            while worker.running:
                await asyncio.sleep(0.1)


async def show(turns: TurnClient, ready: asyncio.Event, at_terminal: bool) -> RunResult:
    await ready.wait()
    if UNFINISHED.exists():
        tell("Going on with the turn from the last run.")
    else:
        ORDERS.unlink(missing_ok=True)  # a new shop, in which order 1042 can be refunded again
        UNFINISHED.write_text(f"refund-{uuid.uuid4().hex[:8]}")
    turn_id = UNFINISHED.read_text()
    try:
        await turns.start("support", TASK, turn_id=turn_id, scope="acme/ada", streaming=True)
    except AgentTurnError as error:
        if error.code != "turn_exists":
            raise
    tell(f"Turn {turn_id}: {TASK}")

    async def decide_alone(request: Request) -> None:
        action = "approve" if request.kind == "approval" else "reject"
        tell(f"  No terminal is attached, so the demo will {action} this by itself.")
        await turns.decide(request.request_id, action, by="demo")

    result = await follow(turns, turn_id, on_request="ask" if at_terminal else decide_alone)
    if not result.pending:
        UNFINISHED.unlink()
        if at_terminal and result.status == "completed":
            tell(WHAT_TO_TRY)
            await chat(turns, "triage", by="terminal")  # the console uses the login name
    return result


def play_the_support_desk(request: ModelRequest) -> Any:
    """The scripted model. It keeps no state, so it can pick up a turn from an earlier run."""
    tools = {tool.name for tool in request.tools}
    if "find_order" not in tools:
        raise ModelError("The scripted model plays only the support desk. Set a provider's key.")
    written = [m.text for m in request.messages if m.role == "user" and not m.text.startswith("[")]
    asked, last = written[-1] if written else "", request.messages[-1]
    if isinstance(last, ToolMessage) and not last.name.startswith("transfer_to_"):
        said = after_a_call(asked, last)
    elif last.text.startswith("[A follow-up"):
        said = tell_the_news(last.text)
    elif "has handed" in last.text or "is handed back" in last.text:
        said = "I am back with you. What else can I do?"
    else:
        said = choose_a_call(asked, tools, "\n".join(m.text for m in request.messages))
    return reply(chunks=re.findall(r"\S+\s*", said)) if isinstance(said, str) else said


def choose_a_call(asked: str, tools: set[str], seen: str) -> Any:
    pending = re.findall(r"^- (\S+): (?:the background call|a reminder)", seen, re.MULTILINE)
    by_keyword = {
        "person": call("transfer_to_staff", reason="They asked for a person."),
        "never mind": call("cancel_pending", id=pending[-1] if pending else ""),
        "remember": call("remember", text=re.sub(r"(?i)^.*remember( that)?", "", asked)),
        "remind": call("remind", text=asked, in_minutes=1),
        "refund": call("transfer_to_billing", reason="They want a refund."),
        "return": call("load_skill", name="returns"),
    }
    for keyword, wanted in by_keyword.items():
        if keyword in asked.lower() and wanted.name in tools:
            return wanted
    if number := re.search(r"\d+", asked):
        return call("find_order", order_id=number[0])
    if "refund" in asked.lower():
        return call("request_form", form="refund_details")
    notes = re.search(r"^\[Your notes.*\n(.*)", seen, re.MULTILINE)
    known = f"You told me: {' '.join(json.loads(notes[1]).values())} " if notes else ""
    return f"{known}I can look up your orders, 1041 to 1045, or refund one. Which would you like?"


def after_a_call(asked: str, result: ToolMessage) -> Any:
    confirmations = {
        "Kept as": "I will remember that.",
        "The reminder is set": "I will write to you in a minute.",
        "The call is under way": "I have asked a manager, and will tell you here. Anything else?",
        "is cancelled": "I have cancelled it.",
        "Goods can": result.text.partition("\n")[0],
    }
    for words, text in confirmations.items():
        if words in result.text:
            return text
    if refunded := re.search(r"Refunded \$.*", result.text):
        return f"{refunded[0]} It will show within five working days."
    if not result.text.startswith('{"'):
        return f"I could not do that. {result.text}"
    if result.name == "request_form":
        return call("find_order", order_id=re.findall(r"\d+", result.text)[0])
    order = json.loads(result.text)
    if "refund" in asked.lower() and (left := round(order["total"] - order["refunded"], 2)):
        return call("refund", order_id=order["order_id"], amount=left, reason="Customer's wish")
    return "{item}, {status}: ${total:.2f}, of which ${refunded:.2f} refunded.".format_map(order)


def tell_the_news(follow_up: str) -> str:
    if quoted := re.search(r'Its text: (".*")', follow_up):
        return f"You asked me: {json.loads(quoted[1])}"
    if refunded := re.search(r'Refunded \$[^"]*', follow_up):
        return f"{refunded[0]} It will show within five working days."
    return "I am sorry, your refund was not made."


if __name__ == "__main__":
    run_main(main())
