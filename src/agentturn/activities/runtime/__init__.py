"""What a worker holds for its activities: agents, journal, caches, listeners and heartbeats."""
