"""Replays a trace of jobs through the engine on a virtual clock, to compare policies."""
