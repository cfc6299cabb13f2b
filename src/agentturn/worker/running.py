"""Runs a worker until it is told to stop, and lets it finish what it has begun."""

import asyncio
import gc
import os
import sys
from collections.abc import AsyncIterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AsyncExitStack, asynccontextmanager
from datetime import timedelta
from typing import Any, NoReturn, Unpack

from temporalio.worker import Worker

from agentturn.activities.runtime.agents import AnyAgent
from agentturn.activities.runtime.runtime import ACTIVITY_SLOTS
from agentturn.client.client import TurnClient
from agentturn.connection import temporal_client
from agentturn.contract.errors import AgentTurnError
from agentturn.log import log
from agentturn.plugin import AgentTurnPlugin, PluginOptions
from agentturn.redaction import describe
from agentturn.settings import WorkerSettings
from agentturn.terminal.program import reporting, run_main, until_stopped
from agentturn.worker.discovery import agents_in
from agentturn.worker.health import check_namespace, health_endpoint
from agentturn.worker.logs import configure_logs

# How long a turn waits for the worker that has it cached, before any other may take it.
_STICKY_TIMEOUT = timedelta(seconds=3)
# After the drain, an approved call that is still running gets 20 s more.
_SECONDS_AFTER_DRAIN = 25


def run_worker(
    *agents: AnyAgent | str,
    workflows: Sequence[type] = (),
    activities: Sequence[Any] = (),
    **options: Unpack[PluginOptions],
) -> NoReturn:
    """Run a worker, as `agentturn worker` does, until Ctrl-C or SIGTERM. It then ends the process.

    Args:
        agents: Agents and teams, or the files, modules and packages that define them.
        workflows: Your own, for the same worker.
        activities: Your own, for the same worker.
        options: For `AgentTurnPlugin`.
    """
    with reporting():
        settings = WorkerSettings.read(database_url=options.pop("database_url", None))
        serve(settings, agents, workflows=workflows, activities=activities, **options)


def serve(settings: WorkerSettings, sources: Sequence[AnyAgent | str], **options: Any) -> NoReturn:
    configure_logs(settings.log_format, settings.log_level)
    agents = agents_in(sources)

    async def main() -> None:
        turns = TurnClient(
            await temporal_client(),
            task_queue=settings.task_queue,
            database_url=settings.database_url,
        )
        async with turns, running_worker(turns, agents, settings, **options):
            _tune_interpreter()
            await until_stopped()

    seconds = settings.drain_seconds + _SECONDS_AFTER_DRAIN
    run_main(main(), stop_seconds=seconds, loop_factory=_new_loop)


def _new_loop() -> asyncio.AbstractEventLoop:
    """Temporal's SDK takes one task at a time, so a quicker loop starts activities sooner."""
    if sys.platform == "win32":
        return asyncio.new_event_loop()
    import uvloop

    return uvloop.new_event_loop()


def _tune_interpreter() -> None:
    """These settings hold for the whole process, so the plugin must not make them."""
    # A collection stalls every stream. So it skips the loaded modules, and is rare.
    gc.freeze()
    gc.set_threshold(50_000, 10, 10)
    # After each statement, a journal thread may wait this long for the interpreter's lock.
    sys.setswitchinterval(0.001)


@asynccontextmanager
async def running_worker(
    turns: TurnClient,
    agents: Sequence[AnyAgent],
    settings: WorkerSettings,
    *,
    workflows: Sequence[type] = (),
    activities: Sequence[Any] = (),
    **options: Any,
) -> AsyncIterator[None]:
    """A worker that is polling when the block begins, and is drained when it ends."""
    await check_namespace(turns.temporal)
    shared = {"database_url", "transcript_cache_mb", "max_model_calls", "max_tool_calls"}
    heartbeat = {"heartbeat_timeout": timedelta(seconds=settings.heartbeat_seconds)}
    options = settings.model_dump(include=shared) | heartbeat | options
    async with AsyncExitStack() as stack:
        if _exports_telemetry():
            from agentturn.otel import exporting

            stack.enter_context(exporting())
            options["telemetry"] = True
        worker = Worker(
            turns.temporal,
            task_queue=turns.task_queue,
            workflows=workflows,
            activities=activities,
            plugins=[AgentTurnPlugin(agents, **options)],
            activity_executor=ThreadPoolExecutor(ACTIVITY_SLOTS),
            max_concurrent_activities=ACTIVITY_SLOTS,
            max_cached_workflows=settings.max_cached_workflows,
            sticky_queue_schedule_to_start_timeout=_STICKY_TIMEOUT,
            graceful_shutdown_timeout=timedelta(seconds=settings.drain_seconds),
        )
        ready, about = asyncio.Event(), {"task_queue": turns.task_queue}
        if settings.health_port is not None:
            where = settings.health_host, settings.health_port
            health = health_endpoint(turns, lambda: ready.is_set() and worker.is_running, *where)
            about["health"] = await stack.enter_async_context(health)
        stack.callback(log.info, "worker stopped")
        await stack.enter_async_context(_polling(worker))
        log.info("worker ready", agents=" ".join(f"{a.name}@{a.version}" for a in agents), **about)
        ready.set()
        stack.callback(ready.clear)
        yield


@asynccontextmanager
async def _polling(worker: Worker) -> AsyncIterator[None]:
    """Unlike `async with worker`, it reports a failure even when the block ends quietly."""
    task, running = asyncio.current_task(), asyncio.create_task(worker.run())
    assert task

    def interrupt(_: object) -> None:
        task.cancel()

    running.add_done_callback(interrupt)
    try:
        while not worker.is_running:
            await asyncio.sleep(0.01)
        yield
    finally:
        running.remove_done_callback(interrupt)
        stopping = asyncio.create_task(worker.shutdown())
        try:
            await running
        except RuntimeError as error:
            raise AgentTurnError(f"The worker failed. {describe(error)}") from None
        finally:
            stopping.cancel()


def _exports_telemetry() -> bool:
    names = (f"OTEL_EXPORTER_OTLP_{signal}ENDPOINT" for signal in ("", "TRACES_", "METRICS_"))
    return any(os.environ.get(name) for name in names)
