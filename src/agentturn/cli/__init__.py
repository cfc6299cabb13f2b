"""The `agentturn` command."""

from agentturn.cli.commands import app

__all__ = ["main"]


def main() -> None:
    app(prog_name="agentturn")
