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

__all__ = [
    "PATHS",
    "cancels",
    "delegation",
    "long_turns",
    "requests",
    "second_release",
    "stalls",
    "steps",
]
