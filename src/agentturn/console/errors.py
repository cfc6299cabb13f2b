"""Errors as HTTP answers. Each has a `code` for programs and a `reason` for people."""

from http import HTTPStatus

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from pydantic import BaseModel
from starlette.exceptions import HTTPException

from agentturn.contract.base import preview
from agentturn.contract.errors import AgentTurnError
from agentturn.contract.requests import DecisionOutcome

_CODES = {
    401: "token_required unauthenticated user_changed access_lost",
    403: "role_required own_request staff_only not_starter foreign_host foreign_origin",
    404: "not_found not_recorded unknown_request",
    409: "already_approved superseded "
    "already_decided already_queued expired settled cancelled turn_ended turn_exists not_forkable",
    413: "too_large",
    422: "invalid_input invalid_command invalid_values invalid_arguments wrong_action denied "
    "sign_in_failed key_reused tool_missing",
    429: "rate_limited",
}
_STATUS = {code: status for status, codes in _CODES.items() for code in codes.split()}


class Problem(BaseModel):
    code: str
    reason: str


class RateLimited(AgentTurnError):
    def __init__(self, reason: str, seconds: int) -> None:
        super().__init__(f"{reason} Try again in {seconds} s.", code="rate_limited")
        self.seconds = seconds


def status_of(code: str | None, default: int) -> int:
    return _STATUS.get(code or "", default)


def status_of_outcome(outcome: DecisionOutcome) -> int:
    return {"accepted": 200, "queued": 202}.get(outcome.outcome, status_of(outcome.code, 409))


def problem(code: str, reason: str) -> Response:
    status = status_of(code, 503)  # the rest say that Temporal or the journal cannot be used
    headers = {"WWW-Authenticate": "Bearer"} if status == 401 else None
    return JSONResponse({"code": code, "reason": reason}, status, headers)


def explain_errors(app: FastAPI) -> None:
    @app.exception_handler(AgentTurnError)
    async def known(_: Request, error: AgentTurnError) -> Response:
        answer = problem(error.code, str(error))
        if isinstance(error, RateLimited):
            answer.headers["Retry-After"] = str(error.seconds)
        return answer

    @app.exception_handler(RequestValidationError)
    async def malformed(_: Request, error: RequestValidationError) -> Response:
        faults = (f"{'.'.join(map(str, f['loc']))}: {f['msg']}" for f in error.errors()[:10])
        return problem("invalid_input", preview("; ".join(faults), 1000))

    @app.exception_handler(HTTPException)
    async def plain(_: Request, error: HTTPException) -> Response:
        if error.status_code == HTTPStatus.NO_CONTENT:
            return Response(status_code=error.status_code)
        body = {"code": HTTPStatus(error.status_code).name.lower(), "reason": error.detail}
        return JSONResponse(body, error.status_code, error.headers)
