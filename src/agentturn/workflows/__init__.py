"""The deterministic side of a turn. It never runs user code."""
