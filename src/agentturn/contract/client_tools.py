"""The tools that a turn's input declares, for its caller to run."""

from collections import Counter
from typing import Annotated

from pydantic import AfterValidator, Field

from agentturn.contract.base import JsonObject, Sent
from agentturn.contract.limits import MAX_CLIENT_TOOLS


class ClientTool(Sent):
    name: str
    description: str = ""
    parameters: JsonObject = Field(default_factory=dict)
    """The JSON Schema of its arguments."""


def _named_once(tools: list[ClientTool]) -> list[ClientTool]:
    for name, count in Counter(tool.name for tool in tools).items():
        if count > 1:
            raise ValueError(f"has two tools named {name[:64]!r}. Rename one")
    return tools


ClientTools = Annotated[
    list[ClientTool], Field(max_length=MAX_CLIENT_TOOLS), AfterValidator(_named_once)
]
