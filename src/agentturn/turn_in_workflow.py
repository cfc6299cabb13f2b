"""An agent's turn as one step of your own workflow."""

import asyncio
from typing import TYPE_CHECKING, Any, Unpack

from pydantic import ValidationError
from pydantic_core import to_json
from temporalio import workflow

from agentturn.agents.schema.adapters import adapter_for
from agentturn.contract.base import Reference, explain
from agentturn.contract.errors import AgentTurnError
from agentturn.contract.limits import KB, SHOWN_BYTES
from agentturn.contract.start import (
    Input,
    StartOptions,
    check_input_size,
    checked_turn_id,
    start_body,
)
from agentturn.contract.turn import Output, RunResult
from agentturn.workflows.child_workflow import run_child

if TYPE_CHECKING:
    from agentturn.agents.definition import Definition


async def run_agent(
    agent: "str | Definition[Output]",
    input: Input,
    *,
    output: type[Output] | None = None,
    turn_id: str | None = None,
    task_queue: str | None = None,
    **options: Unpack[StartOptions],
) -> RunResult[Output]:
    """Run an agent or team as a child workflow, and wait for its end. Every ending gives a result.

    If the caller is cancelled, so is the turn, and `CancelledError` is raised once it has ended.

    Args:
        agent: Its name, or the agent itself, which pins its version and types its output.
        output: The type to give the answer.
        turn_id: By default a new one that starts with the workflow's id, the same on replay.
        task_queue: Where the agent is hosted. By default the workflow's own.
        options: As for `TurnClient.start`.
    """
    name = agent if isinstance(agent, str) else agent.name
    if not isinstance(agent, str):
        options.setdefault("version", agent.version)
        output = output or (None if isinstance(agent.output, dict) else agent.output)
    prefix = f"{workflow.info().workflow_id[:150]}.{name[:64]}"
    turn_id = turn_id or f"{prefix}.{workflow.uuid4().hex[:12]}"
    try:
        turn_id, start = checked_turn_id(turn_id), start_body(name, input, options)
        check_input_size(start)
    except AgentTurnError as error:  # raised, it would only have Temporal try again for ever
        return RunResult(turn_id=turn_id, status="failed", code=error.code, reason=str(error))
    result, cancelled = await run_child(turn_id, start, task_queue)
    if cancelled:
        raise asyncio.CancelledError
    fields = dict(result)
    try:
        if result.status == "completed":
            fields["output"] = _typed(result.output, output)
    except AgentTurnError as error:
        fields |= {"status": "failed", "output": None, "code": error.code, "reason": str(error)}
    return RunResult(turn_id=turn_id, **fields)


def _typed(value: Any, kind: type[Any] | None) -> Any:
    if reference := Reference.within(value):
        raise AgentTurnError(
            f"The turn completed, but its output is {reference.bytes // KB} KB, and a workflow "
            f"gets {SHOWN_BYTES // KB} KB at most. Read it in an activity, with "
            "`TurnClient.get(turn_id).result()`.",
            code="output_too_large",
        )
    try:
        return adapter_for(kind).validate_json(to_json(value)) if kind else value
    except ValidationError as error:
        raise AgentTurnError(
            f"The turn completed, but its output is not of the type asked for: {explain(error)}. "
            "Give the agent the same `output`.",
            code="invalid_output",
        ) from None
