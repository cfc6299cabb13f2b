"""Opening a turn, recording what it waits for, and closing it."""
