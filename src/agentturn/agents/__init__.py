"""Definitions of agents, tools and their policies. Immutable, and free of I/O."""
