"""The errors that AgentTurn raises to its callers."""


class AgentTurnError(Exception):
    """Something went wrong that the message explains. `code` names it for programs."""

    def __init__(self, message: str, *, code: str = "error") -> None:
        super().__init__(message)
        self.code = str(code)


class DefinitionError(AgentTurnError):
    """An agent, team or tool is defined in a way that cannot work."""

    def __init__(self, message: str) -> None:
        super().__init__(message, code="invalid_definition")
