"""The parts of an engine that only tests reach into."""

from quota.steps import finish


def state_of(engine):
    return engine._state


def queue_of(engine):
    return engine._queue


def reclaimer_of(engine):
    return engine._reclaimer


def round_steps(engine, now, *arguments, **options):
    """One round of reclaim: its plans, with None at each pause."""
    engine.set_time(now)
    round_ = engine.reclaim_round(*arguments, **options)
    while True:
        steps = round_.next_plan()
        try:
            while True:
                yield next(steps)
        except StopIteration as stop:
            if stop.value is None:
                return
            yield stop.value


def plans_of(engine, now, *arguments, **options):
    return [plan for plan in round_steps(engine, now, *arguments, **options) if plan]


def turns(engine):
    """By UID, the node of each pod that may start now."""
    queue = queue_of(engine)
    finish(queue.run())
    return {each.workload.uid: each.node for each in queue.ready()}
