"""The least that a chat can cost on Temporal: three activities that store nothing.

The workflow passes no content on. The activities share it in memory, with the viewer's socket.
"""

import asyncio
import os
import uuid
from collections.abc import AsyncIterator
from datetime import timedelta

from temporalio import activity, workflow
from temporalio.client import Client
from temporalio.worker import Worker

from bench.chatters import relay
from bench.chatters.bare import Chats

chats = Chats()
pieces: dict[str, asyncio.Queue[str | None]] = {}


@activity.defn
async def ask_model(conversation: str) -> None:
    async for text in chats.ask_model(conversation):
        pieces[conversation].put_nowait(text)


@activity.defn
async def run_calls(conversation: str) -> None:
    await chats.run_calls(conversation)


@workflow.defn(sandboxed=False)
class Chat:
    @workflow.run
    async def run(self, conversation: str) -> None:
        for step in (ask_model, run_calls, ask_model):
            await workflow.execute_activity(
                step, conversation, start_to_close_timeout=timedelta(minutes=5)
            )


async def serve() -> None:
    client = await Client.connect(os.environ["TEMPORAL_ADDRESS"])
    queue = os.environ["AGENTTURN_TASK_QUEUE"]

    async def talk(conversation: str, prompt: str) -> AsyncIterator[str]:
        chats.add_prompt(conversation, prompt)
        answer = pieces[conversation] = asyncio.Queue()
        turn = asyncio.create_task(
            client.execute_workflow(Chat.run, conversation, id=uuid.uuid4().hex, task_queue=queue)
        )
        turn.add_done_callback(lambda _: answer.put_nowait(None))
        while (text := await answer.get()) is not None:
            yield text
        await turn

    async with Worker(
        client,
        task_queue=queue,
        workflows=[Chat],
        activities=[ask_model, run_calls],
        max_concurrent_activities=2000,
    ):
        await relay(talk)


if __name__ == "__main__":
    asyncio.run(serve())
