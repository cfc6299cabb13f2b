"""For applications that keep their own table of messages."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

from agentturn.contract.messages import Message


class ChatMemory(ABC):
    """Supplies a conversation's history in place of the journal, and is given each new message."""

    @abstractmethod
    async def load(self, conversation_id: str) -> Sequence[Message]:
        """The messages that a new turn starts from, oldest first."""

    @abstractmethod
    async def save(self, conversation_id: str, message_id: str, message: Message) -> None:
        """Keep a message. After a failure it comes again, under the same id."""
