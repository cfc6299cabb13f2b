"""A scope says whose a turn is: segments joined by `/`, such as `acme/customer-7`."""

import unicodedata
from typing import Annotated

from pydantic import AfterValidator, StringConstraints, TypeAdapter, ValidationError

from agentturn.contract.base import explain
from agentturn.contract.errors import AgentTurnError


def _well_formed(scope: str) -> str:
    if any(unicodedata.category(character) in ("Cc", "Cs") for character in scope):
        raise ValueError("must have no control characters or surrogates")
    if scope and not all(part and part == part.strip() for part in scope.split("/")):
        raise ValueError("must be segments joined by /, none empty or with outer spaces")
    return scope


Scope = Annotated[str, StringConstraints(strict=True, max_length=255), AfterValidator(_well_formed)]
_SCOPE: TypeAdapter[str] = TypeAdapter(Scope)


def checked_scope(scope: object) -> str:
    try:
        return _SCOPE.validate_python(scope)
    except ValidationError as error:
        fault = f"scope is malformed: {explain(error)}"
        raise AgentTurnError(fault, code="invalid_input") from None


def contains(outer: str, scope: str) -> bool:
    """`acme` contains itself and `acme/...`, but not `acme-2`. The empty scope contains all."""
    return not outer or f"{scope}/".startswith(f"{outer}/")


def narrowed(outer: str, scope: str) -> str:
    """`scope`, if it is well formed, is not empty and lies within `outer`."""
    if not checked_scope(scope):
        fault = "scope must not be empty, because the empty scope contains all others."
    elif not contains(outer, scope):
        fault = f"scope {scope!r} lies outside {outer!r}. Give a whole path that starts with that."
    else:
        return scope
    raise AgentTurnError(fault, code="invalid_input")
