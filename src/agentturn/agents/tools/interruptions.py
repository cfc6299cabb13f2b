"""Ways in which another system's tool stops for a person in the middle of a call."""

from dataclasses import dataclass
from typing import Any

from agentturn.agents.tools.forms import Form, FormRequired
from agentturn.contract.base import JsonObject
from agentturn.contract.errors import AgentTurnError

_NO_FIELDS: Form = Form("sign_in", {"type": "object"})


@dataclass(frozen=True)
class FormAnswer:
    status: str
    """`submitted`, `rejected` or `expired`."""
    values: JsonObject | None = None


class SafeToRunAgain(FormRequired):
    """The other system has not carried the call out, so even an approved call may be sent again."""


class PausedForForm(SafeToRunAgain):
    """Whatever the answer, the call runs again, with it and `progress` in `ctx._resumed`."""

    def __init__(self, form: Form[Any], message: str, progress: JsonObject) -> None:
        super().__init__(form, message)
        self.progress = progress


class SignInRequired(SafeToRunAgain, AgentTurnError):
    """Raised by a source or its tool. The turn waits for its starter, and then asks again.

    Where nothing can wait, as in an undo, it counts as a failure of the source.
    """

    def __init__(self, message: str, console_url: str, arguments: JsonObject) -> None:
        super().__init__(_NO_FIELDS, message, kind="sign_in")
        self.code = "tool_source_error"
        self.console_url = console_url
        self.arguments = arguments
        """Has `server`, the name that people know, and `account`, which tells sign-ins apart."""
