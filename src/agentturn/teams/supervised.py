"""Protocols in which the team's model says who works next."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from agentturn.contract.base import JsonObject
from agentturn.teams.assignments import Assignment, Decision, Finish, Report
from agentturn.teams.schemas import list_of, one_of, or_null, record, text
from agentturn.teams.team import TeamProtocol, TeamRun

TASK = text("What to do, complete in itself.")
_SUPERVISE = (
    "You supervise a team. Either give out the next work, or finish: give out none, and write the "
    "`answer` for the user. Leave that null if the latest report is the answer as it stands. "
    "With no rounds left, you must finish."
)
_POSTS = {
    "notes": list_of(
        record(key=text("A short name."), value=text("Replaces what is under that name.")),
        "Findings to put on the board, for the whole team.",
    ),
    "todos": list_of(text("Complete in itself."), "New work that the request still needs."),
}


async def supervise(
    run: TeamRun, work: str, fields: JsonObject, context: JsonObject, unfinished: str | None = None
) -> JsonObject | Finish:
    """The supervisor's decision, which has `fields`, or its answer if the field `work` is empty.

    `unfinished` says why it may not finish yet.
    """

    def fault(decision: JsonObject) -> str | None:
        if decision[work]:
            return None
        if not (decision["answer"] or any(report.completed for report in run.trace)):
            return "No member has answered yet, so give out work or write an answer."
        return unfinished

    overview = {
        "members": run.roster,
        "times_assigned": Counter(report.member for report in run.trace),
        "reports": run.recent,
        "rounds_left": run.team.max_rounds - run.rounds,
    }
    decision: JsonObject = await run.ask(
        _SUPERVISE,
        context=overview | context,
        output=record(**fields, answer=or_null(text("The team's final answer."))),
        check=fault,
    )
    return decision if decision[work] else Finish(decision["answer"] or run.last_answer())


def _assignments(run: TeamRun, **more: JsonObject) -> JsonObject:
    each = record(member=one_of(run.members), task=TASK, **more)
    return {"assignments": list_of(each, "They run at the same time. Empty to finish.")}


@dataclass(frozen=True)
class Hierarchical(TeamProtocol):
    """A supervisor routes work by description and profile, reads the reports, and answers."""

    async def next(self, run: TeamRun) -> Decision:
        decision = await supervise(run, "assignments", _assignments(run), {})
        if isinstance(decision, Finish):
            return decision
        return [Assignment(item["member"], item["task"]) for item in decision["assignments"]]


@dataclass(frozen=True)
class Blackboard(TeamProtocol):
    """Members post notes and to-dos to a board. A supervisor may not finish while one is open."""

    async def next(self, run: TeamRun) -> Decision:
        notes, todos = _board(run.trace)
        board = {"board": {"notes": notes, "open_todos": todos}}
        about = {"description": "The open to-do that this settles, if any."}
        fields = _assignments(run, **({"todo": or_null(one_of(todos)) | about} if todos else {}))
        # With no round left to settle them in, an answer is worth more than a refusal.
        must_go_on = todos and run.rounds < run.team.max_rounds
        unfinished = "To-dos are still open, so assign them." if must_go_on else None
        decision = await supervise(run, "assignments", fields, board, unfinished)
        if isinstance(decision, Finish):
            return decision
        return [
            Assignment(
                item["member"],
                item["task"],
                context={"reports": run.recent} | board,
                extras=_POSTS,
                data={"todo": item.get("todo") if todos else None},
            )
            for item in decision["assignments"]
        ]


def _board(trace: Sequence[Report]) -> tuple[dict[str, str], list[str]]:
    notes: dict[str, str] = {}
    todos: dict[str, None] = {}
    for report in trace:
        notes |= {note["key"]: note["value"] for note in report.extras.get("notes", ())}
        todos |= dict.fromkeys(todo for todo in report.extras.get("todos", ()) if todo.strip())
        if report.completed and report.data:
            todos.pop(report.data["todo"], None)
    return notes, list(todos)
