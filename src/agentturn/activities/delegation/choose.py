"""Who chooses a step's action: a team's protocol, a person, a function, a plan or the model."""

from agentturn.activities.delegation.person import person_action
from agentturn.activities.delegation.plan import plan_action
from agentturn.activities.delegation.remote import remote_action
from agentturn.activities.delegation.team import team_action
from agentturn.activities.step import actions
from agentturn.activities.step.context import Step, StepAction
from agentturn.activities.step.model_call import model_action
from agentturn.agents.agent import Agent
from agentturn.agents.control import Delegate, StopTurn, TaskComplete
from agentturn.agents.invoke import invoke
from agentturn.agents.person import Person
from agentturn.agents.remote import Remote
from agentturn.contract.errors import AgentTurnError
from agentturn.journal.db.errors import JournalDown
from agentturn.redaction import describe
from agentturn.teams.team import Team


async def choose_action(step: Step) -> StepAction:
    agent = step.hosted.agent
    if isinstance(agent, Team):
        return await team_action(step, agent)
    if isinstance(agent, Person):
        return await person_action(step, agent)
    assert isinstance(agent, Agent)
    if isinstance(agent, Remote):
        return await remote_action(step, agent)
    if agent.function:
        return await _call_function(step, agent)
    if agent.planning and (action := await plan_action(step, agent, agent.planning)):
        return action
    return await model_action(step, agent)


async def _call_function(step: Step, agent: Agent) -> StepAction:
    assert agent.function and step.question.message
    try:
        output = await invoke(agent.function, step.ctx, step.question.message.text)
    except (StopTurn, TaskComplete, JournalDown):
        raise
    except Exception as error:
        reason = f"The function of the agent {agent.name!r} raised {describe(error)}"
        raise AgentTurnError(reason, code="function_error") from error
    if isinstance(output, Delegate):
        reason = f"The function of the agent {agent.name!r} returned a Delegate. Only a tool can."
        raise AgentTurnError(reason, code="function_error")
    return actions.answer(step, output)
