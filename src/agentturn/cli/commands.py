"""The commands and their options. Each imports its work as it runs, so that `--help` is quick."""

from collections.abc import Awaitable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal, NoReturn

from typer import Argument, Exit, Option, Typer, echo

from agentturn.cli import options as o

if TYPE_CHECKING:
    from agentturn.terminal.program import Ending

app = Typer(
    help="Durable AI agents on Temporal.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
TURNS, REQUESTS, SERVICES, UPKEEP = "Turns", "Requests", "Services", "Upkeep"
CHANGES = "Changing an agent"


def _run(work: "Awaitable[Ending]", as_json: bool = False) -> NoReturn:
    from agentturn.cli.output import run_command

    run_command(work, as_json)


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        echo(version("agentturn"))
        raise Exit


@app.callback()
def _options(
    version: Annotated[
        bool, Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    pass


@app.command(rich_help_panel=TURNS)
def run(
    target: o.Target,
    text: Annotated[str, Argument(metavar="INPUT", help="The message, or - for standard input.")],
    files: o.Files = None,
    agent: o.WhichAgent = None,
    conversation: o.Conversation = None,
    turn_id: Annotated[
        str | None, Option("--id", help="The turn's id. If it exists, that turn is followed.")
    ] = None,
    var: Annotated[
        list[str] | None, Option(metavar="NAME=VALUE", help="For the instructions' template.")
    ] = None,
    on_busy: Annotated[
        Literal["reject", "queue", "steer"], Option(help="If its conversation has an active turn.")
    ] = "reject",
    client_tools: Annotated[
        str | None,
        Option(metavar="JSON", help="A list of tools that you run yourself."),
    ] = None,
    directory: o.KeepIn = None,
    detach: o.Detach = False,
    ask: o.Asks = True,
    by: o.By = None,
    as_json: o.Json = False,
    scope: o.Scope = None,
) -> None:
    """Start a turn and follow it."""
    from agentturn.cli import starting

    location = starting.Location.of(target, agent, directory, as_json)
    start = starting.Start(text, turn_id, conversation, var or [], by, on_busy, client_tools, files)
    _run(starting.run(location, start, detach=detach, ask=ask, as_json=as_json), as_json)


@app.command(rich_help_panel=TURNS)
def chat(
    target: o.Target,
    agent: o.WhichAgent = None,
    conversation: o.Conversation = None,
    directory: o.KeepIn = None,
    by: o.By = None,
    scope: o.Scope = None,
) -> None:
    """Talk to an agent."""
    from agentturn.cli import starting

    _run(starting.start_chat(starting.Location.of(target, agent, directory), conversation, by))


@app.command(rich_help_panel=TURNS)
def fork(
    turn: o.TurnId,
    text: Annotated[
        str | None, Argument(metavar="[INPUT]", help="A message that follows the copy.")
    ] = None,
    files: o.Files = None,
    step: Annotated[
        int | None, Option(help="Copy up to this step. The last whole one by default.")
    ] = None,
    agent: Annotated[str | None, Option(help="Another agent than the source's.")] = None,
    version: Annotated[str | None, Option(help="Another version of the agent.")] = None,
    conversation: Annotated[str | None, Option(help="A new conversation to begin.")] = None,
    fork_id: Annotated[str | None, Option("--id", help="The new turn's id.")] = None,
    detach: o.Detach = False,
    ask: o.Asks = True,
    by: o.By = None,
    as_json: o.Json = False,
    scope: o.Scope = None,
) -> None:
    """Start a turn from a copy of another, and follow it."""
    from agentturn.cli import starting

    given = {"step": step, "input": text, "agent": agent, "version": version}
    given |= {"conversation_id": conversation, "fork_id": fork_id}
    _run(
        starting.fork(turn, files, detach=detach, ask=ask, by=by, as_json=as_json, **given), as_json
    )


@app.command("list", rich_help_panel=TURNS)
def list_turns(
    status: Annotated[str | None, Option(help="Only those with this status.")] = None,
    agent: o.OfAgent = None,
    limit: o.Limit = 20,
    as_json: o.Json = False,
    scope: o.Scope = None,
) -> None:
    """List turns, newest first."""
    from agentturn.cli import turns

    _run(turns.listing(status, agent, limit, as_json), as_json)


@app.command(rich_help_panel=TURNS)
def show(
    turn: o.TurnId,
    step: Annotated[int | None, Option(help="Show what the model saw in this step.")] = None,
    as_json: o.Json = False,
    scope: o.Scope = None,
) -> None:
    """Show a turn: its messages, requests and children."""
    from agentturn.cli import turns

    _run(
        turns.show(turn, as_json) if step is None else turns.show_step(turn, step, as_json), as_json
    )


@app.command(rich_help_panel=TURNS)
def watch(turn: o.TurnId, as_json: o.Json = False, scope: o.Scope = None) -> None:
    """Follow a turn to its end."""
    from agentturn.cli import turns

    _run(turns.watch(turn, as_json), as_json)


@app.command(rich_help_panel=TURNS)
def send(
    turn: o.TurnId,
    text: Annotated[str, Argument(metavar="INPUT", help="The message.")],
    files: o.Files = None,
    interrupt: Annotated[
        bool,
        Option("--interrupt", help="Drop the model call, and the calls that have not started."),
    ] = False,
    by: o.By = None,
    as_json: o.Json = False,
    scope: o.Scope = None,
) -> None:
    """Add a message to a turn that is under way."""
    from agentturn.cli import requests

    _run(requests.send(turn, text, files, interrupt, by, as_json), as_json)


@app.command(rich_help_panel=TURNS)
def upload(
    path: Annotated[Path, Argument(metavar="FILE")],
    media_type: Annotated[str | None, Option(help="That of the file's suffix by default.")] = None,
    scope: o.Scope = None,
) -> None:
    """Store a file, and print the JSON that refers to it in a message."""
    from agentturn.cli import files

    _run(files.upload(path, media_type))


@app.command(rich_help_panel=TURNS)
def follow_ups(
    conversation: Annotated[str, Argument(help="The conversation's id.")],
    as_json: o.Json = False,
    scope: o.Scope = None,
) -> None:
    """List a conversation's pending background calls and reminders."""
    from agentturn.cli import turns

    _run(turns.follow_ups(conversation, as_json), as_json)


@app.command(rich_help_panel=TURNS)
def cancel(
    turn: o.TurnId, reason: str = "", as_json: o.Json = False, scope: o.Scope = None
) -> None:
    """End a turn and its children."""
    from agentturn.cli import turns

    _run(turns.cancel(turn, reason, as_json), as_json)


@app.command(rich_help_panel=TURNS)
def pause(
    turn: o.TurnId,
    reason: str = "",
    descendants: o.Descendants = False,
    by: o.By = None,
    as_json: o.Json = False,
    scope: o.Scope = None,
) -> None:
    """Hold a turn before its next step."""
    from agentturn.cli import turns

    _run(turns.control("pause", turn, reason, descendants, by, as_json), as_json)


@app.command(rich_help_panel=TURNS)
def resume(
    turn: o.TurnId,
    reason: str = "",
    descendants: o.Descendants = False,
    by: o.By = None,
    as_json: o.Json = False,
    scope: o.Scope = None,
) -> None:
    """Go on after a pause, with the descendants that it held."""
    from agentturn.cli import turns

    _run(turns.control("resume", turn, reason, descendants, by, as_json), as_json)


@app.command(rich_help_panel=REQUESTS)
def inbox(
    agent: o.OfAgent = None,
    kind: Annotated[
        str | None, Option(help="Such as approval, form, question or deferred.")
    ] = None,
    role: Annotated[str | None, Option(help="Only those for this role.")] = None,
    limit: o.Limit = 50,
    as_json: o.Json = False,
    scope: o.Scope = None,
) -> None:
    """List what waits for a person, oldest first."""
    from agentturn.cli import requests

    _run(requests.inbox(agent, kind, role, limit, as_json), as_json)


@app.command(rich_help_panel=REQUESTS)
def approve(
    request: o.RequestId,
    edits: Annotated[
        list[str] | None, Argument(metavar="[NAME=VALUE]...", help="Arguments to change first.")
    ] = None,
    comment: str | None = None,
    remember: Annotated[
        bool, Option("--remember", help="Approve the conversation's later calls like it too.")
    ] = False,
    by: o.By = None,
    as_json: o.Json = False,
    scope: o.Scope = None,
) -> None:
    """Let a call run."""
    from agentturn.cli import requests

    fields = {"comment": comment, "remember": remember}
    _run(requests.decide("approve", request, by, as_json, edits or (), **fields), as_json)


@app.command(rich_help_panel=REQUESTS)
def reject(
    request: o.RequestId,
    reason: Annotated[str | None, Option(help="The model is told it.")] = None,
    by: o.By = None,
    as_json: o.Json = False,
    scope: o.Scope = None,
) -> None:
    """Refuse a request. The turn goes on."""
    from agentturn.cli import requests

    _run(requests.decide("reject", request, by, as_json, reason=reason), as_json)


@app.command(rich_help_panel=REQUESTS)
def submit(
    request: o.RequestId,
    values: Annotated[
        list[str] | None,
        Argument(metavar="NAME=VALUE...", help="Or one JSON object, or a question's answer."),
    ] = None,
    by: o.By = None,
    as_json: o.Json = False,
    scope: o.Scope = None,
) -> None:
    """Fill in a form, answer a question, or say that a call was undone by hand."""
    from agentturn.cli import requests

    _run(requests.decide("submit", request, by, as_json, values or ()), as_json)


@app.command(rich_help_panel=REQUESTS)
def complete(
    deferred_id: Annotated[str, Argument(help="The tool's ctx.deferred_id.")],
    result: Annotated[str | None, Argument(help="JSON, or plain text.")] = None,
    error: Annotated[str | None, Option(help="Why the call failed, in place of a result.")] = None,
    by: o.By = None,
    as_json: o.Json = False,
    scope: o.Scope = None,
) -> None:
    """Give a deferred call its result."""
    from agentturn.cli import requests

    _run(requests.complete(deferred_id, result, error, by, as_json), as_json)


@app.command(rich_help_panel=REQUESTS)
def forget(
    conversation: Annotated[str, Argument(help="The conversation's id.")],
    key: Annotated[str, Argument(help="The policy's remember_as.")],
    scope: o.Scope = None,
    as_json: o.Json = False,
) -> None:
    """Revoke a remembered approval."""
    from agentturn.cli import requests

    _run(requests.forget(conversation, key, as_json), as_json)


@app.command(rich_help_panel=REQUESTS)
def audit(
    format: Annotated[str, Option(help="csv or jsonl.")] = "csv",
    scope: o.Scope = None,
    since: Annotated[str | None, Option(help="A date or time, in UTC by default.")] = None,
    until: Annotated[str | None, Option(help="Only before this date or time.")] = None,
) -> None:
    """Export every decision."""
    from agentturn.cli import requests

    _run(requests.audit(format, since, until))


@app.command(rich_help_panel=CHANGES)
def check(sources: o.Sources, as_json: o.Json = False, scope: o.Scope = None) -> None:
    """Name each open turn that this code would affect. Exits with 1 if there is one."""
    from agentturn.cli.replay import check_open_turns

    _run(check_open_turns(sources, as_json), as_json)


@app.command(rich_help_panel=CHANGES)
def export(
    turn_ids: Annotated[list[str], Argument(metavar="TURN...")],
    to: Annotated[Path, Option(metavar="DIR", help="The folder of cases.")] = Path("cases"),
    redact: Annotated[
        str | None, Option(metavar="FILE:FUNCTION", help="Maps each string of a case.")
    ] = None,
    as_json: o.Json = False,
    scope: o.Scope = None,
) -> None:
    """Save turns as cases, one file each."""
    from agentturn.cli import replay

    _run(replay.export(turn_ids, to, redact, as_json), as_json)


@app.command(rich_help_panel=CHANGES)
def replay(
    sources: o.Sources,
    cases: Annotated[Path | None, Option(metavar="DIR", help="A folder of cases, or one.")] = None,
    turn: Annotated[list[str] | None, Option(metavar="ID", help="A turn. It may repeat.")] = None,
    since: Annotated[str | None, Option(metavar="AGE", help="Recent turns, such as 7d.")] = None,
    agent: Annotated[str | None, Option(help="With --since: only this agent's.")] = None,
    live: Annotated[bool, Option("--live", help="Let the model answer each step anew.")] = False,
    max_cost: Annotated[float | None, Option(help="The most dollars that it may spend.")] = None,
    max_model_calls: Annotated[int, Option(min=1, help="At once.")] = 8,
    judge: Annotated[
        str | None, Option(metavar="FILE:FUNCTION", help="Says whether a new answer will do.")
    ] = None,
    junit: Annotated[Path | None, Option(metavar="FILE", help="Write JUnit XML there.")] = None,
    html: Annotated[Path | None, Option(metavar="FILE", help="Write a page there.")] = None,
    as_json: o.Json = False,
    scope: o.Scope = None,
) -> None:
    """Put recorded turns through this code. Exits with 1 on a regression."""
    from agentturn.cli.replay import Outputs, Selection, replay_turns

    selection, outputs = Selection(cases, turn or [], since, agent), Outputs(as_json, junit, html)
    options = {"live": live, "max_cost": max_cost, "max_model_calls": max_model_calls}
    _run(replay_turns(sources, selection, outputs, judge, **options), as_json)


@app.command(rich_help_panel=SERVICES)
def dev(
    sources: o.Sources,
    port: o.ConsolePort = 8000,
    temporal_port: o.TemporalPort = 7233,
    ui_port: o.UiPort = 8233,
    directory: o.Directory = o.HOME,
    reload: Annotated[
        bool, Option("--reload", help="Load the code again when it changes.")
    ] = False,
) -> None:
    """Run an embedded Temporal server, a worker and the console, all in one."""
    from agentturn.cli import services

    services.dev(sources, directory, port, temporal_port, ui_port, reload)


@app.command(rich_help_panel=SERVICES)
def worker(
    sources: o.Sources,
    max_model_calls: Annotated[int | None, Option(help="At once. No limit by default.")] = None,
    max_tool_calls: Annotated[int | None, Option(help="At once. No limit by default.")] = None,
    max_cached_workflows: Annotated[
        int | None, Option(help="Turns kept in memory. 1000 by default.")
    ] = None,
    drain_seconds: Annotated[
        float | None, Option(help="For running calls to finish after SIGTERM. 20 by default.")
    ] = None,
    health_port: Annotated[int | None, Option(help="Serve a health check there.")] = None,
    health_host: Annotated[str | None, Option(help="127.0.0.1 by default.")] = None,
    log_format: Annotated[str | None, Option(help="text or json.")] = None,
    log_level: Annotated[str | None, Option(help="debug, info, warning or error.")] = None,
) -> None:
    """Host agents. Each option is also a variable, such as AGENTTURN_HEALTH_PORT."""
    from agentturn.cli import services

    services.worker(
        sources,
        max_model_calls=max_model_calls,
        max_tool_calls=max_tool_calls,
        max_cached_workflows=max_cached_workflows,
        drain_seconds=drain_seconds,
        health_port=health_port,
        health_host=health_host,
        log_format=log_format,
        log_level=log_level,
    )


@app.command(rich_help_panel=SERVICES)
def console(
    port: o.ConsolePort = 8000,
    host: o.Host = "127.0.0.1",
    temporal_ui_url: Annotated[
        str | None, Option(envvar="AGENTTURN_TEMPORAL_UI_URL", help="For links to the Web UI.")
    ] = None,
) -> None:
    """Serve the inbox, the chat and the HTTP API."""
    from agentturn.cli import services

    _run(services.console(host, port, temporal_ui_url))


@app.command(rich_help_panel=SERVICES)
def server(
    port: o.TemporalPort = 7233, ui_port: o.UiPort = 8233, directory: o.Directory = o.HOME
) -> None:
    """Run only the embedded Temporal server, for workers that you start yourself."""
    from agentturn.cli import services

    _run(services.server(directory, port, ui_port))


@app.command(rich_help_panel=UPKEEP)
def usage(
    group_by: Annotated[str, Option(help="scope, agent, model or day.")] = "scope",
    since: Annotated[str | None, Option(metavar="DAY", help="The first day, in UTC.")] = None,
    until: Annotated[str | None, Option(metavar="DAY", help="The day after the last.")] = None,
    as_json: o.Json = False,
    scope: o.Scope = None,
) -> None:
    """Report what model calls have used and cost."""
    from agentturn.cli.usage import report

    _run(report(group_by, since, until, as_json), as_json)


@app.command(rich_help_panel=UPKEEP)
def store(
    key: Annotated[
        str | None, Argument(metavar="[KEY]", help="Without one, the values are listed.")
    ] = None,
    put: Annotated[
        str | None, Option(metavar="JSON", help="Set the key to this, or to - for standard input.")
    ] = None,
    delete: Annotated[bool, Option("--delete", help="Remove the key.")] = False,
    search: Annotated[str, Option(help="List only the keys and scopes with these words.")] = "",
    limit: o.Limit = 50,
    as_json: o.Json = False,
    scope: o.Scope = None,
) -> None:
    """List, read, set or delete the notes and other values that outlast turns."""
    from agentturn.cli.store import store

    _run(store(key, put, delete, search, limit, as_json), as_json)


@app.command(rich_help_panel=UPKEEP)
def prune(
    older_than: Annotated[str, Option(metavar="AGE", help="Such as 90d, 12h or 30m.")],
    audit_older_than: Annotated[
        str | None, Option(metavar="AGE", help="Also delete the audit and usage of turns this old.")
    ] = None,
    as_json: o.Json = False,
    scope: o.Scope = None,
) -> None:
    """Delete turns that ended long ago from the journal, but for their audit and usage."""
    from agentturn.cli import maintenance

    _run(maintenance.prune(older_than, audit_older_than, as_json), as_json)


@app.command(rich_help_panel=UPKEEP)
def erase(
    conversation: Annotated[str | None, Option(help="Only this conversation.")] = None,
    as_json: o.Json = False,
    scope: o.Scope = None,
) -> None:
    """Delete a scope's or a conversation's turns, open ones too, from the journal and Temporal."""
    from agentturn.cli import maintenance

    _run(maintenance.erase(conversation, as_json), as_json)


@app.command(rich_help_panel=UPKEEP)
def recover(
    turn_ids: Annotated[
        list[str] | None, Argument(metavar="[TURN]...", help="Only these root turns.")
    ] = None,
    settle: Annotated[
        bool, Option("--settle", help="Settle them. Without it, nothing changes.")
    ] = False,
    as_json: o.Json = False,
) -> None:
    """List the turns that a restore has affected, with each call that may have run."""
    from agentturn.cli import recovery

    _run(recovery.recover(turn_ids or [], settle, as_json), as_json)


@app.command(rich_help_panel=UPKEEP)
def pair(
    directory: Annotated[
        Path | None, Option(help="Pair the embedded server and the journal that are kept here.")
    ] = None,
) -> None:
    """Make the task queue and the journal belong together, after one was lost or replaced."""
    from agentturn.cli import maintenance

    _run(maintenance.pair(directory), False)


@app.command(rich_help_panel=UPKEEP)
def register_search_attributes(as_json: o.Json = False) -> None:
    """Let Temporal search turns by agent, status and conversation."""
    from agentturn.cli import maintenance

    _run(maintenance.register_search_attributes(as_json), as_json)
