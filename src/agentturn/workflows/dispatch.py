"""Runs activities, and turns each failure of the infrastructure into a reason to wait."""

import asyncio
from dataclasses import KW_ONLY, dataclass
from datetime import timedelta
from typing import Any, TypeVar

from temporalio import workflow
from temporalio.common import RawValue, RetryPolicy
from temporalio.exceptions import (
    ActivityError,
    ApplicationError,
    FailureError,
    TimeoutError,
    TimeoutType,
    is_cancelled_exception,
)

from agentturn.contract.base import preview
from agentturn.contract.internal.encoding import Internal, Position, outcome_of, position_of
from agentturn.contract.internal.payloads import ActivityInput, Tuning
from agentturn.contract.limits import LOCAL_SECONDS
from agentturn.workflows.state import State

Outcome = TypeVar("Outcome", bound=Internal)

_ONCE = RetryPolicy(maximum_attempts=1)
# The workflow cannot see these retries, so they are few. After them, it says what is wrong.
_FEW = RetryPolicy(initial_interval=timedelta(milliseconds=100), maximum_attempts=4)
_LOCAL_TIMEOUT = timedelta(seconds=LOCAL_SECONDS)  # queries and signals wait behind it
QUICK_STALLS = 12  # after so many, a turn tries again only once a minute
_MARGIN_SECONDS = 60  # an activity enforces its own time-out, and needs time to report it


class Stalled(Exception):
    """An activity could not be done now. The turn waits, and tries again."""

    def __init__(self, reason: str, code: str | None = None) -> None:
        super().__init__(reason)
        self.code = code


@dataclass(frozen=True)
class ActivityCall:
    activity: str
    params: ActivityInput
    summary: str
    _: KW_ONLY
    local: bool = True
    """Try it as a local activity first."""
    timeout: float = 0
    task_queue: str | None = None
    droppable: bool = False
    """When cancelled, do not wait for it to finish."""


async def dispatch(
    activity_call: ActivityCall, kind: type[Outcome], state: State, stalls: int
) -> Outcome:
    positions = {"position": state.position, "other_positions": state.other_positions}
    checked = [state.position, *state.other_positions]
    params = activity_call.params.model_copy(update=positions).raw()
    try:
        result = await _execute(activity_call, params, state.tuning, stalls)
    except ActivityError as error:
        state.reach(_position_reached(error.cause), checked)
        raise _stall(activity_call, error) from None
    state.reach(position_of(result), checked)
    return kind.model_validate(outcome_of(result))


async def _execute(
    activity_call: ActivityCall, params: RawValue, tuning: Tuning, stalls: int
) -> Any:
    cancel = workflow.ActivityCancellationType
    on_cancel = cancel.TRY_CANCEL if activity_call.droppable else cancel.WAIT_CANCELLATION_COMPLETED
    if activity_call.local and not stalls:
        try:
            return await workflow.execute_local_activity(
                activity_call.activity,
                params,
                summary=activity_call.summary,
                start_to_close_timeout=_LOCAL_TIMEOUT,
                retry_policy=_ONCE,
                cancellation_type=on_cancel,
            )
        except FailureError as error:
            if is_cancelled_exception(error):
                raise asyncio.CancelledError from None
            _note_fallback(activity_call.activity, error)
    queue_seconds = tuning.heartbeat_seconds * 2 ** min(stalls, 8)  # a busy queue is not starved
    return await workflow.execute_activity(
        activity_call.activity,
        params,
        summary=activity_call.summary,
        task_queue=activity_call.task_queue,
        schedule_to_start_timeout=timedelta(seconds=queue_seconds),
        start_to_close_timeout=timedelta(seconds=activity_call.timeout + _MARGIN_SECONDS),
        heartbeat_timeout=timedelta(seconds=tuning.heartbeat_seconds),
        retry_policy=_FEW,
        cancellation_type=on_cancel,
    )


def _position_reached(cause: BaseException | None) -> Position | None:
    """An activity that failed may have started its call, which a restore must not hide."""
    if isinstance(cause, TimeoutError):
        return position_of(list(cause.last_heartbeat_details))
    return position_of(list(cause.details)) if isinstance(cause, ApplicationError) else None


def _note_fallback(name: str, error: FailureError) -> None:
    """Through Temporal's logger and meter, which are silent during a replay."""
    cause = error.cause or error
    workflow.logger.warning("The local activity %s runs again as an ordinary one: %s", name, cause)
    counter = workflow.metric_meter().create_counter(
        "agentturn_local_activity_fallbacks", "Local activities that failed or timed out."
    )
    counter.add(1, {"activity": name})


def _stall(activity_call: ActivityCall, error: ActivityError) -> BaseException:
    if is_cancelled_exception(error):
        return asyncio.CancelledError()
    cause = error.cause
    if isinstance(cause, ApplicationError):
        return Stalled(preview(cause.message, 1000), cause.type)
    if isinstance(cause, TimeoutError) and cause.type == TimeoutType.SCHEDULE_TO_START:
        queue = activity_call.task_queue or workflow.info().task_queue
        return Stalled(
            f"No worker on the task queue {queue!r} has taken up: {activity_call.summary}"
        )
    return Stalled(f"The workers keep stopping or timing out during: {activity_call.summary}")


def pause_after(stalls: int) -> float:
    """Seconds. Soon at first, and in the end so rarely that history can last for weeks."""
    return min(2 ** (stalls - 1), 8) if stalls <= QUICK_STALLS else 60 if stalls <= 60 else 300
