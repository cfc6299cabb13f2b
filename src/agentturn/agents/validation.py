"""A JSON Schema validator that knows JavaScript's patterns and decimal steps."""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from fractions import Fraction
from functools import cache, lru_cache
from typing import Any

from jsonschema import Draft202012Validator, FormatChecker, ValidationError, validators
from jsonschema.protocols import Validator
from referencing import Registry
from regress import Regex, RegressError

from agentturn.contract.base import JsonObject

Faults = Iterator[ValidationError]
_STANDARD = Draft202012Validator.VALIDATORS


def validator_of(schema: JsonObject) -> Validator:
    """Raises `SchemaError`."""
    kind = _extended(validators.validator_for(schema, default=Draft202012Validator))
    kind.check_schema(schema, format_checker=kind.FORMAT_CHECKER)
    # With `$schema`, a `$ref` to the root would switch back to the library's own keywords.
    rules = {key: value for key, value in schema.items() if key != "$schema"}
    # An empty registry keeps a `$ref` from being fetched, over the network or from a file.
    validator: Validator = kind(rules, registry=Registry(), format_checker=kind.FORMAT_CHECKER)
    return validator


def matches(pattern: str, text: str) -> bool:
    return _compiled(pattern)(text) is not None


@lru_cache(maxsize=1024)
def _compiled(pattern: str) -> Callable[[str], object]:
    """Python's reading if it has one, since Python programs and servers write for that."""
    with suppress(re.error):
        return re.compile(pattern).search
    with suppress(RegressError):  # `\p{L}` needs Unicode mode, which refuses an escape like `\_`
        return Regex(re.sub(r"\\(.)", _by_number, pattern), "u").find
    return Regex(pattern).find


def _by_number(escape: re.Match[str]) -> str:
    return escape[0] if escape[1].isalnum() else f"\\u{{{ord(escape[1]):x}}}"


@cache
def _extended(kind: Any) -> Any:
    formats = FormatChecker(())
    formats.checkers.update(kind.FORMAT_CHECKER.checkers)
    formats.checks("regex", RegressError)(lambda p: not isinstance(p, str) or bool(_compiled(p)))
    keywords = {
        "pattern": _pattern,
        "patternProperties": _pattern_properties,
        "additionalProperties": _additional_properties,
        "multipleOf": _multiple_of,
    }
    return validators.extend(kind, keywords, format_checker=formats)  # type: ignore[no-untyped-call]


def _pattern(validator: Any, pattern: str, value: Any, schema: JsonObject) -> Faults:
    if isinstance(value, str) and not matches(pattern, value):
        yield ValidationError(f"{value!r} does not match {pattern!r}")


def _pattern_properties(validator: Any, rules: Any, value: Any, schema: JsonObject) -> Faults:
    for name in value if isinstance(value, dict) else ():
        for pattern, rule in rules.items():
            if matches(pattern, name):
                yield from validator.descend(value[name], rule, path=name, schema_path=pattern)


def _additional_properties(validator: Any, rule: Any, value: Any, schema: JsonObject) -> Faults:
    if not isinstance(value, dict):
        return
    patterns = schema.get("patternProperties", {})
    rest = {k: v for k, v in value.items() if not any(matches(p, k) for p in patterns)}
    named = {"properties": schema.get("properties", {})}
    for fault in _STANDARD["additionalProperties"](validator, rule, rest, named):
        if patterns and rule is False:
            fault.message += f". A name may match {' or '.join(map(repr, patterns))}"
        yield fault


def _multiple_of(validator: Any, step: float, value: Any, schema: JsonObject) -> Faults:
    """As the numbers are written. In binary, 19.99 is no multiple of 0.01."""
    if validator.is_type(value, "number") and Fraction(str(value)) % Fraction(str(step)):
        yield ValidationError(f"{value!r} is not a multiple of {step}")
