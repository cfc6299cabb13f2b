"""The workflows for a versioned worker that names no default behaviour."""

from temporalio import workflow
from temporalio.common import RawValue, VersioningBehavior

from agentturn.contract.internal.names import DELIVERY_WORKFLOW
from agentturn.contract.turn import WORKFLOW
from agentturn.workflows.delivery import Delivery
from agentturn.workflows.parsing import lenient
from agentturn.workflows.workflow import AgentTurn


# A pinned turn would keep its build's workers running for as long as it waits for a person.
@workflow.defn(name=WORKFLOW, sandboxed=False, versioning_behavior=VersioningBehavior.AUTO_UPGRADE)
class UpgradingAgentTurn(AgentTurn):
    @workflow.run
    @lenient
    async def run(self, sent: RawValue) -> RawValue:
        return await super().run(sent)


@workflow.defn(
    name=DELIVERY_WORKFLOW, sandboxed=False, versioning_behavior=VersioningBehavior.AUTO_UPGRADE
)
class UpgradingDelivery(Delivery):
    @workflow.run
    async def run(self, sent: RawValue) -> None:
        await super().run(sent)


UPGRADING: dict[type, type] = {AgentTurn: UpgradingAgentTurn, Delivery: UpgradingDelivery}
