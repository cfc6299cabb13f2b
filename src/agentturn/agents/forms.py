"""Forms: structured input that a turn asks a person for."""

from typing import Any, Generic
from weakref import WeakSet

from typing_extensions import TypeVar

from agentturn.agents.adapters import with_root
from agentturn.agents.shape import Shape
from agentturn.contract.base import JsonObject
from agentturn.contract.errors import DefinitionError

Values = TypeVar("Values", default=JsonObject)


class Form(Generic[Values]):
    """A form, declared by a pydantic model or a JSON Schema.

    List it in an agent's `forms` for the model to ask for, or read it in a tool with `ctx.form`.
    """

    def __init__(self, name: str, fields: type[Values] | JsonObject, description: str = "") -> None:
        self.name = name
        self.shape = Shape(fields, f"The form {name!r}")
        if self.shape.schema.get("type", "object") != "object" or not self.shape.schema:
            raise DefinitionError(f"The form {name!r} must describe an object with named fields.")
        self.description: str = description or self.shape.schema.get("description") or name
        _defined.add(self)


class FormRequired(Exception):
    """Raised by `ctx.form`. The tool runs again from its start once the form is filled in."""

    def __init__(self, form: Form[Any], message: str, kind: str = "form") -> None:
        super().__init__(message)
        self.form = form
        self.kind = kind


_defined: WeakSet[Form[Any]] = WeakSet()


def shape_of_form(name: str | None, schema: JsonObject) -> Shape:
    """The form's own shape, with its validators, if this process defines it. Else the schema's."""
    schema = with_root(schema)  # an earlier release stored a recursive form's as a `$ref`
    known = (form.shape for form in list(_defined) if form.name == name)
    return next((s for s in known if s.schema == schema), None) or Shape(schema, "The form")
