"""Each path takes a turn one way through the workflow, and checks that it went that way.

Releases run these files when they record, so they use only public and stored names.
"""

import agentturn
from tests.compatibility.paths import cancels, delegation, long_turns, requests, stalls, steps
from tests.compatibility.paths.driving import PATHS

if hasattr(agentturn, "Deferred"):
    from tests.compatibility.paths import second_release
else:
    second_release = None
if hasattr(agentturn, "Person"):
    from tests.compatibility.paths import third_release
else:
    third_release = None

# A new set has the paths that no set has yet, and these, whose histories now differ in kind.
AGAIN = (
    "plain",  # activities carry the journal's position
    "children",  # only children share a budget
    "approvals",  # signals and updates have a fixed order
    "expiry",  # a timer that has fired is due
    "long_stall",  # a retry waits for its timer
    "pauses",  # the answer to a question gives the next step a new id
    "queueing",  # a start that is refused as busy is recorded
    "send_too_late",  # the journal is asked whether it has the message
    "continue_with_requests",  # these have a new format of state, and count their own events
    "continue_child",
    "continue_undoing",
    "continue_when_parked",
)

__all__ = [
    "AGAIN",
    "PATHS",
    "cancels",
    "delegation",
    "long_turns",
    "requests",
    "second_release",
    "stalls",
    "steps",
    "third_release",
]
