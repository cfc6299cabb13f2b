"""Runs turns while everything around them fails, then checks the promises from outside."""
