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


async def serve() -> None:
    completions = AsyncOpenAI().chat.completions
    conversations = defaultdict(lambda: [{"role": "system", "content": INSTRUCTIONS}])

    async def talk(conversation: str, prompt: str) -> AsyncIterator[str]:
        messages = conversations[conversation]
        messages.append({"role": "user", "content": prompt})
        while messages[-1]["role"] != "assistant":
            said, calls = [], []
            async for chunk in await completions.create(
                model="paced", messages=messages, tools=TOOLS, stream=True
            ):
                delta = chunk.choices[0].delta
                calls += [call.model_dump(exclude={"index"}) for call in delta.tool_calls or ()]
                if delta.content:
                    said.append(delta.content)
                    yield delta.content
            reply = {"tool_calls": calls} if calls else {"content": "".join(said)}
            messages.append({"role": "assistant", **reply})
            for call in calls:
                page = await read_page(**json.loads(call["function"]["arguments"]))
                messages.append({"role": "tool", "tool_call_id": call["id"], "content": page})

    await relay(talk)


if __name__ == "__main__":
    asyncio.run(serve())
