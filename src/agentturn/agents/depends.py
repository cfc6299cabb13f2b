"""Dependency injection: parameters that the worker fills in and the model never sees."""

import inspect
from collections.abc import Callable, Mapping
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager
from dataclasses import dataclass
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


def parameters_of(function: Provider) -> Mapping[str, inspect.Parameter]:
    try:
        return inspect.signature(function, eval_str=True).parameters
    except NameError as error:
        raise DefinitionError(
            f"A type hint of {function.__name__!r} cannot be resolved: {error}. "
            "Define or import the type at the top of its module."
        ) from None
    except ValueError:  # a built-in type such as `dict` has no signature
        return {}


def injection_of(parameter: inspect.Parameter) -> Depends | type[TurnContext] | None:
    hint = parameter.annotation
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
        arguments = await self.fill(injections_of(provider))
        if inspect.isasyncgenfunction(provider):
            return await self._stack.enter_async_context(asynccontextmanager(provider)(**arguments))
        if not inspect.isgeneratorfunction(provider):
            return await invoke(provider, **arguments)
        manager = contextmanager(provider)(**arguments)
        value = await invoke(manager.__enter__)

        async def leave(*raised: Any) -> bool:
            return bool(await invoke(manager.__exit__, *raised))

        self._stack.push_async_exit(leave)
        return value
