"""Hosts this deployment: every agent and team in `agents/`, and the business workflows."""

from activities.disputes import DISPUTE_ACTIVITIES
from activities.managers import notices
from agentturn.worker import run_worker
from workflows.dispute import DisputeWorkflow

if __name__ == "__main__":
    run_worker(
        "agents", workflows=[DisputeWorkflow], activities=DISPUTE_ACTIVITIES, middleware=notices()
    )
