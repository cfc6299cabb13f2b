"""Requests to people, and why a call can run neither unapproved nor twice.

Start with `judge.py`: one pure function decides what an answer does to a request. `claims.py` then
lets only one attempt start the call. The rest serve those two:

- `new.py` makes requests, under ids that name their content.
- `approvers.py` says whose approvals count, and which are still needed.
- `store.py` keeps each request's state, and `inbox.py` lists them.
- `answers.py` keeps the answers that come too early or too late to be judged.
"""

from agentturn.journal.requests.inbox import listing, selected
from agentturn.journal.requests.store import (
    StoredRequest,
    close_request,
    find,
    many,
    of_call,
    of_kind,
    open_request,
    still_open,
)

__all__ = [
    "StoredRequest",
    "close_request",
    "find",
    "listing",
    "many",
    "of_call",
    "of_kind",
    "open_request",
    "selected",
    "still_open",
]
