"""What a tool can say about its own failure."""


class ToolError(Exception):
    """Raise it when trying again would not help. The model gets the message, with no retry."""


class OutcomeUnknown(Exception):
    """Raise it when the call may or may not have taken effect, as when a reply is lost.

    Only a `read_only` or `idempotent` tool is retried after it. An approved call of any other
    tool goes to a person, as an `unknown_outcome` request.
    """
