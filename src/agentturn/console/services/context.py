"""What a route works with: the shared service, and one user's confined view of it."""

from collections.abc import AsyncGenerator, Hashable
from contextlib import AbstractContextManager, aclosing, nullcontext
from dataclasses import dataclass, replace
from typing import Self, TypeVar

from fastapi import Request
from fastapi.datastructures import URL

from agentturn import TurnClient
from agentturn.console.auth.authentication import Access
from agentturn.console.auth.rate_limits import OpenStreams, PerMinute
from agentturn.console.auth.streams import while_allowed
from agentturn.console.auth.user import User

_Item = TypeVar("_Item")


@dataclass(frozen=True)
class Service:
    """What all callers share. A route gets a `Console` instead."""

    turns: TurnClient
    access: Access
    temporal_ui_url: str | None
    starts: PerMinute
    uploads: PerMinute
    streams: OpenStreams


@dataclass(frozen=True)
class Console(Service):
    """The service as one user has it. Its `turns` reaches nothing outside their scope."""

    user: User
    request: Request

    def within(self, scope: str | None) -> Self:
        """Refuses a scope that is malformed, or outside the present one."""
        return replace(self, turns=self.turns.scoped(scope)) if scope else self

    def url_for(self, route: str, **parameters: object) -> URL:
        """`request.url_for` asks the outermost application, which middleware hides routes from."""
        request = self.request
        path = request.app.url_path_for(route, **parameters)
        return request.base_url.replace(path=request.scope.get("root_path", "") + path)

    def stream(self, items: AsyncGenerator[_Item, None]) -> aclosing[AsyncGenerator[_Item, None]]:
        """Use it in `async with`. Its items raise `access_lost` once the user has lost access."""
        return aclosing(while_allowed(items, self.access.until_lost(self.request, self.user)))

    def open_stream(self) -> AbstractContextManager[None]:
        """Counts a stream for the length of a block, and refuses one too many."""
        user = self.user
        return self.streams.held_by((user.scope, user.name)) if user.scope else nullcontext()

    def count_upload(self, megabyte: Hashable) -> None:
        if self.user.scope:
            self.uploads.count((self.user.scope, self.user.name), megabyte)

    def count_start(self, turn_id: str) -> None:
        if self.user.scope:
            self.starts.count((self.user.scope, self.user.name), turn_id)
