"""A server's questions during a call, as forms.

From the protocol's version 2026-07-28, a server answers the call with its questions, and the client
sends the call again with the answers. So the call pauses, and nothing waits on a worker. An older
server asks while the call is open, and its worker must hold it.
"""

import asyncio
import json
from collections.abc import Awaitable, Callable, Sequence
from datetime import timedelta
from typing import TypeAlias

from mcp import types
from mcp.shared.exceptions import MCPError
from pydantic import BaseModel

from agentturn.agents.context import ToolContext
from agentturn.agents.tools.errors import OutcomeUnknown, ToolError
from agentturn.agents.tools.forms import Form
from agentturn.agents.tools.interruptions import FormAnswer, PausedForForm
from agentturn.contract.errors import DefinitionError
from agentturn.contract.internal import ids
from agentturn.redaction import without

_HELD_FOR = timedelta(minutes=15)
_MAX_ROUNDS = 100
_SECONDS_BETWEEN_ROUNDS = 0.25  # when a server only asks to be called again
Reply: TypeAlias = types.CallToolResult | types.InputRequiredResult


class Round(BaseModel):
    """What a server has asked, and the answers so far. It is stored while the call is paused."""

    state: str | None = None
    questions: dict[str, types.ElicitRequestFormParams] = {}
    answers: dict[str, types.ElicitResult] = {}
    follows_answers: bool = False
    """The server has had earlier answers, on which it may have acted."""

    @property
    def unanswered(self) -> str | None:
        return next((key for key in self.questions if key not in self.answers), None)


class Questions:
    """Those of one call."""

    def __init__(self, ctx: ToolContext, server: str, secrets: Sequence[str]) -> None:
        self._ctx, self._server, self._secrets = ctx, server, secrets
        self._one_at_a_time = asyncio.Lock()
        # A call that starts anew gets the answers that were given, once each. A server that
        # repeats a question did not like its answer.
        self._given = {} if ctx._resumed else dict(ctx._forms)

    async def call(
        self, send: Callable[[Round], Awaitable[Reply]], *, may_repeat: bool
    ) -> types.CallToolResult:
        """Sends the call until it has a result. Raises `PausedForForm` to ask a person."""
        reply, current = await self._begin(send, may_repeat)
        for _ in range(_MAX_ROUNDS):
            if isinstance(reply, types.CallToolResult):
                return reply
            current = self._next_round(current, reply)
            self._answer_or_pause(current)
            await asyncio.sleep(0 if current.questions else _SECONDS_BETWEEN_ROUNDS)
            reply = await send(current)
        raise OutcomeUnknown(f"The MCP server {self._server!r} kept asking to be called again.")

    async def _begin(
        self, send: Callable[[Round], Awaitable[Reply]], may_repeat: bool
    ) -> tuple[Reply, Round]:
        if self._ctx._resumed:
            progress, answer = self._ctx._resumed
            paused = Round.model_validate(progress)
            key = paused.unanswered
            assert key is not None
            paused.answers[key] = _result(paused.questions[key], answer)
            self._answer_or_pause(paused)
            try:
                return await send(paused), paused
            except MCPError as error:  # a server's state expires, and may not survive a restart
                if error.code != types.INVALID_PARAMS or paused.state is None:
                    raise
            if paused.follows_answers and not may_repeat:
                raise OutcomeUnknown(
                    f"The MCP server {self._server!r} has forgotten the call, which it may have "
                    "partly carried out."
                )
            self._given = dict(self._ctx._forms)
        return await send(Round()), Round()

    def _next_round(self, last: Round, reply: types.InputRequiredResult) -> Round:
        asked = {key: request.params for key, request in (reply.input_requests or {}).items()}
        forms = {k: v for k, v in asked.items() if isinstance(v, types.ElicitRequestFormParams)}
        if len(forms) < len(asked):
            raise ToolError(
                f"The MCP server {self._server!r} asked for sampling, roots or a visit to a URL. "
                "Only forms are supported."
            )
        follows_answers = last.follows_answers or bool(last.answers)
        return Round(state=reply.request_state, questions=forms, follows_answers=follows_answers)

    def _answer_or_pause(self, current: Round) -> None:
        while (key := current.unanswered) is not None:
            question = current.questions[key]
            form, message = self._form(question)
            if form.name not in self._given:
                progress = current.model_dump_json(by_alias=True, exclude_none=True)
                raise PausedForForm(form, message, json.loads(without(self._secrets, progress)))
            current.answers[key] = self._as_given(form, question)

    async def answer_now(self, question: types.ElicitRequestFormParams) -> types.ElicitResult:
        """For a server that asks while the call is open."""
        form, message = self._form(question, _HELD_FOR)
        assert self._ctx._hold_for_form
        async with self._one_at_a_time:
            if form.name in self._given:
                return self._as_given(form, question)
            return _result(question, await self._ctx._hold_for_form(form, message))

    def _as_given(self, form: Form, question: types.ElicitRequestFormParams) -> types.ElicitResult:
        return _result(question, FormAnswer("submitted", self._given.pop(form.name)))

    def _form(
        self, question: types.ElicitRequestFormParams, expires_in: timedelta | None = None
    ) -> tuple[Form, str]:
        """Its name stands for its content, so an answer is never given to another question."""
        message = without(self._secrets, f"{self._server} asks: {question.message}")
        schema = json.loads(without(self._secrets, json.dumps(question.requested_schema)))
        name = f"mcp-{ids.digest_of([message, schema])}"
        try:
            return Form(
                name, schema | {"additionalProperties": False}, expires_in=expires_in
            ), message
        except DefinitionError as error:
            fault = f"The MCP server {self._server!r} asked with an unusable form. {error}"
            raise ToolError(fault) from None


def _result(question: types.ElicitRequestFormParams, answer: FormAnswer) -> types.ElicitResult:
    if answer.values is None:
        return types.ElicitResult(action="decline" if answer.status == "rejected" else "cancel")
    fields = question.requested_schema.get("properties", {}).items()
    defaults = {
        name: rules["default"] for name, rules in fields if rules.get("default") is not None
    }
    return types.ElicitResult(action="accept", content=defaults | answer.values)
