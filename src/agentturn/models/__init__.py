"""One adapter per provider API."""
