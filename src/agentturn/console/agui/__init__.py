"""Serves agents to front ends that speak AG-UI.

A thread is a conversation, and an interrupt is a request. Start at `endpoint.py`, which begins a
run. `encoder.py` writes its updates as AG-UI's events.
"""
