"""A `QueueWorld` in which gangs are submitted."""

from collections import Counter

from quota.elastic import Gang
from quota.steps import finish
from tests.support.inside import queue_of, turns
from tests.support.reclaim_world import node
from tests.support.untidy import QueueWorld


def nodes(count, gpu=8, prefix="n", **labels):
    return [node(f"{prefix}{number}", labels, gpu=gpu) for number in range(count)]


def request_of(world, name):
    turns(world.manager)
    return world.manager.get_quota(name).request.amounts.get("gpu", 0)


class GangWorld(QueueWorld):
    def gang(self, quota, name, count, size=None, on=(), topology="", **more):
        """A second later than the last. `on` has the nodes of the members that run already."""
        self.wait(1)
        gang = Gang(name, count if size is None else size, topology)
        places = [*on, *[""] * (count - len(on))]
        return [self.add(quota, on=place, gang=gang, **more)[0] for place in places]

    def wait(self, seconds):
        self.advance(self.now + seconds)
        self.expire(self.now)
        finish(queue_of(self.manager).run())

    def start(self):
        """Returns how many members of each gang run then."""
        finish(queue_of(self.manager).run())
        while self.schedule():
            finish(queue_of(self.manager).run())
        return self.bound()

    def bound(self):
        running = (pod for pod in self.pods.values() if pod.node_name and pod.terminates_at is None)
        return dict(Counter(pod.gang.name if pod.gang else pod.quota for pod in running))

    def members(self, name):
        return [pod for pod in self.pods.values() if pod.gang and pod.gang.name == name]

    def end(self, name):
        for pod in self.members(name):
            self.delete(pod)

    def ask(self, pod):
        finish(queue_of(self.manager).run())
        return self.manager.pre_filter(pod)

    def take_back(self):
        finish(queue_of(self.manager).run())
        if plan := self.manager.plan_take_back(self.budgets_of):
            self.carry_out(plan)
        return plan
