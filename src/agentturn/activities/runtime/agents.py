"""The agents that a worker hosts."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeAlias

from agentturn.agents.definition import Definition
from agentturn.agents.handoffs import check_output
from agentturn.agents.invoke import MaybeAwaitable, invoke
from agentturn.contract.errors import AgentTurnError, DefinitionError
from agentturn.contract.internal.names import UNKNOWN_AGENT

AnyAgent: TypeAlias = Definition[Any]
Loader: TypeAlias = Callable[[str, str | None], MaybeAwaitable[AnyAgent | None]]


class Registry:
    def __init__(self, agents: Iterable[AnyAgent], loader: Loader | None) -> None:
        self._loader = loader
        self._versions: dict[str, dict[str, AnyAgent]] = {}  # the last of each is the default
        listed = list(agents)
        for agent in listed:
            if not isinstance(agent, Definition):
                raise DefinitionError(f"{agent!r} is not an Agent or a Team.")
        for agent in [*_helpers_of(listed, set()), *listed]:
            versions = self._versions.setdefault(agent.name, {})
            if versions.pop(agent.version, agent) is not agent:
                raise DefinitionError(
                    f"Two agents are named {agent.name!r} with version {agent.version!r}. "
                    "Rename one, or give it another version."
                )
            versions[agent.version] = agent

    def __iter__(self) -> Iterator[AnyAgent]:
        return (agent for versions in self._versions.values() for agent in versions.values())

    def check_handoffs(self) -> None:
        """A mistyped name would otherwise show only when a model hands off."""
        for agent in self:
            for name in (to for to in getattr(agent, "handoffs", ()) if isinstance(to, str)):
                if versions := self._versions.get(name):
                    check_output(agent, versions[next(reversed(versions))])
                elif not self._loader:
                    raise DefinitionError(
                        f"{agent.name!r} hands off to {name!r}, which is not hosted with it. "
                        f"Host it too. The known agents: {', '.join(sorted(self._versions))}."
                    )

    async def get(self, name: str, version: str | None, *, pinned: bool = False) -> AnyAgent:
        versions = self._versions.get(name, {})
        if agent := versions.get(version or next(reversed(versions), "")):
            return agent
        if self._loader and (agent := await invoke(self._loader, name, version)):
            return _checked(agent, name, version)
        if versions or pinned:
            here = f" This worker has: {', '.join(versions)}." if versions else ""
            which = f"version {version} of " if version else ""
            raise AgentTurnError(
                f"Waiting for a worker that hosts {which}the agent {name!r}.{here}",
                code="version_missing",
            )
        known = ", ".join(sorted(self._versions)) or "none"
        raise AgentTurnError(
            f"No worker hosts an agent named {name!r}. The known agents: {known}.",
            code=UNKNOWN_AGENT,
        )


def _checked(agent: object, name: str, version: str | None) -> AnyAgent:
    if isinstance(agent, Definition) and agent.name == name and version in (None, agent.version):
        return agent
    raise DefinitionError(
        f"Asked for {name!r}, version {version or 'any'}, the loader returned something else. "
        "Return that agent, or None."
    )


def _helpers_of(agents: Iterable[AnyAgent], seen: set[AnyAgent]) -> Iterator[AnyAgent]:
    for agent in agents:
        if agent not in seen:
            seen.add(agent)
            yield from _helpers_of(agent._helpers(), seen)
            yield from agent._helpers()
