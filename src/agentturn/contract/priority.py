"""A start's priority. It is an option of Temporal's start, and no part of the workflow's input."""

from pydantic import Field, field_validator
from temporalio.common import Priority

from agentturn.contract.base import JsonObject, Sent
from agentturn.contract.forks import ForkInput
from agentturn.contract.turn import TurnInput

_MAX_KEY_BYTES = 64


class StartPriority(Sent):
    priority_key: int | None = Field(default=None, ge=1, lt=2**31, strict=True)
    """Lower goes first. A server has 1 to 5 by default, and 3 is the usual one."""
    fairness_key: str | None = None
    """Within a priority, each key gets its share of the task queue."""
    fairness_weight: float | None = Field(default=None, ge=0.001, le=1000)

    @field_validator("fairness_key")
    @classmethod
    def _fits(cls, key: str | None) -> str | None:
        if key and len(key.encode()) > _MAX_KEY_BYTES:
            raise ValueError(f"must be at most {_MAX_KEY_BYTES} bytes")
        return key


class Start(TurnInput):
    priority: StartPriority | None = None


class ForkStart(ForkInput):
    priority: StartPriority | None = None


def without_priority(body: JsonObject) -> tuple[JsonObject, Priority]:
    """The workflow's input, and the priority to start it with."""
    rest = {name: value for name, value in body.items() if name != "priority"}
    return rest, Priority(**body.get("priority", {}))
