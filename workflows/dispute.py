"""An order dispute: activities fetch facts and move money, and agents judge and write."""

from dataclasses import asdict, dataclass
from datetime import timedelta

from temporalio import workflow
from temporalio.exceptions import ApplicationError

with workflow.unsafe.imports_passed_through():
    from activities.disputes import look_up_order, pay_refund, send_letter
    from agents.disputes import assessor, correspondent
    from agentturn import run_agent

TIMEOUT = timedelta(seconds=30)


@dataclass
class Dispute:
    order_id: str
    complaint: str
    hold_seconds: float = 5
    """How long a refund waits before it is paid. Cancel the workflow meanwhile to stop it."""


@dataclass
class Settlement:
    refunded: float
    letter: str


@workflow.defn
class DisputeWorkflow:
    @workflow.run
    async def run(self, dispute: Dispute) -> Settlement:
        order = await workflow.execute_activity(
            look_up_order, dispute.order_id, start_to_close_timeout=TIMEOUT
        )

        ruled = await run_agent(assessor, dispute.complaint, variables={"order": asdict(order)})
        if (ruling := ruled.output) is None:
            raise ApplicationError(f"The assessor gave no ruling. {ruled.reason}", type=ruled.code)

        # The agent proposes an amount. The workflow, which no complaint can talk to, bounds it.
        if amount := round(min(ruling.refund, order.refundable), 2):
            await workflow.sleep(dispute.hold_seconds, summary="Hold the refund")
            await workflow.execute_activity(
                pay_refund,
                args=[order.order_id, amount, ruling.reason],
                start_to_close_timeout=TIMEOUT,
            )

        facts = f"{order.customer}: ${amount:.2f} is refunded for {order.item}. {ruling.reason}"
        letter = (await run_agent(correspondent, facts)).output or facts
        await workflow.execute_activity(
            send_letter, args=[order.order_id, letter], start_to_close_timeout=TIMEOUT
        )
        return Settlement(amount, letter)
