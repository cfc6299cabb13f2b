"""What an activity tells its workflow before it has returned."""

from contextlib import suppress

from temporalio import activity
from temporalio.service import RPCError

from agentturn.activities.runtime.runtime import HostedTurn
from agentturn.contract.internal.names import UNDER_WAY_SIGNAL


def signal_under_way(hosted: HostedTurn, index: int | None = None) -> None:
    """Ends a stall, so that the snapshot is true and the working clock runs again."""
    workflow = activity.client().get_workflow_handle(hosted.turn.id)

    async def say() -> None:
        with suppress(RPCError):  # the activity's result will say the same
            await workflow.signal(UNDER_WAY_SIGNAL, {} if index is None else {"index": index})

    hosted.runtime.detach(say())
