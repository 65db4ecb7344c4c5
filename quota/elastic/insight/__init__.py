"""Why a pod waits, and what a change would do. Private to fairweir."""
