"""Why a pod waits, and what would let it run."""
