"""Serves agents to the Vercel AI SDK's `useChat`, in its UI message stream.

A chat is a conversation, and an assistant message is a turn. Start at `endpoint.py`. `inputs.py`
reads what the browser sends, `encoder.py` writes a run's updates as chunks, with `tool_parts.py`
for calls and requests, and `history.py` writes the journal's record as messages.
"""
