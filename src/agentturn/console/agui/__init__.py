"""The AG-UI protocol: a thread is a conversation, and an interrupt is a request."""
