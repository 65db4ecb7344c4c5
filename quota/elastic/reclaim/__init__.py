"""Whom to evict so that a waiting pod can run, and which of kube-scheduler's own victims may go."""
