"""The deployment's agents. `worker.py` hosts every agent and team in these modules."""
