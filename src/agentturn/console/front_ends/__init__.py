"""Runs a turn for a chat front end, whichever protocol it speaks.

`begin.py` starts a turn or answers its requests, and `run.py` then follows it, as the `updates.py`
that this user may see. The packages `agui` and `ai_sdk` only decode requests and encode updates.
"""
