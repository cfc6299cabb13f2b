"""For a worker process that a test kills."""

import os

from agentturn.a2a import RemoteAgent

AGENTS = [RemoteAgent("flights", os.environ["AIRLINE"])]
