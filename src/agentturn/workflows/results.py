"""How a turn's result travels as the outcome of its workflow, and how it is read back."""

from contextlib import suppress

from pydantic import ValidationError
from temporalio.exceptions import ApplicationError, CancelledError, TerminatedError, TimeoutError

from agentturn.contract.turn import TurnResult


def failure_of(result: TurnResult) -> ApplicationError:
    return ApplicationError(
        result.reason or result.status,
        result.model_dump(mode="json"),
        type=result.status,
        non_retryable=True,
    )


def result_of(failure: BaseException | None) -> TurnResult:
    """A cancellation carries no details, so its result here has no usage."""
    match failure:
        case CancelledError():
            return TurnResult(
                status="cancelled", code="cancelled", reason="The turn was cancelled."
            )
        case TerminatedError():
            reason = "Its workflow was terminated."
            return TurnResult(status="terminated", code="terminated", reason=reason)
        case TimeoutError():
            reason = "Its workflow timed out in Temporal."
            return TurnResult(status="terminated", code="timed_out", reason=reason)
        case ApplicationError() if failure.details:
            with suppress(ValidationError):
                return TurnResult.model_validate(failure.details[0])
    return TurnResult(status="failed", code="workflow_failed", reason=str(failure))
