"""The statuses with which a turn can end."""

from typing import Literal

AtLimit = Literal["max_iterations_reached", "max_steps_reached", "budget_exceeded"]
Ended = Literal["completed", "failed", "cancelled", "terminated", "steered", AtLimit]
