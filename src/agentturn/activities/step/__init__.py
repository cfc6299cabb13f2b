"""One model call: the tools on offer, the call, its stream, and the ruling on its reply."""
