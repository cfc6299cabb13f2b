"""Limits on failed sign-ins, starts, uploads and open streams. Each process counts for itself."""

import math
import time
from collections import Counter, OrderedDict
from collections.abc import Hashable, Iterator
from contextlib import contextmanager

from pydantic import PositiveInt, ValidationError
from pydantic_settings import BaseSettings, SettingsConfigDict

from agentturn.console.errors import RateLimited
from agentturn.contract.errors import AgentTurnError
from agentturn.env_quotes import quote_fault

MAX_COUNTED = 10_000
_WINDOW_SECONDS = 60
_STREAM_RETRY_SECONDS = 5


class Limits(BaseSettings):
    """What one caller may ask of the console. `AGENTTURN_CONSOLE_` and a field's name sets it."""

    model_config = SettingsConfigDict(env_prefix="AGENTTURN_CONSOLE_", env_ignore_empty=True)

    failed_sign_ins_per_minute: PositiveInt = 10
    """From one address."""
    starts_per_minute: PositiveInt = 60
    """By one user who has a scope."""
    upload_mb_per_minute: PositiveInt = 200
    """By one user who has a scope. Each upload counts as whole megabytes, and at least one."""
    open_streams: PositiveInt = 20
    """Of one user who has a scope."""


def limits_from_environment() -> Limits:
    try:
        return Limits()
    except ValidationError as error:
        fault = error.errors()[0]
        name = f"AGENTTURN_CONSOLE_{fault['loc'][0]}".upper()
        reason = quote_fault(name, fault["input"]) or f"{name}: {fault['msg']}."
        raise AgentTurnError(reason, code="invalid_settings") from None


class PerMinute:
    """Counts each caller's different attempts, for a minute from their first.

    Past `MAX_COUNTED` callers it forgets those whose minute is nearest its end.
    """

    def __init__(self, limit: int, what: str) -> None:
        self._limit, self._what = limit, what
        self._windows: OrderedDict[Hashable, tuple[float, set[int]]] = OrderedDict()

    def check(self, caller: Hashable) -> None:
        """Refuse a caller who has reached the limit."""
        now = time.monotonic()
        end, attempts = self._windows.get(caller, (now, set()))
        if end > now and len(attempts) >= self._limit:
            reason = f"The limit is {self._limit} {self._what} a minute."
            raise RateLimited(reason, math.ceil(end - now))

    def count(self, caller: Hashable, attempt: Hashable) -> None:
        """Refuse one attempt too many. One that has been counted may be repeated."""
        now, windows = time.monotonic(), self._windows
        while windows and next(iter(windows.values()))[0] <= now:
            windows.popitem(last=False)
        _, attempts = windows.setdefault(caller, (now + _WINDOW_SECONDS, set()))
        if len(windows) > MAX_COUNTED:
            windows.popitem(last=False)
        if hash(attempt) not in attempts:
            self.check(caller)
            attempts.add(hash(attempt))


class OpenStreams:
    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._open: Counter[Hashable] = Counter()

    @contextmanager
    def held_by(self, caller: Hashable) -> Iterator[None]:
        if self._open[caller] >= self._limit:
            reason = f"The limit is {self._limit} open streams. Close one."
            raise RateLimited(reason, _STREAM_RETRY_SECONDS)
        self._open[caller] += 1
        try:
            yield
        finally:
            self._open[caller] -= 1
            if not self._open[caller]:
                del self._open[caller]
