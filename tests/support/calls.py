"""Cost as a count of Python function calls, which is the same on every machine."""

import sys


def calls_between_pauses(steps):
    """Returns the count for each stretch, and the plans."""
    counts, plans = [0], []

    def count(*_):
        counts[-1] += 1

    sys.settrace(count)
    try:
        for plan in steps:
            counts.append(0)
            plans += [plan] if plan else []
    finally:
        sys.settrace(None)
    return counts, plans
