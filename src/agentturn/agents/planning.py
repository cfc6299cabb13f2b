"""Planning: the policy, the plan as a turn keeps it, and the tools with which a model writes it."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from graphlib import CycleError, TopologicalSorter
from typing import Any, Literal, Self

from pydantic import Field

from agentturn.agents.context import ToolContext, TurnContext
from agentturn.agents.definition import Definition
from agentturn.agents.tools.builtin import builtin, object_schema
from agentturn.agents.tools.sources import Resolver, ToolGroup
from agentturn.agents.tools.tool import Tool
from agentturn.contract.base import JsonObject
from agentturn.contract.errors import DefinitionError
from agentturn.contract.internal.encoding import Internal
from agentturn.contract.internal.names import PROGRESS_KEY
from agentturn.contract.limits import KB
from agentturn.contract.turn import Plan, PlanTask

LEVELS_KEY = "agentturn.plan_levels"  # in the variables of a task's turn
_MOST_TASKS = 100
_PLAN_BYTES = 32 * KB


@dataclass(frozen=True, kw_only=True)
class Planning:
    """Lets an agent's model split its work into tasks, each of which runs as a child turn."""

    agents: Sequence[Definition[Any]] = ()
    """Who may be given a task, besides the agent itself."""
    max_tasks: int = 10
    """The most tasks in a plan, counting those that have run. At most 100."""
    max_depth: int = 1
    """Levels of plans. At 1, a task cannot make a plan of its own."""
    max_replans: int = 0
    """How often the model may revise the plan. While it may, it decides after a task fails."""
    on_failure: Literal["stop", "continue"] = "stop"
    """With no replan left: skip all other tasks, or only those that depend on the failed one."""
    max_result_chars: int | None = 20_000
    """How much of a task's result the model and later tasks see."""
    summary: bool = True
    """Whether the model writes the answer. If not, it is the last completed task's result."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "agents", tuple(self.agents))
        faults = {
            "agents must be Agent or Team objects": not all(
                isinstance(agent, Definition) for agent in self.agents
            ),
            f"max_tasks must be from 1 to {_MOST_TASKS}": not 1 <= self.max_tasks <= _MOST_TASKS,
            "max_depth must be at least 1": self.max_depth < 1,
            "max_replans must not be negative": self.max_replans < 0,
            'on_failure must be "stop" or "continue"': self.on_failure not in ("stop", "continue"),
            "max_result_chars must be at least 1, or None": self.max_result_chars is not None
            and self.max_result_chars < 1,
        }
        for fault, found in faults.items():
            if found:
                raise DefinitionError(f"This Planning cannot work: {fault}.")

    def _levels(self, ctx: TurnContext) -> int:
        """The levels of plans that may start from this turn."""
        left = ctx.variables.get(LEVELS_KEY)
        return min(self.max_depth, left) if isinstance(left, int) else self.max_depth


class Task(Internal):
    id: str
    title: str
    description: str = ""
    expected_output: str = ""
    agent: str
    depends_on: list[str] = Field(default_factory=list)
    status: str = "pending"
    turn_id: str | None = None
    result: str | None = None
    """The id of the journal entry that holds its result."""
    told: bool = False
    """Whether the model has been given its outcome."""


class PlanProgress(Internal):
    """A plan and its progress."""

    goal: str
    tasks: list[Task]
    replans: int = 0
    running: bool = True
    """False once its results have gone back to the model."""
    steered: bool = False
    """A message has stopped it, so it may be revised once without spending a replan."""

    @classmethod
    def of(cls, ctx: TurnContext) -> Self | None:
        stored = ctx._progress_state.get(PROGRESS_KEY)
        return cls.model_validate(stored) if stored else None

    def keep(self, ctx: TurnContext) -> None:
        ctx._progress_state[PROGRESS_KEY] = self.dump()

    def shown(self) -> Plan:
        tasks = [PlanTask.model_validate(task, from_attributes=True) for task in self.tasks]
        return Plan(goal=self.goal, tasks=tasks)

    def with_status(self, *statuses: str) -> list[Task]:
        return [task for task in self.tasks if task.status in statuses]


def plan_tools(planning: Planning, owner: str) -> ToolGroup:
    names = [owner, *(agent.name for agent in planning.agents)]
    if len(set(names)) < len(names):
        raise DefinitionError(f"Two of the agents that {owner!r} plans for have one name.")

    def accept(ctx: ToolContext, progress: PlanProgress, tasks: list[JsonObject]) -> str:
        progress.tasks += [Task.model_validate({"agent": owner} | task) for task in tasks]
        if fault := _fault_in(progress, planning):
            return f"The plan was refused, and nothing has changed. {fault}"
        progress.keep(ctx)
        return "The plan was accepted. Its results follow once its tasks have run."

    async def create_plan(ctx: ToolContext, goal: str, tasks: list[JsonObject]) -> str:
        if PlanProgress.of(ctx):
            return "The plan was refused: this turn has made its one plan already."
        return accept(ctx, PlanProgress(goal=goal, tasks=[]), tasks)

    async def revise_plan(ctx: ToolContext, reason: str, tasks: list[JsonObject]) -> str:
        if (old := PlanProgress.of(ctx)) is None:
            return "There is no plan to revise. Call create_plan."
        if old.replans >= planning.max_replans and not old.steered:
            return "The plan was refused: it may not be revised again. Answer with what you have."
        done, replans = old.with_status("completed", "failed"), old.replans + (not old.steered)
        return accept(ctx, PlanProgress(goal=old.goal, tasks=done, replans=replans), tasks)

    listed = {"type": "array", "items": _task_schema(names), "maxItems": planning.max_tasks}
    create, revise = [
        _plan_tool(
            create_plan,
            "Split the work into tasks. They run at once, and you get their results.",
            goal=_text("What the tasks are to achieve together.", 4000),
            tasks=listed | {"minItems": 1},
        ),
        _plan_tool(
            revise_plan,
            "Replace all the tasks that have not run. Those that have run stay as they are: "
            "do not list them, though a task may depend on a completed one.",
            reason=_text("Why the plan changes.", 4000),
            tasks=listed,
        ),
    ]

    async def revise_if_steered(ctx: TurnContext) -> list[Tool]:
        return [revise] if (progress := PlanProgress.of(ctx)) and progress.steered else []

    roster = "".join(f"\n- {agent.name}: {agent.description}" for agent in planning.agents)
    return ToolGroup(
        [create, revise if planning.max_replans else Resolver(revise_if_steered)],
        when=lambda ctx, _: planning._levels(ctx) > 0,
        instructions=(
            "For work that has several parts, call create_plan. Tasks run in parallel unless one "
            "depends on another. A task sees only the goal, its own text and the results of those "
            "that it depends on. Answer a simple request without a plan."
            + (f" Besides you, these agents can take a task:{roster}" if roster else "")
        ),
    )


def _plan_tool(function: Any, description: str, **properties: JsonObject) -> Tool:
    made = builtin(function.__name__, description, object_schema(properties), function)
    # Read-only calls run in parallel. These must not, so that the second sees the first one's plan.
    return replace(made, read_only=False, local=False)


def _task_schema(agents: list[str]) -> JsonObject:
    required = {
        "id": _text("Short, and unique in the plan.", 64),
        "title": _text("One line, for people who watch.", 200),
    }
    optional: JsonObject = {
        "description": {"type": "string", "description": "All that is needed to do it."},
        "expected_output": {"type": "string"},
        "agent": {"type": "string", "enum": agents, "description": f"By default {agents[0]}."},
        "depends_on": {
            "type": "array",
            "items": {"type": "string"},
            "description": "The ids of the tasks whose results it needs.",
        },
    }
    return object_schema(required, **optional)


def _text(description: str, longest: int) -> JsonObject:
    return {"type": "string", "description": description, "minLength": 1, "maxLength": longest}


def _fault_in(progress: PlanProgress, planning: Planning) -> str | None:
    for task_id, count in Counter(task.id for task in progress.tasks).items():
        if count > 1:
            return f"The id {task_id!r} is taken, by another task or by one that has run."
    if not 1 <= len(progress.tasks) <= planning.max_tasks:
        return f"It may have from 1 to {planning.max_tasks} tasks, counting those that have run."
    usable = {task.id for task in progress.with_status("pending", "completed")}
    for task in progress.with_status("pending"):
        if missing := [other for other in task.depends_on if other not in usable]:
            return f"{task.id!r} depends on {missing[0]!r}, which failed or is not in the plan."
    try:
        TopologicalSorter({task.id: task.depends_on for task in progress.tasks}).prepare()
    except CycleError as error:
        return f"These tasks depend on each other in a circle: {', '.join(error.args[1][1:])}."
    if len(progress.model_dump_json(exclude_defaults=True).encode()) > _PLAN_BYTES:
        return f"It is larger than {_PLAN_BYTES // KB} KB. Write shorter descriptions."
    return None
