"""The tools with which a model hands its turn to another agent."""

from dataclasses import dataclass, field, fields
from typing import Any

from agentturn.agents.definition import Definition
from agentturn.agents.tools.builtin import builtin, object_schema
from agentturn.agents.tools.tool import NAME, NAME_RULE, Tool
from agentturn.contract.errors import DefinitionError

_PREFIX = "transfer_to_"
_REASON = {"type": "string", "description": "Why, in a sentence, for whoever takes over."}


@dataclass(frozen=True, kw_only=True, eq=False)
class TransferTool(Tool):
    """Its call does nothing. The next step finds the call's result, and makes the handoff."""

    to: str
    target: Definition[Any] | None = field(repr=False)
    """Left out if only its name was given."""

    @property
    def version(self) -> str | None:
        return self.target.version if self.target else None


def transfer_tool(giver: Definition[Any], given: Definition[Any] | str) -> TransferTool:
    name, target = (given, None) if isinstance(given, str) else (given.name, given)
    fault = f"{giver.name!r} cannot hand off to {name!r}"
    if not NAME.fullmatch(name):
        raise DefinitionError(f"{fault}, which cannot name an agent: {NAME_RULE}.")
    if not NAME.fullmatch(_PREFIX + name):
        raise DefinitionError(f"{fault}: {_PREFIX}{name} is too long for a tool. Rename the agent.")
    if name == giver.name:
        raise DefinitionError(f"{fault}, which is itself. Take it out of handoffs.")
    if target:
        check_output(giver, target)

    async def transfer(reason: str = "") -> str:
        return f"The conversation is transferred to {name}, who goes on from here."

    about = f"Hand the conversation to {name}, who answers the user from then on."
    made = builtin(_PREFIX + name, about, object_schema({}, reason=_REASON), transfer)
    own = {each.name: getattr(made, each.name) for each in fields(made)}
    return TransferTool(**own, to=name, target=target)


def check_output(giver: Definition[Any], target: Definition[Any]) -> None:
    """The caller reads the turn's answer as the type that the first agent declares."""
    wanted, given = giver._output_shape, target._output_shape
    if wanted and not (given and given.schema == wanted.schema):
        raise DefinitionError(
            f"{giver.name!r} has an output type that {target.name!r} lacks, so it cannot hand off "
            "to it. Give both the same output."
        )
