"""`run`, `fork` and `chat`. The first and last work on a deployment or straight from a file."""

import json
import sys
from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Literal, Self

from agentturn import TurnClient, TurnHandle
from agentturn.activities.runtime.agents import AnyAgent
from agentturn.cli.files import with_files
from agentturn.cli.output import bad_input, errors_as_json, print_json
from agentturn.cli.scope import confined, connect
from agentturn.contract.errors import AgentTurnError
from agentturn.contract.limits import MAX_INPUT_BYTES
from agentturn.contract.turn import RunResult
from agentturn.terminal import chat, follow
from agentturn.terminal.program import Ending, reporting
from agentturn.terminal.screen import out, say
from agentturn.worker.discovery import agents_in


@dataclass(frozen=True)
class Location:
    """Where an agent runs: on the deployment, or in this process if it is among `hosted`."""

    agent: str
    hosted: Sequence[AnyAgent] = ()
    directory: Path | None = None

    @classmethod
    def of(
        cls, target: str, agent: str | None, directory: Path | None, as_json: bool = False
    ) -> Self:
        """Call it outside the event loop, since importing a user's file may start one."""
        with reporting(), errors_as_json(as_json):
            if not set(target) & set("./\\"):  # an agent's name has none of these
                if agent or directory:
                    raise bad_input(f"--agent and --directory go with a file, such as ./{target}.")
                return cls(target)
            hosted = agents_in([target])
            return cls(_choose(hosted, agent, target), hosted, directory)

    @property
    def is_durable(self) -> bool:
        return not self.hosted or self.directory is not None

    @asynccontextmanager
    async def client(self) -> AsyncIterator[TurnClient]:
        if not self.hosted:
            async with connect() as turns:
                yield turns
            return
        from agentturn.cli.embedded_worker import embedded
        from agentturn.settings import WorkerSettings
        from agentturn.worker.logs import configure_logs

        settings = WorkerSettings.read(drain_seconds=0)
        given = "log_level" in settings.model_fields_set
        configure_logs(settings.log_format, settings.log_level if given else "error")
        async with AsyncExitStack() as stack:
            home = self.directory or stack.enter_context(TemporaryDirectory(prefix="agentturn-"))
            running = embedded(self.hosted, settings, Path(home), ui=False)
            yield confined((await stack.enter_async_context(running))[0])

    def warn_if_left_waiting(self, result: RunResult[Any] | None) -> None:
        if not (result and result.pending and self.hosted):
            return
        if self.directory:
            advice = f"To go on: agentturn dev FILE --directory {self.directory}"
        else:
            advice = "It is not kept. To answer later, run it with --directory .agentturn."
        say((f"The turn needs a person, and its server stops now. {advice}", "yellow"))


def _choose(hosted: Sequence[AnyAgent], wanted: str | None, target: str) -> str:
    names = list(dict.fromkeys(agent.name for agent in hosted))
    helpers = {helper.name for agent in hosted for helper in agent._helpers()}  # noqa: SLF001
    top_level = [name for name in names if name not in helpers]
    if wanted in names:
        return wanted
    if wanted is None and len(top_level) == 1:
        return top_level[0]
    raise bad_input(f"Choose one of the agents in {target} with --agent: {', '.join(names)}.")


@dataclass(frozen=True)
class Start:
    text: str
    turn_id: str | None
    conversation_id: str | None
    variables: Sequence[str]
    by: str | None
    on_busy: Literal["reject", "queue", "steer"]
    client_tools: str | None = None
    files: Sequence[Path] | None = None

    async def send(self, turns: TurnClient, agent: str, *, streaming: bool) -> TurnHandle[Any]:
        if not all("=" in pair for pair in self.variables):
            raise bad_input("Write --var as NAME=VALUE.")
        try:
            client_tools = json.loads(self.client_tools or "[]")
        except (ValueError, RecursionError) as error:
            raise bad_input(f"--client-tools is not valid JSON: {error}.") from None
        try:
            return await turns.start(
                agent,
                with_files(_standard_input() if self.text == "-" else self.text, self.files),
                turn_id=self.turn_id,
                conversation_id=self.conversation_id,
                variables=dict(pair.split("=", 1) for pair in self.variables),
                streaming=streaming,
                started_by=self.by,
                on_busy=self.on_busy,
                client_tools=client_tools,
            )
        except AgentTurnError as error:
            if error.code != "turn_exists" or not self.turn_id:
                raise
        say((f"The turn {self.turn_id} exists, so it is not started again.", "yellow"))
        return turns.get(self.turn_id)


def _standard_input() -> str:
    data = sys.stdin.buffer.read(MAX_INPUT_BYTES + 1)
    if len(data) > MAX_INPUT_BYTES:
        raise bad_input(f"The input is larger than {MAX_INPUT_BYTES:,} bytes.")
    try:
        return data.decode("utf-16" if data[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig")
    except UnicodeDecodeError:
        raise bad_input("Standard input is not text in UTF-8. Save it as that.") from None


async def run(
    location: Location, start: Start, *, detach: bool, ask: bool, as_json: bool
) -> Ending:
    if detach and location.hosted:
        raise bad_input("--detach needs a worker that stays: use the agent's name, not its file.")
    async with location.client() as turns:
        turn = await start.send(turns, location.agent, streaming=not as_json)
        result = await _follow_or_detach(
            turns,
            turn,
            detach=detach,
            ask=ask,
            by=start.by,
            as_json=as_json,
            prints_id=location.is_durable,
        )
    location.warn_if_left_waiting(result)
    return result


async def fork(
    source: str,
    files: list[Path] | None,
    *,
    detach: bool,
    ask: bool,
    by: str | None,
    as_json: bool,
    **given: Any,
) -> Ending:
    """`given` is for `TurnClient.fork`. What is `None` there keeps its default."""
    options = {name: value for name, value in given.items() if value is not None}
    if files:
        options["input"] = with_files(options.get("input", ""), files)
    async with connect() as turns:
        turn = await turns.fork(source, started_by=by, streaming=not as_json, **options)
        return await _follow_or_detach(turns, turn, detach=detach, ask=ask, by=by, as_json=as_json)


async def _follow_or_detach(
    turns: TurnClient,
    turn: TurnHandle[Any],
    *,
    detach: bool,
    ask: bool,
    by: str | None,
    as_json: bool,
    prints_id: bool = True,
) -> RunResult[Any] | None:
    """Follow a turn that has just been started, or with `detach` only print its id."""
    if detach:
        print_json({"turn_id": turn.id}) if as_json else say(turn.id, to=out)
        return None
    if as_json:
        print_json(result := await turn.wait())
        return result
    if prints_id:
        say((f"Turn {turn.id}", "dim"))
    return await follow(turns, turn.id, on_request="ask" if ask else "return", by=by)


async def start_chat(location: Location, conversation_id: str | None, by: str | None) -> Ending:
    async with location.client() as turns:
        result = await chat(turns, location.agent, conversation_id=conversation_id, by=by)
    location.warn_if_left_waiting(result)
    return result
