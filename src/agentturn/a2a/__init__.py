"""The Agent2Agent protocol, version 1.0, in both directions. Needs the `a2a` extra.

Start with `remote_agent.py`, which hands a task to another system's agent. `server` has what the
console runs at `/api/a2a/AGENT`, and `parts.py` converts the content of messages for both.
"""

from importlib.util import find_spec

if find_spec("a2a") is None:
    raise ImportError("A2A needs its SDK. Run: pip install 'agentturn[a2a]'")

from agentturn.a2a.remote_agent import RemoteAgent

__all__ = ["RemoteAgent"]
