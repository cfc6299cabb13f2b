"""The side of a turn that does things: model calls, tool calls and bookkeeping."""
