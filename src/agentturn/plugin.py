"""Adds the runtime to a Temporal worker."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import replace
from datetime import timedelta
from functools import partial
from importlib import import_module
from typing import TypedDict

from temporalio.client import Client
from temporalio.plugin import SimplePlugin
from temporalio.service import RPCError
from temporalio.worker import Worker, WorkerConfig, WorkflowRunner
from temporalio.worker.workflow_sandbox import SandboxedWorkflowRunner

from agentturn.activities.lifecycle.queue_watch import watching_queues
from agentturn.activities.register import activities
from agentturn.activities.runtime.agents import AnyAgent, Loader, Registry
from agentturn.activities.runtime.attempts import Attempts
from agentturn.activities.runtime.heartbeats import heartbeating
from agentturn.activities.runtime.listeners import Listener, Listeners
from agentturn.activities.runtime.runtime import ACTIVITY_SLOTS, ConcurrencyLimit, Runtime
from agentturn.agents.middleware import Middleware
from agentturn.agents.tools.depends import Provider
from agentturn.contract.errors import DefinitionError
from agentturn.contract.internal.names import SEARCH_ATTRIBUTES
from agentturn.contract.internal.payloads import Tuning
from agentturn.contract.limits import MB
from agentturn.contract.records import AgentRecord
from agentturn.journal import pairing
from agentturn.journal.db.errors import JournalDown
from agentturn.journal.journal import Journal
from agentturn.journal.turns import hosted_agents
from agentturn.journal.turns.transcripts import TranscriptCache
from agentturn.local_workers import taking_turns
from agentturn.models.prices import Price, Prices
from agentturn.settings import Settings
from agentturn.temporal_checks import check_server, with_encoded_failures
from agentturn.workflows.delivery import Delivery
from agentturn.workflows.runner import TurnRunner
from agentturn.workflows.versioning import UPGRADING
from agentturn.workflows.workflow import AgentTurn

_SDK_DEFAULT_SLOTS = 100


class PluginOptions(TypedDict, total=False):
    """The keywords of `AgentTurnPlugin`, for the functions that pass them on."""

    loader: Loader | None
    database_url: str | None
    middleware: Sequence[Middleware]
    listeners: Sequence[Listener]
    overrides: Mapping[Provider, Provider] | None
    prices: Mapping[str, Price] | None
    max_model_calls: int | None
    max_tool_calls: int | None
    telemetry: bool
    heartbeat_timeout: timedelta
    max_history_events: int
    transcript_cache_mb: int


class AgentTurnPlugin(SimplePlugin):
    """Give it to a `Worker` in `plugins`. It needs no other workflows, activities or settings.

    Args:
        agents: The agents and teams to host. Of several versions, the last is the default.
        loader: Supplies others at run time: `(name, version)` to an agent, or to `None`.
            `version` is `None` when a new turn asks for the default.
        database_url: The journal. `AGENTTURN_DATABASE_URL` by default.
        middleware: For all agents. At equal priority it is outside an agent's own.
        listeners: Functions that get each event that this worker writes.
        overrides: Providers to use in place of those that tools name in `Depends`.
        prices: By a model's name. They add to those of genai-prices, or override them.
        max_model_calls: How many steps this worker takes at once.
        max_tool_calls: How many tools it runs at once.
        telemetry: Make OpenTelemetry spans and metrics, for the process's global providers.
        heartbeat_timeout: How long a worker may be silent before its work moves to another.
            A longer one means fewer heartbeats, which Temporal Cloud bills.
        max_history_events: The length of history at which a turn continues as new.
        transcript_cache_mb: The memory for transcripts. What does not fit is read at each step.
    """

    def __init__(
        self,
        agents: Iterable[AnyAgent] = (),
        *,
        loader: Loader | None = None,
        database_url: str | None = None,
        middleware: Sequence[Middleware] = (),
        listeners: Sequence[Listener] = (),
        overrides: Mapping[Provider, Provider] | None = None,
        prices: Mapping[str, Price] | None = None,
        max_model_calls: int | None = None,
        max_tool_calls: int | None = None,
        telemetry: bool = False,
        heartbeat_timeout: timedelta = timedelta(seconds=15),
        max_history_events: int = 2000,
        transcript_cache_mb: int = 64,
    ) -> None:
        super().__init__(
            "agentturn", workflows=[AgentTurn, Delivery], workflow_runner=_with_passthrough
        )
        if not 20 <= max_history_events <= 20_000 or heartbeat_timeout < timedelta(seconds=1):
            raise DefinitionError(
                "max_history_events must be from 20 to 20,000, and heartbeat_timeout 1 s or more."
            )
        if any(limit is not None and limit < 1 for limit in (max_model_calls, max_tool_calls)):
            raise DefinitionError("max_model_calls and max_tool_calls must be 1 or more, or None.")
        if transcript_cache_mb < 0:
            raise DefinitionError("transcript_cache_mb must be 0 or more.")
        if telemetry:
            import_module("agentturn.otel")  # says what to install, if anything is missing
        registry, price_list = Registry(agents, loader), Prices(prices)
        registry.check_handoffs()
        url = database_url or Settings().database_url

        def build(
            client: Client, cached_turns: int, tool_slots: int | None, slots: int
        ) -> tuple[Runtime, Listeners]:
            codec = client.data_converter.payload_codec
            tell = (lambda events: queues.tell(events)) if listeners or telemetry else None
            journal = Journal(url, codec, tell)
            layers, functions = list(middleware), list(listeners)
            count_given_up = None
            if telemetry:
                from agentturn.otel import calls, turns

                count_given_up = turns.count_given_up
                layers.append(calls.CallTelemetry())
                functions.append(partial(turns.observe, journal))
            queues: Listeners = Listeners(functions)
            runtime = Runtime(
                journal=journal,
                registry=registry,
                middleware=layers,
                overrides=overrides or {},
                prices=price_list,
                tuning=Tuning(
                    heartbeat_seconds=heartbeat_timeout.total_seconds(),
                    history_events=max_history_events,
                    clock_can_move=self._clock_can_move,
                ),
                steps=ConcurrencyLimit(max_model_calls, "max_model_calls"),
                tools=ConcurrencyLimit(max_tool_calls, "max_tool_calls", tool_slots),
                attempts=Attempts(journal),
                activity_slots=slots,
                count_given_up=count_given_up,
                transcripts=TranscriptCache(
                    transcript_cache_mb * MB, max(cached_turns, ACTIVITY_SLOTS)
                ),
            )
            return runtime, queues

        self._build = build
        self._telemetry = telemetry
        self._server_is_temporary = False  # set by `local` for a server that keeps nothing
        self._clock_can_move = False  # set by `local`
        self._hosted: dict[object, tuple[Runtime, Listeners]] = {}

    def configure_worker(self, config: WorkerConfig) -> WorkerConfig:
        config = super().configure_worker(config)
        config["client"] = with_encoded_failures(config["client"])
        runner = config["unsandboxed_workflow_runner"]
        config["unsandboxed_workflow_runner"] = TurnRunner(runner)
        versions = config.get("deployment_config")
        if versions and versions.use_worker_versioning and not versions.default_versioning_behavior:
            config["workflows"] = [UPGRADING.get(known, known) for known in config["workflows"]]
        tool_slots = _tool_slots(config)
        slots = config.get("max_concurrent_activities") or ACTIVITY_SLOTS
        cached_turns = config["max_cached_workflows"]
        runtime, listeners = self._build(config["client"], cached_turns, tool_slots, slots)
        own = activities(runtime)
        # One plugin may serve several workers. `run_worker` tells them apart by their activities.
        self._hosted[own[0]] = runtime, listeners
        config["activities"] = [*config.get("activities", ()), *own]
        return config

    async def run_worker(self, worker: Worker, next: Callable[[Worker], Awaitable[None]]) -> None:
        hosted = worker.config(active_config=True)["activities"]
        [(runtime, listeners)] = [self._hosted.pop(a) for a in hosted if a in self._hosted]
        async with AsyncExitStack() as stack:
            try:
                await stack.enter_async_context(
                    _worker_resources(worker, runtime, listeners, self._server_is_temporary)
                )
            except BaseException:
                # A worker that never ran cannot shut down, and `async with` would wait for ever.
                # So it runs, but with its polling stopped, since it must take no task.
                with suppress(AttributeError):  # the SDK has no public way to do this
                    worker._bridge_worker.initiate_shutdown()
                stopping = asyncio.create_task(worker.shutdown())
                with suppress(Exception):
                    await next(worker)
                stopping.cancel()
                raise
            if self._telemetry:
                from agentturn.otel.turns import counting_requests

                await stack.enter_async_context(counting_requests(runtime.journal))
            await stack.enter_async_context(runtime.attempts.watching())
            stack.enter_context(heartbeating(worker, runtime.attempts))
            stack.enter_context(taking_turns(worker.client, worker.task_queue))
            await next(worker)


def _tool_slots(config: WorkerConfig) -> int | None:
    """Returns how many activity slots tool calls may hold, which leaves some for model calls.

    Temporal's default is raised only where it limits none of the user's own activities.
    """
    if config.get("tuner"):
        return None
    slots = config.get("max_concurrent_activities")
    if not (slots or config.get("activities") or config.get("activity_executor")):
        slots = config["max_concurrent_activities"] = ACTIVITY_SLOTS
    return max((slots or _SDK_DEFAULT_SLOTS) * 4 // 5, 1)


@asynccontextmanager
async def _worker_resources(
    worker: Worker, runtime: Runtime, listeners: Listeners, is_temporary: bool
) -> AsyncIterator[None]:
    """Check the server, open the journal and announce the agents. Close it all afterwards."""
    client = worker.client
    host = worker.task_queue, worker.config(active_config=True).get("identity") or client.identity
    async with AsyncExitStack() as stack:
        stack.push_async_callback(runtime.journal.close)
        sources = {id(s): s for agent in runtime.registry for s in getattr(agent, "_sources", ())}
        for source in sources.values():
            source._check_settings()
        await check_server(client)
        await pairing.open_paired(
            runtime.journal, client, worker.task_queue, is_temporary=is_temporary
        )
        hosted = [_agent_record(agent) for agent in runtime.registry]
        try:
            await runtime.journal.write(hosted_agents.announce, hosted, host)
        except JournalDown:  # the list may be under a codec or a key that this worker lacks
            await runtime.journal.write(hosted_agents.announce, hosted, host, afresh=True)
        runtime.tuning.searchable = await _has_search_attributes(client)
        for source in sources.values():
            stack.push_async_callback(source.aclose)
        stack.push_async_callback(runtime.drop_held_calls)
        await stack.enter_async_context(listeners.running())
        await stack.enter_async_context(watching_queues(runtime.journal, client))
        yield


def _agent_record(agent: AnyAgent) -> AgentRecord:
    return AgentRecord(
        name=agent.name,
        version=agent.version,
        description=agent.description,
        tools=list(getattr(agent, "_tools", ())),
        client_tools=getattr(agent, "client_tools", False),
        skills=list(agent.profile.skills),
        input_modes=list(agent.profile.input_modes),
        output_modes=list(agent.profile.output_modes),
        has_output_type=agent._output_shape is not None,
    )


async def _has_search_attributes(client: Client) -> bool:
    """A workflow that sets an attribute which the namespace lacks gets stuck, so ask first."""
    try:
        await client.count_workflows(" AND ".join(f"{name}='-'" for name in SEARCH_ATTRIBUTES))
    except RPCError:
        return False
    return True


def _with_passthrough(runner: WorkflowRunner | None) -> WorkflowRunner:
    """Lets users' own workflows import agentturn without loading it anew in their sandbox."""
    if isinstance(runner, SandboxedWorkflowRunner):
        modules = runner.restrictions.with_passthrough_modules("agentturn")
        return replace(runner, restrictions=modules)
    return runner or SandboxedWorkflowRunner()
