"""An agent: a model with instructions and tools, or a plain function."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from agentturn.agents.approval import Approval
from agentturn.agents.context import Call, TurnContext
from agentturn.agents.definition import AgentTool, Definition
from agentturn.agents.handoffs import TransferTool, transfer_tool
from agentturn.agents.invoke import MaybeAwaitable
from agentturn.agents.planning import Planning, plan_tools
from agentturn.agents.tools.builtin import ASK_USER, done_tool, form_tool
from agentturn.agents.tools.forms import Form
from agentturn.agents.tools.sources import ToolGroup, ToolSource
from agentturn.agents.tools.tool import Tool
from agentturn.agents.window import Window
from agentturn.contract.errors import DefinitionError
from agentturn.contract.turn import Output
from agentturn.models.base import Model


@dataclass(frozen=True, kw_only=True, eq=False)
class Agent(Definition[Output]):
    """A model with instructions and tools. It is plain data: a worker runs it."""

    tools: Sequence[Tool | ToolGroup | ToolSource] = ()
    """What the model may call: tools, groups of them, and sources such as MCP servers."""
    approval: Approval = False
    """A policy for all its tools. Where a tool has one too, the stricter ruling holds."""
    handoffs: Sequence[Definition[Any] | str] = ()
    """The agents that it may hand the conversation to. A name in place of one allows a cycle."""
    forms: Sequence[Form[Any]] = ()
    """Forms that the model may ask a person to fill in."""
    ask_user: bool = False
    """Whether the model may ask a person a question, and wait for the answer."""
    client_tools: bool = False
    """Whether a turn's input may declare tools that its caller runs."""
    require_done: bool = False
    """Plain text does not end the turn: only a `final` tool or `TaskComplete` does."""
    planning: Planning | None = None
    """Lets the model split its work into tasks, which run as child turns."""
    format_error: Callable[[Call, Exception], MaybeAwaitable[str]] | None = None
    """Writes what the model sees of a tool's exception."""
    window: Window = field(default_factory=Window)
    """How much of the conversation the model sees."""
    media_model: str | Model | None = None
    """Used in place of `model` while the window holds images, audio or files."""
    function: Callable[[TurnContext, str], MaybeAwaitable[Any]] | None = None
    """Answers the input in place of a model."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self._freeze_list(
            "tools", Tool | ToolGroup | ToolSource, "a tool. Mark a function with @tool"
        )
        self._freeze_list("forms", Form, "a Form")
        if isinstance(self.handoffs, str):
            raise DefinitionError(f"The handoffs of {self.name!r} must be a list.")
        self._freeze_list("handoffs", Definition | str, "an agent, or the name of one")
        if self.function and self.handoffs:
            raise DefinitionError(f"{self.name!r} is a function, so it cannot hand off.")
        if not isinstance(self.planning, Planning | None):
            raise DefinitionError(f"The planning of {self.name!r} must be a Planning, or None.")
        if self.function and (self.model or self.tools or self.client_tools or self.planning):
            raise DefinitionError(
                f"{self.name!r} is a function, so it takes no model or tools, and cannot plan."
            )
        _ = self._tools

    @cached_property
    def _transfers(self) -> list[TransferTool]:
        return [transfer_tool(self, target) for target in self.handoffs]

    @cached_property
    def _groups(self) -> list[ToolGroup]:
        """All its tools, in groups. The first, with the ungrouped ones, always shows."""
        plain = [item for item in self.tools if not isinstance(item, ToolGroup)]
        groups = [item for item in self.tools if isinstance(item, ToolGroup)]
        plain += self._transfers
        if self.forms:
            plain.append(form_tool(self.forms))
        if self.ask_user:
            plain.append(ASK_USER)
        if self.require_done and not any(getattr(t, "name", None) == "done" for t in plain):
            plain.append(done_tool(self._output_shape))
        if self.planning:
            groups.append(plan_tools(self.planning, self.name))
        return [ToolGroup(plain), *groups]

    @cached_property
    def _tools(self) -> dict[str, Tool]:
        """The tools that are known without asking a source."""
        listed = (item for group in self._groups for item in group.tools)
        return by_name((item for item in listed if isinstance(item, Tool)), self.name)

    @cached_property
    def _sources(self) -> list[ToolSource]:
        listed = (item for group in self._groups for item in group.tools)
        sources = (item for item in listed if isinstance(item, ToolSource))
        return [each for source in sources for each in source._with_inner_sources()]

    def _helpers(self) -> Iterable[Definition[Any]]:
        called = [tool.agent for tool in self._tools.values() if isinstance(tool, AgentTool)]
        handed_to = [tool.target for tool in self._transfers if tool.target]
        return [*called, *handed_to, *(self.planning.agents if self.planning else ())]


def by_name(tools: Iterable[Tool], agent: str) -> dict[str, Tool]:
    named: dict[str, Tool] = {}
    for tool in tools:
        if not isinstance(tool, Tool):
            raise DefinitionError(f"A tool source of {agent!r} gave {tool!r}, which is no Tool.")
        if named.setdefault(tool.name, tool) is not tool:
            raise DefinitionError(
                f"The agent {agent!r} has two tools named {tool.name!r}. "
                "Rename one, with @tool(name=...), or give an MCP server a `prefix`."
            )
    return named
