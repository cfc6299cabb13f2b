"""JSON Schemas for decisions, in the subset that providers can enforce while decoding."""

from collections.abc import Iterable

from agentturn.contract.base import JsonObject


def text(about: str) -> JsonObject:
    return {"type": "string", "description": about}


def one_of(names: Iterable[str]) -> JsonObject:
    return {"type": "string", "enum": list(names)}


def grade(about: str) -> JsonObject:
    return {"type": "integer", "enum": [0, 1, 2, 3, 4, 5], "description": about}


def list_of(item: JsonObject, about: str) -> JsonObject:
    return {"type": "array", "items": item, "description": about}


def or_null(schema: JsonObject) -> JsonObject:
    return {"anyOf": [schema, {"type": "null"}]}


def record(**fields: JsonObject) -> JsonObject:
    return {"type": "object", "properties": fields, "required": list(fields)}
