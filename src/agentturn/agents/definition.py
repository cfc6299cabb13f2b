"""What agents and teams have in common: each is something that a turn can run."""

import itertools
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import Any, Generic, Unpack

from agentturn.agents.control import Delegate
from agentturn.agents.memory import ChatMemory
from agentturn.agents.middleware import Middleware
from agentturn.agents.schema.shape import Shape
from agentturn.agents.templates import check_template
from agentturn.agents.tools.tool import NAME, NAME_RULE, Tool, ToolOptions, tool
from agentturn.contract.base import JsonObject
from agentturn.contract.errors import DefinitionError
from agentturn.contract.policy import Policy
from agentturn.contract.turn import Output
from agentturn.models.base import Model

_serials = itertools.count()


@dataclass(frozen=True, kw_only=True)
class Profile:
    """What an agent is good for. It is told so itself, and a supervisor routes by it."""

    skills: Sequence[str] = ()
    """What it can do."""
    constraints: Sequence[str] = ()
    """What it must keep to."""
    style: str = ""
    """How it writes."""
    input_modes: Sequence[str] = ("text",)
    """The kinds of input that it accepts, such as `text` and `image`."""
    output_modes: Sequence[str] = ("text",)
    """The kinds of output that it produces."""
    metadata: Mapping[str, Any] = field(default_factory=dict)
    """Your own data, which is not put in its prompt."""

    def __post_init__(self) -> None:
        for name in ("skills", "constraints", "input_modes", "output_modes"):
            given = getattr(self, name)
            object.__setattr__(self, name, (given,) if isinstance(given, str) else tuple(given))

    def __str__(self) -> str:
        lines = {
            "Skills": self.skills,
            "Constraints": self.constraints,
            "Style": self.style,
            "Accepts": () if list(self.input_modes) == ["text"] else self.input_modes,
            "Produces": () if list(self.output_modes) == ["text"] else self.output_modes,
        }
        return "\n".join(
            f"{label}: {said if isinstance(said, str) else '; '.join(said)}"
            for label, said in lines.items()
            if said
        )


@dataclass(frozen=True, kw_only=True, eq=False)
class Definition(Generic[Output]):
    name: str
    """What clients start it by: up to 64 letters, digits, `_` or `-`."""
    version: str = "1"
    """A turn stays on the version that it started with."""
    description: str = ""
    """What it does, for other agents and for people."""
    instructions: str = ""
    """The system prompt, a Jinja template over the turn's `variables`."""
    profile: Profile = Profile()
    """Its skills, constraints and style."""
    model: str | Model | None = None
    """A name such as `provider:model`, or a `Model`. Without one, the default is used."""
    model_options: Mapping[str, Any] = field(default_factory=dict)
    """Passed to the model's provider, such as `temperature`."""
    output: type[Output] | JsonObject | None = None
    """A type or JSON Schema that the answer must match."""
    output_key: str | None = None
    """In a team, the variable under which later members' templates find this agent's answer."""
    policy: Policy = field(default_factory=Policy)
    """The limits and retries of its turns."""
    middleware: Sequence[Middleware] = ()
    """Code that runs around its steps, model calls and tool calls."""
    memory: ChatMemory | None = None
    """Your own store of conversations, used in place of the journal's history."""
    _serial: int = field(default_factory=_serials.__next__, init=False, repr=False)
    """The order in which definitions were made."""

    def __post_init__(self) -> None:
        if not NAME.fullmatch(self.name):
            raise DefinitionError(f"{self.name!r} cannot name an agent: {NAME_RULE}.")
        object.__setattr__(self, "version", str(self.version))
        self._freeze_list("middleware", Middleware, "an instance of Middleware")
        if not isinstance(self.policy, Policy):
            raise DefinitionError(f"The policy of {self.name!r} must be a Policy.")
        check_template(self.instructions, f"The instructions of {self.name!r}")
        check_template(self.description, f"The description of {self.name!r}")
        _ = self._output_shape

    def as_tool(
        self,
        *,
        name: str | None = None,
        description: str | None = None,
        **options: Unpack[ToolOptions],
    ) -> Tool:
        """A tool that runs this agent as a child turn. Several calls run in parallel."""

        async def delegate(input: str) -> Delegate:
            """
            Args:
                input: The whole task. The agent sees nothing else of this conversation.
            """
            return Delegate(self.name, input, self.version)

        defaults: ToolOptions = {
            "read_only": True,
            "local": options.get("read_only", True) and not options.get("task_queue"),
        }
        about = description or self.description or f"Hand a task to the agent {self.name}."
        made = tool(name=name or self.name, description=about, **(defaults | options))(delegate)
        return AgentTool(**{f.name: getattr(made, f.name) for f in fields(made)}, agent=self)

    @cached_property
    def _output_shape(self) -> Shape | None:
        if self.output is None or self.output is str:
            return None
        return Shape(self.output, f"The output of {self.name!r}")

    def _helpers(self) -> Iterable["Definition[Any]"]:
        """The agents that this one may run or hand off to, which a worker hosts along with it."""
        return ()

    def _freeze_list(self, name: str, kinds: Any, wanted: str) -> None:
        """Freeze a list field, and refuse what does not belong in it."""
        if not isinstance(getattr(self, name), Iterable):
            raise DefinitionError(f"The {name} of {self.name!r} must be a list.")
        object.__setattr__(self, name, tuple(getattr(self, name)))
        for item in getattr(self, name):
            if not isinstance(item, kinds):
                raise DefinitionError(
                    f"{getattr(item, '__name__', item)!r} in the {name} of {self.name!r} "
                    f"is not {wanted}."
                )


@dataclass(frozen=True, kw_only=True, eq=False)
class AgentTool(Tool):
    agent: Definition[Any] = field(repr=False)
