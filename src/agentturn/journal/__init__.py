"""The SQL store of a turn's content."""
