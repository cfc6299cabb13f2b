"""A real Temporal server on this machine, for development and tests."""
