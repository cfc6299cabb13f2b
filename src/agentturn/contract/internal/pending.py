"""A request as the workflow and the journal carry it: what it asks for, and how it was closed."""

from typing import Any

from pydantic import AliasChoices, Field

from agentturn.contract.internal.encoding import (
    Internal,
)
from agentturn.contract.requests import Request


class Stage(Internal):
    """An `Ask`, as data. A call has one for each role that must approve it."""

    message: str | None = None
    role: str | None = None
    expires_in: float | None = None
    approvals: int = 1
    allow_starter: bool = True
    escalate_to: str | None = None
    escalate_after: float | None = None
    remember_as: str | None = None


class ApprovalRules(Internal):
    """Set on a request that needs more than one decision by anyone, such as a quorum."""

    escalate_after: float | None = None
    later: list[Stage] = Field(default_factory=list)
    """What is asked once this request is approved."""
    may_be_remembered: bool = False
    """A remembered approval is yet to be looked for. Until then the request does not open."""


class PendingRequest(Internal):
    """A request that is yet to be opened or answered."""

    request: Request = Field(validation_alias=AliasChoices("request", "request_on_terms"))
    expires_in: float | None = None
    is_complete: bool = False
    """Its arguments are completed. Those of an earlier release are as the model wrote them."""
    is_for_other_values: bool = False
    """It replaces a request for which today's code gave other values."""
    form: str | None = None
    parameter: str | None = None
    """The form parameter that its values are for."""
    resumes: bool = False
    """Its call is partly done, and goes on even if the form is declined or expires."""
    is_held: bool = False
    """Its call stays open on a worker meanwhile. See `activities/tools/held_call.py`."""
    rules: ApprovalRules | None = None
    final: bool = False
    """For a deferred call, this and `ephemeral` are copied from its tool."""
    ephemeral: int | None = None

    def update(self, **fields: Any) -> None:
        self.request = self.request.model_copy(update=fields)

    def count(self, by: str) -> None:
        request = self.request
        self.update(approved_by=[*request.approved_by, by], remaining=request.remaining - 1)

    @property
    def later(self) -> list[Stage]:
        return self.rules.later if self.rules else []

    @property
    def may_be_remembered(self) -> bool:
        return bool(self.rules and self.rules.may_be_remembered)

    @property
    def outstanding(self) -> int:
        """How many more approvals its call needs, from all roles."""
        return self.request.remaining + sum(stage.approvals for stage in self.later)


class Answer(Internal):
    """How a request was closed."""

    status: str
    by: str | None = None
    follow_up: PendingRequest | None = None
    """The call's next approval: of edited arguments, or by another role."""
    message: str | None = None
    """The entry made of an answer to the application's question."""
    digest: str | None = None
    """Of the arguments that were approved."""
    reason: str | None = None
    """Why it was denied or superseded, unless by an edit."""
