"""The OpenAI SDK in a loop, storing nothing."""

import asyncio
import json
from collections import defaultdict
from collections.abc import AsyncIterator

from openai import AsyncOpenAI

from bench.chatters import relay
from bench.workloads import INSTRUCTIONS, read_page

PROPERTIES = {"page": {"type": "string"}, "size": {"type": "integer"}}
FUNCTION = {"name": "read_page", "parameters": {"type": "object", "properties": PROPERTIES}}
TOOLS = [{"type": "function", "function": FUNCTION}]


class Chats:
    """Conversations, kept in memory."""

    def __init__(self) -> None:
        self._completions = AsyncOpenAI().chat.completions
        self._messages = defaultdict(lambda: [{"role": "system", "content": INSTRUCTIONS}])

    def add_prompt(self, conversation: str, prompt: str) -> None:
        self._messages[conversation].append({"role": "user", "content": prompt})

    async def ask_model(self, conversation: str) -> AsyncIterator[str]:
        messages, said, calls = self._messages[conversation], [], []
        async for chunk in await self._completions.create(
            model="paced", messages=messages, tools=TOOLS, stream=True
        ):
            delta = chunk.choices[0].delta
            calls += [call.model_dump(exclude={"index"}) for call in delta.tool_calls or ()]
            if delta.content:
                said.append(delta.content)
                yield delta.content
        reply = {"tool_calls": calls} if calls else {"content": "".join(said)}
        messages.append({"role": "assistant", **reply})

    async def run_calls(self, conversation: str) -> bool:
        """Returns whether the last reply had any."""
        messages = self._messages[conversation]
        for call in (calls := messages[-1].get("tool_calls", ())):
            page = await read_page(**json.loads(call["function"]["arguments"]))
            messages.append({"role": "tool", "tool_call_id": call["id"], "content": page})
        return bool(calls)


async def serve() -> None:
    chats = Chats()

    async def talk(conversation: str, prompt: str) -> AsyncIterator[str]:
        chats.add_prompt(conversation, prompt)
        while True:
            async for text in chats.ask_model(conversation):
                yield text
            if not await chats.run_calls(conversation):
                return

    await relay(talk)


if __name__ == "__main__":
    asyncio.run(serve())
