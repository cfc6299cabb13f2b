"""`check`, `export` and `replay`: what new code would do, before it is deployed."""

from collections import defaultdict
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from contextlib import asynccontextmanager, contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from hashlib import sha256
from operator import attrgetter
from pathlib import Path
from typing import Any
from urllib.parse import quote

from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeRemainingColumn

from agentturn.activities.runtime.agents import AnyAgent
from agentturn.cli.maintenance import read_age
from agentturn.cli.output import bad_input, print_json
from agentturn.cli.scope import connect
from agentturn.importing import load
from agentturn.replay import Case, Problem, check, replay, wording
from agentturn.replay.hosting import OnProgress, closing_sources
from agentturn.replay.recent import started_since
from agentturn.terminal.program import Exit
from agentturn.terminal.screen import err, one_line, out, say
from agentturn.worker.discovery import agents_in
from agentturn.worker.logs import configure_logs

_LONGEST_NAME = 200


async def check_open_turns(sources: Sequence[str], as_json: bool) -> Exit:
    checked = 0
    async with _agents(sources) as agents, connect() as turns:
        with _progress("Checking") as show:

            def on_progress(done: int, total: int) -> None:
                nonlocal checked
                checked = done
                show(done, total)

            problems = await check(turns, *agents, on_progress=on_progress)
    if as_json:
        print_json({"checked": checked, "problems": problems})
    else:
        print_problems(problems)
        count = len({p.turn_id for p in problems} - {None})
        of = wording.counted(checked, "open turn")
        text = f"This code would affect {count:,} of {of}." if count else f"No problem in {of}."
        text += " New turns would fail." if any(not p.turn_id for p in problems) else ""
        say((text, "bold red" if problems else "bold green"), to=out)
    return Exit.FAILED if problems else Exit.OK


def print_problems(problems: Sequence[Problem]) -> None:
    """Grouped by cause."""
    causes: dict[tuple[str, str], list[Problem]] = defaultdict(list)
    for problem in problems:
        causes[problem.code, problem.message].append(problem)
    for (code, message), found in sorted(causes.items()):
        say((f"{code} ({len(found):,}): ", "bold red"), one_line(message, 600), to=out)
        rows = (
            f"  {p.turn_id or 'new turns'}"
            + (f"  in {p.scope}" if p.scope else "")
            + (f"  request {p.request_id}" if p.request_id else "")
            for p in found
        )
        say("\n".join(rows), "\n", to=out)


async def export(turn_ids: Sequence[str], folder: Path, redact: str | None, as_json: bool) -> None:
    """If one turn cannot be exported, no file is written."""
    function = _function("--redact", redact)
    async with connect() as turns:
        cases = [await turns.export(turn_id, redact=function) for turn_id in turn_ids]
    paths = [folder / _file_name(case.turn_id) for case in cases]
    for case, path in zip(cases, paths, strict=True):
        case.save(path)
    print_json({"files": paths}) if as_json else say("\n".join(map(str, paths)), to=out)


def _file_name(turn_id: str) -> str:
    name = quote(turn_id, safe="")
    if name.startswith("."):  # it would be hidden
        name = f"%2E{name[1:]}"
    if len(name) > _LONGEST_NAME:
        name = f"{name[:_LONGEST_NAME]}-{sha256(turn_id.encode()).hexdigest()[:16]}"
    return f"{name}.json"


@dataclass(frozen=True)
class Selection:
    """Which turns to replay."""

    cases: Path | None
    turn_ids: Sequence[str]
    since: str | None
    agent: str | None

    async def load(self) -> list[Case]:
        if sum(map(bool, (self.cases, self.turn_ids, self.since))) != 1:
            raise bad_input("Give one of --cases DIR, --turn ID and --since AGE, such as 7d.")
        if self.agent and not self.since:
            raise bad_input("--agent goes with --since.")
        if self.cases:
            files = [self.cases]
            if self.cases.is_dir() and not (
                files := sorted(self.cases.rglob("*.[jJ][sS][oO][nN]"))
            ):
                raise bad_input(f"There is no .json file in {self.cases}, so nothing to replay.")
            return [Case.load(file) for file in files]
        start = self.since and datetime.now(UTC) - read_age("--since", self.since)
        async with connect() as turns:
            turn_ids = await started_since(turns, start, self.agent) if start else self.turn_ids
            if not turn_ids:
                raise bad_input(f"No such turn started in the last {self.since}.")
            with _progress("Reading") as show:
                cases = []
                for turn_id in dict.fromkeys(turn_ids):
                    cases.append(await turns.export(turn_id))
                    show(len(cases), len(turn_ids))
        return cases


@dataclass(frozen=True)
class Outputs:
    as_json: bool
    junit: Path | None
    html: Path | None


async def replay_turns(
    sources: Sequence[str],
    selection: Selection,
    outputs: Outputs,
    judge: str | None,
    **options: Any,
) -> Exit:
    async with _agents(sources) as agents:
        function, cases = _function("--judge", judge), await selection.load()
        with _progress("Replaying") as show:
            report = await replay(cases, *agents, judge=function, on_progress=show, **options)
    if outputs.as_json:
        print_json(report)
    else:
        for line in wording.lines(report):
            say(line, to=out)
    for path, write in ((outputs.junit, report.to_junit), (outputs.html, report.to_html)):
        if path:
            _save(path, write())
    return Exit.FAILED if report.regressions else Exit.OK


def _save(path: Path, text: str) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8")
    except OSError as error:
        raise bad_input(f"The report {path} cannot be written: {error.strerror}.") from None


@asynccontextmanager
async def _agents(sources: Sequence[str]) -> AsyncIterator[list[AnyAgent]]:
    """The report has all that a worker would log. Sources of tools are closed at the end."""
    configure_logs("text", "error")
    async with closing_sources(agents := agents_in(sources)):
        yield agents


def _function(option: str, named: str | None) -> Callable[..., Any] | None:
    if named is None:
        return None
    module, _, name = named.rpartition(":")
    try:
        found = attrgetter(name)(load(module)) if module and name else None
    except AttributeError:
        found = None
    if not callable(found):
        raise bad_input(f"{option} {named} names no function. Write it as file.py:function.")
    function: Callable[..., Any] = found
    return function


@contextmanager
def _progress(title: str) -> Iterator[OnProgress]:
    columns = (title, BarColumn(), MofNCompleteColumn(), TimeRemainingColumn())
    with Progress(*columns, console=err, transient=True, disable=not err.is_terminal) as bar:
        task = bar.add_task(title, total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total)
