"""Reads a tool's description and parameters from its function."""

import inspect
from collections.abc import Callable
from typing import Annotated, Any

import docstring_parser
from pydantic import BaseModel, ConfigDict, Field, PydanticUserError, create_model

from agentturn.agents.depends import injection_of, parameters_of
from agentturn.contract.errors import DefinitionError

_CONFIG = ConfigDict(extra="forbid", allow_inf_nan=False, coerce_numbers_to_str=True)


def read_signature(function: Callable[..., Any], name: str) -> tuple[str, type[BaseModel]]:
    """The description, and a model whose field aliases are the parameters that a model fills."""
    docs = docstring_parser.parse(inspect.getdoc(function) or "")
    described = {param.arg_name: param.description for param in docs.params}
    fields: dict[str, Any] = {}
    for parameter in parameters_of(function).values():
        if injection_of(parameter):
            continue
        _check(parameter, name)
        notes = [Field(description=text)] if (text := described.get(parameter.name)) else []
        default = ... if parameter.default is parameter.empty else parameter.default
        # Under its own name, a parameter such as `json` or `_id` would clash with pydantic's.
        hint = Annotated[parameter.annotation, *notes, Field(alias=parameter.name)]  # type: ignore[name-defined]
        fields[f"field_{len(fields)}"] = (hint, default)
        _check_schema(fields[f"field_{len(fields) - 1}"], parameter, name)
    return (docs.description or "").strip(), create_model(name, __config__=_CONFIG, **fields)


def _check(parameter: inspect.Parameter, tool: str) -> None:
    where = f"The parameter {parameter.name!r} of the tool {tool!r}"
    if parameter.kind not in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY):
        raise DefinitionError(f"{where} cannot be passed by name. Make it an ordinary parameter.")
    if parameter.annotation is parameter.empty:
        raise DefinitionError(f"{where} has no type hint. Add one, so that it has a schema.")


def _check_schema(field: Any, parameter: inspect.Parameter, tool: str) -> None:
    try:
        create_model(tool, value=field).model_json_schema()
    except PydanticUserError:
        raise DefinitionError(
            f"The parameter {parameter.name!r} of the tool {tool!r} has a type with no JSON "
            f"Schema: {inspect.formatannotation(parameter.annotation)}. Use a type that pydantic "
            "knows, or inject the value with Depends."
        ) from None
