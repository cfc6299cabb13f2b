"""The shape of a value, declared by a Python type or by a JSON Schema."""

import json
from collections.abc import Mapping
from typing import Any, cast

from jsonschema import Draft202012Validator, SchemaError, exceptions, validators
from pydantic import PydanticUserError, TypeAdapter, ValidationError
from pydantic_core import ErrorDetails
from referencing import Registry

from agentturn.agents.adapters import adapter_for, with_root
from agentturn.contract.base import JsonObject, preview
from agentturn.contract.errors import DefinitionError

_FORMS = {
    "date_from_datetime_parsing": "date, written as 2027-01-31",
    "datetime_from_date_parsing": "date and time, written as 2027-01-31T14:30",
    "time_parsing": "time, written as 14:30",
}


class Invalid(ValueError):
    """A value does not fit its shape. `errors` has each fault under its dotted path."""

    def __init__(self, errors: dict[str, str]) -> None:
        self.errors = {preview(at): preview(fault, 300) for at, fault in list(errors.items())[:20]}
        super().__init__(
            "; ".join(f"{at}: {fault}".removeprefix(": ") for at, fault in self.errors.items())
        )


class Shape:
    def __init__(self, declared: Any, owner: str) -> None:
        self._adapter: TypeAdapter[Any] | None = None
        try:
            if isinstance(declared, Mapping):
                self.schema: JsonObject = with_root(dict(declared))
                kind = validators.validator_for(self.schema, default=Draft202012Validator)
                kind.check_schema(self.schema)
                # An empty registry keeps a `$ref` from being fetched over the network.
                self._validator = kind(
                    self.schema, registry=Registry(), format_checker=kind.FORMAT_CHECKER
                )
            else:
                self._adapter = adapter_for(declared)
                self.schema = with_root(self._adapter.json_schema())
        except SchemaError as error:
            raise DefinitionError(f"{owner} is not a valid JSON Schema: {error.message}") from None
        except PydanticUserError as error:
            raise DefinitionError(
                f"{owner} has no JSON Schema: {error.message.splitlines()[0]}"
            ) from None

    def parse(self, value: Any) -> Any:
        """JSON data as its real type. Raises `Invalid`."""
        if self._adapter is None:
            if errors := dict(self._faults(value)):
                raise Invalid(errors)
            return value
        try:
            return self._adapter.validate_json(json.dumps(value))
        except ValidationError as error:
            raise Invalid({_path(e["loc"]): _message(e) for e in error.errors()}) from None

    def _faults(self, value: Any) -> list[tuple[str, str]]:
        faults = []
        for error in map(_most_telling, self._validator.iter_errors(value)):
            if error.validator == "required":
                wanted, given = cast(Any, error.validator_value), cast(Any, error.instance)
                missing = [name for name in wanted if name not in given]
                faults += [
                    (_path([*error.absolute_path, name]), "Field required") for name in missing
                ]
            else:
                faults.append((_path(error.absolute_path), error.message))
        return faults


def _most_telling(error: exceptions.ValidationError) -> exceptions.ValidationError:
    """Within `anyOf`, the fault of the likeliest branch."""
    return exceptions.best_match([error]) or error


def _message(fault: ErrorDetails) -> str:
    """Pydantic says which character of a date it could not read, and not how to write one."""
    form = _FORMS.get(fault["type"])
    return f"Input should be a valid {form}" if form else fault["msg"]


def _path(steps: Any) -> str:
    return ".".join(map(str, steps))
