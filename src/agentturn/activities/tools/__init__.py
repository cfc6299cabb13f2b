"""One tool call: claim it, run it, and record its result."""
