"""The types that cross a process: what callers send, and what they get back."""
