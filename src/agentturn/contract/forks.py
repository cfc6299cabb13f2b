"""The input of a turn that starts from a copy of another."""

from pydantic import Field, field_validator

from agentturn.contract.base import JsonObject, Sent
from agentturn.contract.messages import Content
from agentturn.contract.requests import Name
from agentturn.contract.turn import RUNTIME_KIND, RuntimeInput, TurnInput


class ForkPoint(Sent):
    turn_id: Name
    step: int | None = Field(default=None, ge=0, strict=True)
    """0 is the input. By default, the last whole step."""


class ForkInput(TurnInput):
    """Its `variables`, `metadata` and `policy` are laid over the source's."""

    fork: ForkPoint
    input: Content | None = None  # type: ignore[assignment]
    """A message that follows the copy."""

    @field_validator("history")
    @classmethod
    def _has_no_history(cls, history: object) -> None:
        raise ValueError("a fork has its source's history, so leave this out")


def turn_input(body: JsonObject) -> TurnInput:
    if RUNTIME_KIND in body:
        return RuntimeInput.model_validate(body)
    if body.get("fork") is None:
        return TurnInput.model_validate(body)
    return ForkInput.model_validate(body)
