"""Steps that start child turns: those of plans and of teams."""
