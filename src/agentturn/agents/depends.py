"""Dependency injection: parameters that the worker fills in and the model never sees."""

import inspect
from collections.abc import Callable, Mapping
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Annotated, Any, get_args, get_origin

from agentturn.agents.context import ToolContext, TurnContext
from agentturn.agents.invoke import invoke
from agentturn.contract.errors import DefinitionError

Provider = Callable[..., Any]


@dataclass(frozen=True)
class Depends:
    """Marks a parameter, as in `db: Annotated[Database, Depends(open_database)]`.

    The provider may be sync, async or a generator, and may have dependencies of its own.
    """

    provider: Provider

    def __post_init__(self) -> None:
        if not callable(self.provider):
            raise DefinitionError(
                f"Depends needs a function, not a {type(self.provider).__name__}. "
                "Write Depends(provider), without calling it."
            )
        if inspect.isfunction(self.provider):
            for name, p in parameters_of(self.provider).items():
                is_optional = p.default is not p.empty or p.kind in (
                    p.VAR_KEYWORD,
                    p.VAR_POSITIONAL,
                )
                if not (is_optional or injection_of(p)):
                    raise DefinitionError(
                        f"Nothing fills in the parameter {name!r} of the provider "
                        f"{self.provider.__name__!r}. Give it Depends, ToolContext or a default."
                    )


def parameters_of(function: Provider) -> Mapping[str, inspect.Parameter]:
    try:
        return inspect.signature(function, eval_str=True).parameters
    except NameError as error:
        raise DefinitionError(
            f"A type hint of {getattr(function, '__name__', function)!r} is unknown: {error}. "
            "Define or import the type at the top of its module."
        ) from None
    except ValueError:  # a built-in type such as `dict` has no signature
        return {}


def injection_of(parameter: inspect.Parameter) -> Depends | type[TurnContext] | None:
    hint = getattr(parameter.annotation, "__value__", parameter.annotation)  # a `type` alias
    if hint in (ToolContext, TurnContext, ToolContext | None):
        return TurnContext
    marks = (*(get_args(hint) if get_origin(hint) is Annotated else ()), parameter.default)
    return next((mark for mark in marks if isinstance(mark, Depends)), None)


Injections = Mapping[str, Depends | type[TurnContext]]


def injections_of(function: Provider) -> Injections:
    found = {name: injection_of(p) for name, p in parameters_of(function).items()}
    return {name: injection for name, injection in found.items() if injection}


class Injector:
    """Resolves one call's dependencies, each provider once. `stack` closes the generators."""

    def __init__(
        self, ctx: ToolContext, overrides: Mapping[Provider, Provider], stack: AsyncExitStack
    ) -> None:
        self._ctx = ctx
        self._overrides = overrides
        self._stack = stack
        self._values: dict[Provider, Any] = {}

    async def fill(self, injections: Injections) -> dict[str, Any]:
        return {
            name: await self._value(needed.provider) if isinstance(needed, Depends) else self._ctx
            for name, needed in injections.items()
        }

    async def _value(self, provider: Provider) -> Any:
        if provider not in self._values:
            self._values[provider] = await self._provide(self._overrides.get(provider, provider))
        return self._values[provider]

    async def _provide(self, provider: Provider) -> Any:
        made = await invoke(provider, **await self.fill(injections_of(provider)))
        manager: Any = made
        if inspect.isasyncgen(made):
            manager = asynccontextmanager(lambda: made)()
        elif inspect.isgenerator(made):
            manager = contextmanager(lambda: made)()
        elif not yields(inspect.unwrap(provider)):  # else it is under @contextmanager already
            return made
        if hasattr(manager, "__aenter__"):
            value, leave = await manager.__aenter__(), manager.__aexit__
        else:
            value, leave = await invoke(manager.__enter__), partial(invoke, manager.__exit__)

        async def close(*raised: Any) -> None:
            """Returns nothing, so that a provider cannot make a failure look like a success."""
            await leave(*raised)

        self._stack.push_async_exit(close)
        return value


def yields(function: Provider) -> bool:
    return inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function)
