"""Programs that only `mypy` reads."""
