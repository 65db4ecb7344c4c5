"""Readers of users' files: manifests, and the simulator's trace."""

from server.files.errors import InputError

__all__ = ["InputError"]
