"""What the agents and workflows can do: their tools and activities."""
