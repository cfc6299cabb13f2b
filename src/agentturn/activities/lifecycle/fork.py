"""What a fork begins with: a copy of its source's record, and its source's settings."""

from functools import reduce

from agentturn.activities.runtime.agents import AnyAgent
from agentturn.contract.base import JsonObject, preview
from agentturn.contract.errors import AgentTurnError
from agentturn.contract.forks import ForkInput
from agentturn.contract.messages import UserMessage
from agentturn.contract.policy import Policy
from agentturn.contract.turn import ForkedFrom
from agentturn.journal.db.transaction import Transaction
from agentturn.journal.requests import approvers
from agentturn.journal.turns import forks
from agentturn.journal.turns.entries import Entry
from agentturn.journal.turns.turns import Setup, StoredTurn
from agentturn.teams.team import Team


def fork_beginning(
    tx: Transaction, turn_id: str, first_run: str, start: ForkInput, agent: AnyAgent
) -> tuple[list[Entry], Setup]:
    if isinstance(agent, Team):
        fault = f"{agent.name!r} is a team, which cannot take up a fork. Give an agent."
        raise AgentTurnError(fault, code="not_forkable")
    tx.lock(f"turn {start.fork.turn_id}")  # so that it stays as it is while it is copied
    point = forks.checked_point(tx, turn_id, start)
    copies, question = forks.copy(tx, point, first_run, start.input)
    kept = point.source.setup
    overrides = [*_overrides(point.source, agent), *([start.policy] if start.policy else [])]
    setup = Setup(
        preview=preview(UserMessage(content=start.input).text) if start.input else kept.preview,
        inputs=[question],
        policy=reduce(Policy.overridden, overrides, agent.policy),
        overrides=overrides,
        variables=kept.variables | start.variables,
        metadata=kept.metadata | start.metadata,
        streaming=start.streaming,
        client_tools=start.client_tools,
        own_history=True,
        forked_from=ForkedFrom(turn_id=point.source.id, step=point.step),
        open_sources=kept.open_sources | ({} if kept.result else {point.source.key: point.step}),
        earlier_starters=approvers.starters(tx, point.source),
    )
    if agent.name == point.next_agent[0]:  # it goes on from the source's handoffs
        setup.first_agent = point.turn.setup.first_agent
        setup.handed_from = point.turn.setup.handed_from
    return copies, setup


def _overrides(source: StoredTurn, agent: AnyAgent) -> list[JsonObject]:
    """The changes to the agent's policy that a fork inherits.

    Earlier releases recorded only the resulting policy. Its limits are then inherited, except those
    that a different agent sets itself.
    """
    if source.setup.overrides is not None:
        return source.setup.overrides
    limits = source.setup.policy.model_dump(mode="json", exclude_defaults=True)
    is_same = (source.agent, source.version) == (agent.name, agent.version)
    own = {} if is_same else agent.policy.model_dump(exclude_defaults=True)
    return [{name: value for name, value in limits.items() if name not in own}]
