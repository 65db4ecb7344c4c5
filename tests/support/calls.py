"""Cost as a count of Python function calls, which is the same on every machine."""

import cProfile


def calls_between_pauses(steps):
    """Returns the count for each stretch, and the plans."""
    counts, plans, profile = [], [], cProfile.Profile(builtins=False, subcalls=False)

    def end_stretch():
        counts.append(sum(each.callcount for each in profile.getstats()))
        profile.clear()

    profile.enable()
    try:
        for plan in steps:
            profile.disable()
            end_stretch()
            plans += [plan] if plan else []
            profile.enable()
    finally:
        profile.disable()
    end_stretch()
    return counts, plans
