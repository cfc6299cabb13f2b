"""The contenders. Each has a module here whose `start(setup)` gives a way to run one turn."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from bench.workloads import Task

RunTurn = Callable[[Task], Awaitable[object]]


@dataclass(frozen=True)
class Contender:
    title: str
    module: str
    """Also names its pinned environment, if it is a peer."""
    temporal: bool = True
    external_storage: bool = False
    local_tools: bool = False


CONTENDERS = {
    "agentturn": Contender("AgentTurn", "agent_turn"),
    "agentturn-local": Contender("AgentTurn, local tools", "agent_turn", local_tools=True),
    "floor": Contender("Floor: empty activities", "floor"),
    "pydantic": Contender("pydantic-ai on Temporal", "pydantic_temporal"),
    "pydantic-external": Contender(
        "pydantic-ai on Temporal, external storage", "pydantic_temporal", external_storage=True
    ),
    "openai": Contender("OpenAI Agents on Temporal", "openai_temporal"),
    "openai-external": Contender(
        "OpenAI Agents on Temporal, external storage", "openai_temporal", external_storage=True
    ),
    "langgraph": Contender("LangGraph on SQLite", "langgraph_sqlite", temporal=False),
    "dbos": Contender("pydantic-ai on DBOS", "pydantic_dbos", temporal=False),
}


@dataclass(frozen=True)
class Setup:
    contender: Contender
    address: str
    task_queue: str
    store: str
    """The directory for all that the contender keeps outside Temporal. It is measured."""
