"""Agents for worker processes that tests kill and freeze. Their effects go to a shared file."""

import os
import signal
import time
from datetime import timedelta
from pathlib import Path

from temporalio import activity
from temporalio.worker import ActivityInboundInterceptor, Interceptor

from agentturn import Agent, ToolContext, tool
from agentturn.testing import ScriptedModel, call

FAULT = os.environ.get("FAULT")


def effects(directory):
    file = Path(directory, "effects")
    return file.read_text().split() if file.exists() else []


def note(effect):
    with Path(os.environ["SITE"], "effects").open("a") as file:
        print(effect, file=file)


@tool
def first() -> str:
    note("first")
    return "one"


@tool
def second(ctx: ToolContext) -> str:
    note(f"second:{ctx.idempotency_key}")
    if FAULT == "die":
        os.kill(os.getpid(), signal.SIGKILL)
    return "two"


def _pay() -> str:
    note("pay")
    if FAULT == "die":
        os.kill(os.getpid(), signal.SIGKILL)
    if FAULT == "freeze":
        os.kill(os.getpid(), signal.SIGSTOP)
        time.sleep(0.1)  # the signal may land on another thread first
    return "paid"


pay = tool(name="pay", approval=True, timeout=timedelta(minutes=1))(_pay)
pay_safely = tool(name="pay_safely", approval=True, idempotent=True)(_pay)


def answer(request):
    if len(request.messages) == 1:
        note("model")
        return [call(name) for name in request.messages[0].text.split()]
    return request.messages[-1].text


class FreezeBeforeTool(Interceptor):
    def intercept_activity(self, next):
        return _Freezing(next)


class _Freezing(ActivityInboundInterceptor):
    async def execute_activity(self, input):
        if activity.info().activity_type != "agentturn.tool" or activity.info().attempt > 1:
            return await super().execute_activity(input)
        note("frozen")
        os.kill(os.getpid(), signal.SIGSTOP)
        try:
            return await super().execute_activity(input)
        finally:
            note("thawed")


AGENTS = [
    Agent(
        name="till", model=ScriptedModel.answering(answer), tools=[first, second, pay, pay_safely]
    )
]
INTERCEPTORS = [FreezeBeforeTool()] if FAULT == "freeze_before" else []
