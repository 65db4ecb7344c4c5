"""Keeps the engine's daily totals of usage in the cluster."""
