"""MCP servers as sources of tools. Needs the `mcp` extra.

Start with `source.py`, which lists a server's tools, and `call.py`, which sends a call.
`transports.py` has the two classes that users make. `pool.py` keeps a connection for each tenant.
`oauth.py` signs people in, `elicitation.py` makes forms of a server's questions, and `content.py`
turns a result into parts of a message.
"""

from importlib.util import find_spec

if find_spec("mcp") is None:
    raise ImportError("MCP servers need their SDK. Run: pip install 'agentturn[mcp]'")

from agentturn.mcp.oauth import OAuth
from agentturn.mcp.transports import HttpServer, StdioServer

__all__ = ["HttpServer", "OAuth", "StdioServer"]
