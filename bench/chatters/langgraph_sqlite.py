"""LangChain's agent on LangGraph, streaming, with each checkpoint written before the next step."""

import asyncio
from collections.abc import AsyncIterator

from langchain.agents import create_agent
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver

from bench.chatters import relay
from bench.workloads import INSTRUCTIONS, read_page


async def serve() -> None:
    async with AsyncSqliteSaver.from_conn_string("checkpoints.db") as checkpointer:
        model = ChatOpenAI(model="paced", use_responses_api=False)
        agent = create_agent(
            model, [read_page], system_prompt=INSTRUCTIONS, checkpointer=checkpointer
        )

        async def talk(conversation: str, prompt: str) -> AsyncIterator[str]:
            async for message, about in agent.astream(
                {"messages": [{"role": "user", "content": prompt}]},
                {"configurable": {"thread_id": conversation}},
                stream_mode="messages",
                durability="sync",
            ):
                if about["langgraph_node"] == "model" and message.content:
                    yield message.content

        await relay(talk)


if __name__ == "__main__":
    asyncio.run(serve())
