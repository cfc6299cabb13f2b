"""Makes Temporal activities of this package's functions."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Any

import structlog
from temporalio import activity
from temporalio.common import RawValue
from temporalio.exceptions import ApplicationError, ApplicationErrorCategory

from agentturn.activities import deciding, opening, recording, settling, stepping, tools
from agentturn.activities.runtime import Runtime
from agentturn.contract import protocol
from agentturn.contract.base import preview
from agentturn.contract.errors import AgentTurnError
from agentturn.redaction import describe, redact

Work = Callable[[Runtime, Any], Awaitable[protocol.Internal]]
ACTIVITY_SLOTS = 100  # Temporal's default
HEARTBEAT_SECONDS = 1.0  # a cancel reaches an activity with the reply to a heartbeat

log = structlog.get_logger("agentturn")

_ACTIVITIES: dict[str, tuple[type[protocol.Internal], Work]] = {
    protocol.OPEN: (protocol.OpenInput, opening.open_turn),
    protocol.STEP: (protocol.StepInput, stepping.take_step),
    protocol.TOOL: (protocol.CallInput, tools.run_tool),
    protocol.SETTLE: (protocol.CallInput, settling.settle),
    protocol.DECIDE: (protocol.DecideInput, deciding.decide),
    protocol.FIND: (protocol.DecideInput, deciding.look_up),
    protocol.RECORD: (protocol.RecordInput, recording.record),
    protocol.CLOSE: (protocol.CloseInput, recording.close_turn),
}


def activities(runtime: Runtime) -> list[Callable[..., Any]]:
    return [_hosted(runtime, name, kind, work) for name, (kind, work) in _ACTIVITIES.items()]


def _hosted(
    runtime: Runtime, name: str, kind: type[protocol.Internal], work: Work
) -> Callable[..., Any]:
    # JSON text in and out, so that any data converter will do, and keys keep their order.
    async def run(given: RawValue) -> RawValue:
        info, loop = activity.info(), asyncio.get_running_loop()
        structlog.contextvars.clear_contextvars()
        structlog.contextvars.bind_contextvars(turn_id=info.workflow_id)
        limit = info.heartbeat_timeout
        interval = min(HEARTBEAT_SECONDS, limit.total_seconds() / 4) if limit else HEARTBEAT_SECONDS

        pulse: asyncio.TimerHandle

        def beat() -> None:
            nonlocal pulse
            if not info.is_local:
                activity.heartbeat()
            pulse = loop.call_later(interval, beat)

        pulse = loop.call_later(interval, beat)
        try:
            return (await work(runtime, kind.model_validate_json(given.payload.data))).raw()
        except Exception as error:
            raise _safe(error, name) from None
        finally:
            pulse.cancel()

    return activity.defn(name=name)(run)


def _safe(error: Exception, name: str) -> ApplicationError:
    """No cause or traceback goes into history, since either could hold a secret."""
    known = isinstance(error, AgentTurnError)
    message = preview(redact(str(error)) if known else describe(error), 2000)
    log.warning("the turn will try again", activity=name, error=message)
    return ApplicationError(
        message,
        type=getattr(error, "code", None) if known else "internal_error",
        category=ApplicationErrorCategory.BENIGN,  # logged above, so Temporal need not
    )
