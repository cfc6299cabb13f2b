"""What a replay found, as data."""

from typing import Any, Literal, TypeAlias

from pydantic import Field, computed_field

from agentturn.contract.base import JsonObject, OneOf, Received
from agentturn.contract.requests import Decision
from agentturn.contract.turn import Usage

Verdict: TypeAlias = Literal["regression", "improvement"]


class Difference(Received):
    """One way in which a replayed step differs from its record."""

    turn_id: str
    """The turn that the step belongs to."""
    step: int
    """0 for a turn that could not be replayed at all."""
    kind: OneOf[Literal["ruling", "arguments", "calls", "answer", "error"]]
    """What differs."""
    tool: str | None = None
    """The tool of the call that it concerns, if any."""
    arguments: JsonObject | None = None
    """Those of the call that it concerns."""
    before: Any = None
    """What was recorded, in the same form as `after`."""
    after: Any = None
    """A ruling, a call's arguments, an answer or an error's text. `None` where there is none."""
    reason: str | None = None
    """More about it, such as why a call is now denied."""
    decision: Decision | None = None
    """What a person decided on the call. It has `arguments` if they edited it."""
    verdict: Verdict | None = None
    """Whether it is a regression or an improvement. `None` if it is neither."""


class Rulings(Received):
    """How many calls got each ruling."""

    allowed: int = 0
    """Calls that may run without a person's approval."""
    asked: int = 0
    """Calls that need a person's approval."""
    denied: int = 0
    """Calls that a policy refuses."""
    invalid: int = 0
    """Calls of an unknown tool, or with arguments that do not fit."""


class RulingChange(Received):
    before: Rulings = Rulings()
    after: Rulings = Rulings()


class Findings(Received):
    """The fields of a `Report`."""

    live: bool = False
    replayed: list[str] = Field(default_factory=list)
    """The ids of the turns that were replayed, children included."""
    not_replayed: dict[str, str] = Field(default_factory=dict)
    """Each other turn, and why. Unless it simply has no step, that is an `error` too."""
    steps: int = 0
    steps_as_recorded: int = 0
    """Those whose choice was taken from the record, such as a function agent's."""
    differences: list[Difference] = Field(default_factory=list)
    rulings: RulingChange = RulingChange()
    recorded_usage: Usage = Usage()
    """What the replayed steps used when they were recorded."""
    usage: Usage = Usage()
    """What the replay itself used, which is nothing unless it was live."""

    @computed_field(repr=False)  # type: ignore[prop-decorator]
    @property
    def regressions(self) -> list[Difference]:
        """The errors, and the differences that go against a person's decision or the judge."""
        return [each for each in self.differences if each.verdict == "regression"]

    @computed_field(repr=False)  # type: ignore[prop-decorator]
    @property
    def improvements(self) -> list[Difference]:
        """The differences that agree with a person's decision."""
        return [each for each in self.differences if each.verdict == "improvement"]
