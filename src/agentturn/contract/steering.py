"""A message for a turn that is under way."""

from pydantic import field_validator

from agentturn.contract.base import Sent
from agentturn.contract.errors import AgentTurnError
from agentturn.contract.messages import Content, says_something
from agentturn.contract.requests import Name
from agentturn.contract.text_files import check_text_files


class Send(Sent):
    """The `send` signal and update."""

    input: Content
    by: Name
    interrupt: bool = False
    command_id: Name | None = None

    @field_validator("input")
    @classmethod
    def _is_readable(cls, content: Content) -> Content:
        try:
            check_text_files(() if isinstance(content, str) else content)
        except AgentTurnError as error:
            raise ValueError(str(error)) from None
        return says_something(content)
