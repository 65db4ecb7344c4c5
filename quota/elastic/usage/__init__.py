"""Use over time, and the rules that rest on it."""
