"""Starts work through the Temporal client, and follows it here. It needs `python worker.py`.

examples:
  python starter.py "Refund order 1042"
  python starter.py --scope acme/kenji "Refund order 1043"
  python starter.py --agent coding --chat
  python starter.py --dispute 1044 "My parcel never came"
"""

import argparse
import uuid

from temporalio.client import WorkflowFailureError

from agentturn import AgentTurnError, RunResult, TurnClient
from agentturn.connection import connect
from agentturn.terminal import chat, follow, run_main
from workflows.dispute import Dispute, DisputeWorkflow


async def main(options: argparse.Namespace) -> RunResult | None:
    async with connect() as everyone:
        turns = everyone if options.scope is None else everyone.scoped(options.scope)
        if options.chat:
            return await chat(turns, options.agent)
        if options.dispute:
            await dispute(turns, options.dispute, options.message or "It arrived damaged.")
            return None
        turn = await turns.start(options.agent, options.message, streaming=True)
        print(f"Turn {turn.id}", flush=True)
        return await follow(turns, turn.id)


async def dispute(turns: TurnClient, order_id: str, complaint: str) -> None:
    """Run a business workflow, and follow each turn that it takes as a step."""
    workflow = await turns.temporal.start_workflow(
        DisputeWorkflow.run,
        Dispute(order_id, complaint),
        id=f"dispute-{uuid.uuid4().hex[:12]}",
        task_queue=turns.task_queue,
    )
    print(f"Workflow {workflow.id}", flush=True)
    async for event in workflow.fetch_history_events(wait_new_event=True):
        child = event.child_workflow_execution_started_event_attributes.workflow_execution
        if child.workflow_id:
            await follow(turns, child.workflow_id)
    try:
        print(f"Refunded ${(await workflow.result()).refunded:.2f}.")
    except WorkflowFailureError as error:
        cause = getattr(error.cause, "cause", None) or error.cause
        raise AgentTurnError(f"The dispute was not settled. {cause}") from None


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("message", nargs="?", help="what to ask, or the complaint of a dispute")
    parser.add_argument("--agent", metavar="NAME", default="support", help="default: support")
    parser.add_argument("--scope", help="a shop or a customer, such as acme or acme/ada")
    mode = parser.add_mutually_exclusive_group()
    mode.add_argument("--chat", action="store_true", help="hold a conversation")
    mode.add_argument("--dispute", metavar="ORDER_ID", help="run the dispute workflow")
    options = parser.parse_args()
    if options.dispute is None and options.chat == (options.message is not None):
        parser.error("give either a message or --chat")
    if options.dispute and options.scope:
        parser.error("--scope does not go with --dispute")
    run_main(main(options))
