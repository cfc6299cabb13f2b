"""Makes a Temporal activity of a function: it heartbeats, and its errors hold no secrets."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Any

import structlog
from temporalio import activity
from temporalio.common import RawValue
from temporalio.exceptions import ApplicationError, ApplicationErrorCategory

from agentturn.activities.runtime.runtime import Runtime
from agentturn.contract.base import preview
from agentturn.contract.errors import AgentTurnError
from agentturn.contract.internal.payloads import Internal, codec_encoding
from agentturn.journal.errors import CodecMissing, JournalSilent
from agentturn.log import log
from agentturn.redaction import describe, redact

Work = Callable[[Runtime, Any], Awaitable[Internal]]
ACTIVITY_SLOTS = 100  # Temporal's default
HEARTBEAT_SECONDS = 1.0  # a cancel reaches an activity with the reply to a heartbeat


def as_activity(
    runtime: Runtime, name: str, kind: type[Internal], work: Work
) -> Callable[..., Any]:
    # JSON text in and out, so that any data converter will do, and keys keep their order.
    async def run(params: RawValue) -> RawValue:
        info, loop = activity.info(), asyncio.get_running_loop()
        structlog.contextvars.clear_contextvars()
        structlog.contextvars.bind_contextvars(turn_id=info.workflow_id)
        limit = info.heartbeat_timeout
        interval = min(HEARTBEAT_SECONDS, limit.total_seconds() / 4) if limit else HEARTBEAT_SECONDS

        next_beat: asyncio.TimerHandle

        def beat() -> None:
            nonlocal next_beat
            if not info.is_local:
                activity.heartbeat()
            next_beat = loop.call_later(interval, beat)

        next_beat = loop.call_later(interval, beat)
        try:
            if encoding := codec_encoding(params):
                raise CodecMissing("The turn's history", encoding)
            return (await work(runtime, kind.model_validate_json(params.payload.data))).raw()
        except Exception as error:
            raise _safe(error, name) from None
        finally:
            next_beat.cancel()

    return activity.defn(name=name)(run)


def _safe(error: Exception, name: str) -> ApplicationError:
    """No cause or traceback goes into history, since either could hold a secret."""
    known = isinstance(error, AgentTurnError)
    message = preview(redact(str(error)) if known else describe(error), 2000)
    log.warning("the turn will try again", activity=name, error=message)
    return ApplicationError(
        message,
        type=getattr(error, "code", None) if known else "internal_error",
        non_retryable=isinstance(error, JournalSilent),
        category=ApplicationErrorCategory.BENIGN,  # logged above, so Temporal need not
    )
