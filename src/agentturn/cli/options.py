"""The arguments and options that several commands take."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

HOME = Path(".agentturn")


def _choose_scope(scope: str | None) -> str | None:
    if scope is not None:
        from agentturn.cli.scope import chosen  # slow to import, so `--help` does not

        chosen.set(scope)
    return scope


Scope = Annotated[
    str | None, Option(callback=_choose_scope, help="Act only within this scope, such as acme.")
]
Json = Annotated[bool, Option("--json", help="Print JSON, for scripts.")]
By = Annotated[str | None, Option(help="The name to record. Your login name by default.")]
TurnId = Annotated[str, Argument(metavar="TURN")]
RequestId = Annotated[str, Argument(metavar="REQUEST", help="Its id, from `agentturn inbox`.")]
Limit = Annotated[int, Option(min=1, help="List at most this many.")]
OfAgent = Annotated[str | None, Option(help="Only this agent's.")]
Sources = Annotated[
    list[str],
    Argument(metavar="FILE_OR_MODULE...", help="Defines agents. A package means all its modules."),
]
Target = Annotated[
    str,
    Argument(
        metavar="AGENT_OR_FILE",
        help="The name of an agent that a worker hosts, or a file to run on an embedded server.",
    ),
]
WhichAgent = Annotated[str | None, Option(help="Which of the file's agents.")]
Conversation = Annotated[str | None, Option(help="The id of a conversation to go on with.")]
KeepIn = Annotated[
    Path | None, Option(help="With a file: keep its turns here, so that they outlive the command.")
]
Directory = Annotated[Path, Option(help="Where turns are kept.")]
Host = Annotated[str, Option(help="The console's address. Any but loopback needs tokens.")]
ConsolePort = Annotated[int, Option(min=0, max=65_535, help="The console's port. 0 picks one.")]
TemporalPort = Annotated[int, Option(min=0, max=65_535, help="Temporal's port. 0 picks one.")]
UiPort = Annotated[int, Option(min=0, max=65_535, help="Temporal's Web UI's port. 0 picks one.")]
Files = Annotated[
    list[Path] | None, Option("--file", help="A file to attach. Give it once for each file.")
]
Detach = Annotated[bool, Option("--detach", help="Only start it, and print its id.")]
Asks = Annotated[bool, Option(help="Ask here when it needs a person, or else exit.")]
Descendants = Annotated[bool, Option("--descendants", help="All its descendants too.")]
