"""LangChain's agent on LangGraph, writing each checkpoint to SQLite before the next step."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from langchain.agents import create_agent
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver

from bench.contenders import RunTurn, Setup
from bench.workloads import INSTRUCTIONS, MAX_MODEL_CALLS, Task, read_page


@asynccontextmanager
async def start(setup: Setup) -> AsyncIterator[RunTurn]:
    async with AsyncSqliteSaver.from_conn_string(f"{setup.store}/checkpoints.db") as checkpointer:
        model = ChatOpenAI(model="scripted", use_responses_api=False)
        agent = create_agent(
            model, [read_page], system_prompt=INSTRUCTIONS, checkpointer=checkpointer
        )

        async def run_turn(task: Task) -> object:
            state = await agent.ainvoke(
                {"messages": [{"role": "user", "content": task.prompt}]},
                {"configurable": {"thread_id": task.book}, "recursion_limit": 2 * MAX_MODEL_CALLS},
                durability="sync",
            )
            return state["messages"][-1].content

        yield run_turn
