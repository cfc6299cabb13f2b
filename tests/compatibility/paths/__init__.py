"""Each path takes a turn one way through the workflow, and checks that it went that way.

Releases run these files when they record, so they use only public and stored names.
"""

from tests.compatibility.paths import cancels, delegation, long_turns, requests, stalls, steps
from tests.compatibility.paths.driving import PATHS

__all__ = ["PATHS", "cancels", "delegation", "long_turns", "requests", "stalls", "steps"]
