"""Tools: the functions that a model may call."""

import inspect
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import timedelta
from functools import cached_property, partial
from typing import (
    Any,
    Concatenate,
    Generic,
    ParamSpec,
    Self,
    TypeAlias,
    TypedDict,
    Unpack,
    cast,
    overload,
)

from typing_extensions import TypeVar

from agentturn.agents.approval import Approval, Ruling
from agentturn.agents.context import Call, ToolContext
from agentturn.agents.control import Delegate
from agentturn.agents.schema.hints import bound_keywords, layers, return_of, union_members
from agentturn.agents.schema.shape import Shape
from agentturn.agents.schema.signature import read_signature
from agentturn.agents.tools.arguments import Arguments
from agentturn.agents.tools.depends import Injections, injections_of, open_parameters, yields
from agentturn.agents.tools.form_parameters import forms_of
from agentturn.agents.tools.forms import Form
from agentturn.agents.tools.undo import UndoSignature
from agentturn.contract.base import JsonObject
from agentturn.contract.errors import DefinitionError
from agentturn.contract.policy import YEARS_100, Retry
from agentturn.models.base import ToolSpec

NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_-]{0,63}")
NAME_RULE = "use up to 64 letters, digits, _ or -, and start with a letter"

# A tool is generic in its whole function. Were it generic in the parameters, mypy would take a list
# of two different tools for a list of `object`.
Function = TypeVar("Function", default=Any, covariant=True)
Decorated = TypeVar("Decorated", bound=Callable[..., Any])
Params = ParamSpec("Params")
Result = TypeVar("Result")
Instance = TypeVar("Instance")
UndoFunction: TypeAlias = (
    Callable[Concatenate[ToolContext, Call, Any, ...], object]
    | Callable[Concatenate[Any, ToolContext, Call, Any, ...], object]  # a method, with its `self`
)


class ToolOptions(TypedDict, total=False):
    """The keywords of `@tool`. Each sets the `Tool` field of the same name."""

    approval: Approval
    read_only: bool
    idempotent: bool
    local: bool
    final: bool
    background: bool
    ephemeral: int | None
    timeout: timedelta
    retry: Retry | None
    task_queue: str | None
    examples: Sequence[JsonObject]
    undo: UndoFunction | None


@dataclass(frozen=True, kw_only=True, eq=False)
class Tool(Generic[Function]):
    """Made by `@tool` or `Tool.from_schema`. Calling it calls the function.

    It keeps the function's parameters and return type. As a hint, a plain `Tool` means any tool.
    """

    name: str
    """What the model calls it."""
    description: str
    """Tells the model what it does."""
    approval: Approval = False
    """`True` to always ask a person, or a policy."""
    read_only: bool = False
    """Changes nothing, so it may be repeated and may run beside other such calls."""
    idempotent: bool = False
    """Safe to run again with the same idempotency key, even when it needed approval."""
    local: bool = False
    """Runs as a local activity. For read-only tools that take milliseconds."""
    final: bool = False
    """Its result is the turn's answer."""
    background: bool = False
    """The turn goes on without its result, which comes to the conversation as a follow-up."""
    ephemeral: int | None = None
    """The model sees only this many of its latest results."""
    timeout: timedelta = timedelta(minutes=10)
    """How long a call may run."""
    retry: Retry | None = None
    """How a call that raises is tried again. By default, as the policy's `tool_retry` says."""
    task_queue: str | None = None
    """Runs it on the workers of another task queue."""
    examples: Sequence[JsonObject] = ()
    """Sample arguments, for models without native tool calls."""
    undo: Callable[..., Any] | None = None
    """Takes `(ctx, call, result)`, and reverses a call that succeeded if the turn ends badly."""

    _function: Callable[..., Any] = field(repr=False)
    _shape: Shape = field(repr=False)
    _injections: Injections = field(repr=False)
    _forms: Mapping[str, Form[Any]] = field(default_factory=dict, repr=False)
    """The parameters that a person fills in, in order."""
    _free: bool = field(default=False, repr=False)
    """The runtime's own tools are not counted as tool calls, nor put to the agent's policy."""
    _from_schema: bool = field(default=False, repr=False)
    _origin: str | None = field(default=None, repr=False)
    """Which tool of which server it is, since its name may mean another tool after a wait."""
    _has_namesake: bool = field(default=False, repr=False)
    """Another tool of its server clashed with this name, and was given a different one."""
    _undo_signature: UndoSignature | None = field(default=None, repr=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "__wrapped__", self._function)  # so that it has its signature
        faults = {
            f"its name is not one that providers accept: {NAME_RULE}": not NAME.fullmatch(
                self.name
            ),
            "approval must be True, Allow(), Deny(), Ask() or a function": not (
                isinstance(self.approval, bool | Ruling) or callable(self.approval)
            ),
            "local=True needs read_only=True and no task_queue": self.local
            and (not self.read_only or self.task_queue),
            "timeout must be a positive timedelta, of 100 years at most": not (
                isinstance(self.timeout, timedelta)
                and 0 < self.timeout.total_seconds() <= YEARS_100
            ),
            "retry must be a Retry, such as Retry(retries=3)": not isinstance(
                self.retry, Retry | None
            ),
            "a background tool cannot be final, since its result comes later": self.background
            and self.final,
            "ephemeral must be at least 1": self.ephemeral is not None and self.ephemeral < 1,
        }
        for fault, found in faults.items():
            if found:
                raise DefinitionError(f"The tool {self.name!r} cannot work: {fault}.")
        if self.undo is not None and not (
            self._undo_signature and self._undo_signature.is_for(self.undo, self._function)
        ):
            is_method = _is_method(self.undo) and _is_method(self._function)
            undo = self.undo.__get__(object()) if is_method else self.undo
            signature = UndoSignature(undo, self._function, self.name)
            object.__setattr__(self, "_undo_signature", signature)

    @classmethod
    def from_schema(
        cls,
        name: str,
        description: str,
        parameters: JsonObject,
        function: Callable[..., Any],
        **options: Unpack[ToolOptions],
    ) -> Self:
        """A tool built in code. `function` gets the valid arguments as keywords."""
        shape = Shape(parameters, f"The schema of the tool {name!r}")
        if shape.schema.get("type") != "object":
            raise DefinitionError(f'The schema of the tool {name!r} needs "type": "object".')
        if forms := forms_of(function, name):
            raise DefinitionError(
                f"The tool {name!r} is built from a schema, so it cannot have the form parameter "
                f"{min(forms)!r}. Define it with @tool."
            )
        return cls(
            name=name,
            description=description,
            _function=function,
            _shape=shape,
            _injections=injections_of(function),
            _from_schema=True,
            **options,
        )

    def __call__(
        self: "Tool[Callable[Params, Result]]", *args: Params.args, **kwargs: Params.kwargs
    ) -> Result:
        return cast(Result, self._function(*args, **kwargs))

    @overload
    def __get__(self, instance: None, owner: type | None = None) -> Self: ...
    @overload
    def __get__(
        self: "Tool[Callable[Concatenate[Instance, Params], Result]]",
        instance: Instance,
        owner: type | None = None,
    ) -> "Tool[Callable[Params, Result]]": ...
    @overload
    def __get__(self, instance: object, owner: type | None = None) -> Self: ...
    def __get__(self, instance: object, owner: type | None = None) -> "Tool":
        """Read from an object, a tool that is a method is bound to it, and so is its undo."""
        if instance is None or not _is_method(self._function):
            return self
        undo = self.undo
        if undo and _is_method(undo):
            undo = undo.__get__(instance, owner)
        return replace(self, _function=self._function.__get__(instance, owner), undo=undo)

    @cached_property
    def _delegates(self) -> bool:
        """Without a return type it may, and its child must not find the budget given away."""
        returned = return_of(self._function)
        is_unknown = returned.declared.annotation is returned.declared.empty
        return is_unknown or Delegate in union_members(returned.hint)

    @cached_property
    def spec(self) -> ToolSpec:
        """The tool as the model sees it."""
        return ToolSpec(self.name, self.description, self._shape.schema, self.examples)

    @cached_property
    def _arguments(self) -> Arguments:
        if not self._from_schema:
            return Arguments(self._shape, self._forms)
        # A schema's own `default` is not filled in: to its reader, a value that is left out may
        # mean something else than that value, as in an update.
        named = self._shape.schema.get("properties", {})
        declared = (p.declared for p in open_parameters(self._function).values())
        defaults = tuple(
            (p.name, p.default)
            for p in declared
            if p.default is not p.empty and p.name in named and p.name not in self._injections
        )
        fixed = frozenset(bound_keywords(self._function) - named.keys())
        return Arguments(self._shape, self._forms, fixed, defaults)


def _is_method(function: Callable[..., Any]) -> bool:
    names = inspect.signature(function).parameters if inspect.isfunction(function) else ()
    return next(iter(names), None) == "self"


@overload
def tool(function: Decorated, /) -> Tool[Decorated]: ...
@overload
def tool(
    *, name: str | None = None, description: str | None = None, **options: Unpack[ToolOptions]
) -> Callable[[Decorated], Tool[Decorated]]: ...
def tool(
    function: Callable[..., Any] | None = None,
    /,
    *,
    name: str | None = None,
    description: str | None = None,
    **options: Unpack[ToolOptions],
) -> Tool | Callable[[Callable[..., Any]], Tool]:
    """Make a tool of a function or method. Its schema comes from its type hints and docstring."""

    def define(function: Callable[..., Any]) -> Tool:
        base = next((layer for layer in layers(function) if isinstance(layer, Tool)), None)
        called = name or _name_of(function)
        if not (called and callable(function)):
            raise DefinitionError(
                f"{function!r} is not a named function. Name a tool with @tool(name=...)."
            )
        if unknown := options.keys() - ToolOptions.__optional_keys__:
            raise DefinitionError(
                f"The tool {called!r} has no option {min(unknown)!r}. "
                f"The options: {', '.join(ToolOptions.__annotations__)}."
            )
        if yields(function):
            raise DefinitionError(f"The tool {called!r} must return its result, not yield it.")
        bound = function.__get__(object()) if _is_method(function) else function
        forms = forms_of(bound, called)
        if base and base._from_schema:
            documented, shape = "", _without(base._shape.schema, bound_keywords(function), called)
        else:
            documented, shape = _read(bound, called, forms)
        made: dict[str, Any] = {
            "name": called,
            "description": description or (base.description if base else documented),
            "_function": function,
            "_shape": shape,
            "_injections": injections_of(bound),
            "_forms": forms,
            **options,
        }
        return replace(base, **made) if base else Tool(**made)  # a tool keeps its approval rule

    return define if function is None else define(function)


def _name_of(function: Callable[..., Any]) -> str | None:
    if isinstance(function, Tool):
        return function.name
    name: str | None = getattr(function, "__name__", None)
    return name or (_name_of(function.func) if isinstance(function, partial) else None)


def _read(
    function: Callable[..., Any], name: str, forms: Mapping[str, Form[Any]]
) -> tuple[str, Shape]:
    description, arguments = read_signature(function, name, forms)
    shape = Shape(arguments, f"The tool {name!r}")
    for schema in (shape.schema, *shape.schema["properties"].values()):
        schema.pop("title", None)  # pydantic's titles repeat the names, and cost tokens
    return description, shape


def _without(schema: JsonObject, fixed: set[str], name: str) -> Shape:
    properties = {k: v for k, v in schema.get("properties", {}).items() if k not in fixed}
    required = [key for key in schema.get("required", ()) if key not in fixed]
    return Shape(schema | {"properties": properties, "required": required}, f"The tool {name!r}")


def tools_of(instance: object) -> list[Tool]:
    """The `@tool` methods of an object, bound to it."""
    methods = inspect.getmembers_static(type(instance), lambda member: isinstance(member, Tool))
    if not methods:
        raise DefinitionError(f"{type(instance).__name__} has no method marked with @tool.")
    return [getattr(instance, name) for name, _ in methods]
