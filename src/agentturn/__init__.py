"""A durable AI-agent runtime on Temporal."""
