"""MCP servers as sources of tools. Needs the `mcp` extra."""

from importlib.util import find_spec

if find_spec("mcp") is None:
    raise ImportError("MCP servers need their SDK. Run: pip install 'agentturn[mcp]'")

from agentturn.mcp.transports import HttpServer, StdioServer

__all__ = ["HttpServer", "StdioServer"]
