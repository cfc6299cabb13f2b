"""Undoes the calls of a turn that is ending."""
