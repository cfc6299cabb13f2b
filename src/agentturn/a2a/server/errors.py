"""Gives the console's errors their A2A form."""

from collections.abc import Iterator
from contextlib import contextmanager
from http import HTTPStatus

from a2a.utils.errors import (
    A2AError,
    InternalError,
    InvalidParamsError,
    TaskNotFoundError,
    UnsupportedOperationError,
)
from pydantic import ValidationError
from starlette.exceptions import HTTPException

from agentturn.console.auth import customers
from agentturn.console.auth.user import User
from agentturn.console.errors import status_of
from agentturn.contract.base import explain
from agentturn.contract.errors import AgentTurnError
from agentturn.log import log
from agentturn.redaction import traceback_of

_KINDS: dict[int, type[A2AError]] = {
    HTTPStatus.NOT_FOUND: TaskNotFoundError,
    HTTPStatus.CONFLICT: UnsupportedOperationError,
    HTTPStatus.UNPROCESSABLE_ENTITY: InvalidParamsError,
}


class HttpRefusal(HTTPException):
    """Carries an error past the SDK. A2A leaves rights, limits and outages to HTTP's statuses."""

    def __init__(self, error: AgentTurnError) -> None:
        super().__init__(status_of(error.code, 503))
        self.error = error


@contextmanager
def in_a2a_terms(viewer: User, *, has_begun: bool = False) -> Iterator[None]:
    """Once a stream `has_begun`, it is too late for an HTTP status."""
    try:
        yield
    except A2AError:
        raise
    except ValidationError as error:
        raise InvalidParamsError(explain(error)) from None
    except AgentTurnError as error:
        reason = customers.reason_for(viewer, error.code, str(error))
        kind = _KINDS.get(status_of(error.code, 503), InternalError if has_begun else None)
        if kind:
            raise kind(reason, {"code": error.code}) from None
        error.args = (reason,)
        raise HttpRefusal(error) from None
    except Exception as error:  # the SDK would send the caller its text
        log.error("an A2A request failed", exception=traceback_of(error))
        raise InternalError from None
