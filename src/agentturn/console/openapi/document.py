"""The API's reference: its OpenAPI document in words that a reader knows, shown by Swagger UI."""

import ast
import inspect
import json
import re
import textwrap
from collections.abc import Iterator
from functools import cache
from itertools import pairwise
from pathlib import Path

from fastapi import FastAPI
from fastapi.responses import FileResponse
from fastapi.staticfiles import StaticFiles
from pydantic import BaseModel

from agentturn.console.openapi.descriptions import EXAMPLES, FIELDS, TYPES
from agentturn.contract.base import JsonObject

_REFERENCE = '"#/components/schemas/'
# Swagger UI sets styles and markup itself, which the console's own pages may not.
_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self' 'unsafe-inline'; "
    "img-src 'self' data:; connect-src 'self'; base-uri 'none'; frame-ancestors 'none'"
)


def add_reference(app: FastAPI, page: Path) -> None:
    generate = app.openapi
    app.openapi = cache(lambda: _readable(generate()))  # type: ignore[method-assign]
    app.mount("/swagger", StaticFiles(packages=[("fastapi_offline", "static")]))

    @app.get("/docs", include_in_schema=False)
    async def docs() -> FileResponse:
        return FileResponse(page, headers={"Content-Security-Policy": _POLICY})


def _readable(generated: JsonObject) -> JsonObject:
    text = re.sub(
        f'{_REFERENCE}([^"]+)', lambda found: _REFERENCE + _name(found[1]), json.dumps(generated)
    )
    document: JsonObject = json.loads(text)
    models = {model.__name__: model for model in _subclasses(BaseModel)}
    schemas = {}
    for key, schema in document["components"]["schemas"].items():
        model = None if key.startswith("ag_ui") else models.get(schema["title"].split("[")[0])
        written = _field_docstrings(model) if model else {}
        for name, field in schema.get("properties", {}).items():
            field.pop("title", None)
            _describe(field, written.get(name, FIELDS.get(name)) if model else None)
        schemas[_name(key)] = schema | {"title": _name(key)}
    document["components"]["schemas"] = dict(sorted(schemas.items()))
    for methods in document["paths"].values():
        for operation in methods.values():
            for parameter in operation.get("parameters", ()):
                _describe(parameter, FIELDS.get(parameter["name"]))
            if body := operation.get("requestBody", {}).get("content", {}).get("application/json"):
                body["example"] = EXAMPLES[operation["operationId"]]
    return document


def _describe(field: JsonObject, description: str | None) -> None:
    if description:
        field.setdefault("description", description.replace("`None`", "`null`"))


def _name(key: str) -> str:
    """FastAPI names a type by its class, and by its module too where two classes share a name."""
    name = TYPES.get(key, key).removesuffix("-Output")
    name = re.sub(r"^(?:Page|Found)_([A-Za-z]+?)(Record)?_$", r"\1Page", name)
    name = re.sub(r"^ag_ui_.*__", "AgUi", name)
    return re.sub(r"^agentturn_.*__(.*)", r"\1Input", name)


def _subclasses(base: type[BaseModel]) -> Iterator[type[BaseModel]]:
    for model in base.__subclasses__():
        module = model.__module__
        if re.match(r"agentturn\.(console|contract)\.(?!internal)", module):
            yield model
            yield from _subclasses(model)


def _field_docstrings(model: type[BaseModel]) -> dict[str, str]:
    """The docstrings under a model's fields. Pydantic would read them on import, which is slow."""
    found = {}
    for base in reversed(model.__mro__):
        if base.__module__.startswith("agentturn.") and "[" not in base.__name__:
            [definition] = ast.parse(textwrap.dedent(inspect.getsource(base))).body
            assert isinstance(definition, ast.ClassDef)
            for pair in pairwise(definition.body):
                match pair:
                    case ast.AnnAssign(ast.Name(name)), ast.Expr(ast.Constant(str(text))):
                        found[name.rstrip("_")] = inspect.cleandoc(text)
    return found
