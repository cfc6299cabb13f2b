"""Starts turns, follows them and answers them, through a Temporal client."""
