"""What HTTP statuses say about a request. The SDK's errors leave them out.

It reports a refused token as an internal error, and 202 Accepted as an invalid request.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import httpx2

from agentturn.contract.base import preview
from agentturn.redaction import redact

_MAY_HAVE_RUN = (408, 424, 499)  # a gateway may say these of a request that it has passed on
_ADVICE = {
    401: "Check the credentials in its `headers`, or give it `oauth`.",
    403: "The credentials that it was sent do not allow this.",
    429: "It has had too many requests.",
}
_current: ContextVar["Statuses"] = ContextVar("statuses")


class Statuses:
    """The responses to one request. A server over stdio has none."""

    def __init__(self) -> None:
        self.last = 0
        self.explanation = ""
        """The last one, explained."""
        self.was_accepted = False
        self.is_unanswered = False
        """The server took the request, and sent neither JSON nor a stream, or it failed midway."""

    @property
    def is_refusal(self) -> bool:
        return 400 <= self.last < 500 and self.last not in _MAY_HAVE_RUN and not self.was_accepted


@contextmanager
def recording_statuses() -> Iterator[Statuses]:
    """The SDK sends each request in its caller's context, so calls at one time stay apart."""
    token = _current.set(statuses := Statuses())
    try:
        yield statuses
    finally:
        _current.reset(token)


def note_status(response: httpx2.Response) -> list[str]:
    """Tell whoever made the request. Returns the sentences that explain a failure."""
    status, explanation = response.status_code, _explained(response)
    if statuses := _current.get(None):
        kind = response.headers.get("content-type", "").lower()
        has_answer = status != 202 and kind.startswith(("application/json", "text/event-stream"))
        statuses.last, statuses.explanation = status, " ".join(explanation)
        statuses.was_accepted |= response.is_success
        has_failed = response.is_server_error or status in _MAY_HAVE_RUN
        statuses.is_unanswered = has_failed or (response.is_success and not has_answer)
    return explanation if response.is_error else []


def _explained(response: httpx2.Response) -> list[str]:
    said = [
        f"{name}: {preview(redact(response.headers[name]), 300)}."
        for name in ("WWW-Authenticate", "Retry-After")
        if name in response.headers
    ]
    status = response.status_code
    return [f"It answered HTTP {status}.", *filter(None, [_ADVICE.get(status)]), *said]
