"""Puts the parts together into the two long-running processes: `serve` and `extender`."""
