"""Fits an output schema to what a provider can enforce, or else to the prompt."""

import json
import re
from graphlib import CycleError, TopologicalSorter
from typing import Any

from agentturn.contract.base import JsonObject
from agentturn.models.base import ModelRequest

_NOTES = {"title", "description", "$defs"}
_RULES = {
    "type",
    "properties",
    "required",
    "additionalProperties",
    "items",
    "enum",
    "const",
    "anyOf",
}


class _Unenforceable(Exception):
    pass


def instructions_with_schema(request: ModelRequest) -> str:
    if request.output_schema is None:
        return request.instructions
    return (
        f"{request.instructions}\n\nGive your final answer as JSON alone, with no code fence. "
        f"It must match this JSON Schema:\n{json.dumps(request.output_schema, ensure_ascii=False)}"
    ).lstrip()


def closed(schema: JsonObject, *, optional: bool) -> JsonObject | None:
    """The schema with its objects closed, if constrained decoding can then enforce all of it.

    `optional` says whether the provider allows properties that are not required.
    """
    uses = {
        name: re.findall(r'"#/\$defs/([^"]+)"', json.dumps(definition))
        for name, definition in schema.get("$defs", {}).items()
    }
    try:
        TopologicalSorter(uses).prepare()
        return _close(schema, optional) if schema.get("type") == "object" else None
    except (CycleError, _Unenforceable):
        return None


def openai_format(schema: JsonObject) -> JsonObject:
    strict = closed(schema, optional=False)
    return {"name": "output", "schema": strict or schema, "strict": strict is not None}


def _close(node: Any, optional: bool) -> JsonObject:
    if not isinstance(node, dict):
        raise _Unenforceable
    if node.keys() == {"$ref"} and node["$ref"].startswith("#/$defs/"):
        return node
    rules = node.keys() - _NOTES - ({"default"} if optional else set())
    kinds = str(node.get("type"))
    if (
        not rules <= _RULES
        or not rules & {"type", "anyOf"}
        or ("array" in kinds) != ("items" in rules)
    ):
        raise _Unenforceable
    result = dict(node)
    if "object" in kinds:
        names = set(node.get("properties", ()))
        missing = names - set(node.get("required", ()))
        if not names or node.get("additionalProperties") or (missing and not optional):
            raise _Unenforceable
        result["additionalProperties"] = False
    for key in node.keys() & {"properties", "$defs"}:
        result[key] = {name: _close(child, optional) for name, child in node[key].items()}
    if "anyOf" in node:
        result["anyOf"] = [_close(child, optional) for child in node["anyOf"]]
    if "items" in node:
        result["items"] = _close(node["items"], optional)
    return result
