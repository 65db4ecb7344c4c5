"""When to make plans, and what follows from carrying one out: nominations, their expiry, and backing off."""

from __future__ import annotations

import math
from collections.abc import Iterator
from functools import partial

from quota.elastic.books import Books
from quota.elastic.nominations import Nomination
from quota.elastic.planner import Plan, Planner, no_budgets
from quota.elastic.pod import QuotaPod, most_important_first
from quota.elastic.victims import Budgets

TIME_TO_BIND = 60.0
"""Seconds that a nomination lasts beyond its victims' grace period."""
FIRST_BACKOFF = 300.0
LONGEST_BACKOFF = 4 * 3600.0
RETRY_AFTER = 10.0
"""Seconds until a plan whose evictions were refused is made again."""


class Reclaimer:
    def __init__(self, books: Books, after: float) -> None:
        self._books, self.after = books, after
        self._blocked_since: dict[tuple[str, str], float] = {}
        """For each pod that is blocked and entitled, and each group above its max: since when, without a break."""
        self._backoffs: dict[str, tuple[float, int]] = {}
        """By UID: until when, and how many nominations have run out."""
        self.evicted: set[str] = set()
        """The victims that are not yet seen to be terminating."""

    def plans(
        self, now: float, budgets: Budgets = no_budgets, allowance: float = math.inf
    ) -> Iterator[Plan | None]:
        """One round: the plans that are due, with None wherever the caller may pause.

        No new plan evicts once `allowance` pods have been chosen.
        """
        books = self._books
        self._forget_settled()
        planner = Planner(books, now, budgets, self.evicted)
        blocked_since: dict[tuple[str, str], float] = {}

        def is_due(kind: str, name: str) -> bool:
            since = blocked_since[kind, name] = self._blocked_since.get((kind, name), now)
            return now >= since + self.after and allowance > 0

        # The deepest groups go first, since what they give up may be all that an ancestor has to.
        over = [
            group for group in books.tree if any(each.used > each.max for each in group.accounts.values())
        ]
        for group in sorted(over, key=lambda group: (-len(list(group.lineage())), group.name)):
            if plan := (yield from planner.for_max(group, partial(is_due, "group", group.name))):
                allowance -= len(plan.victims)
                yield plan
        for info in (yield from most_important_first(list(books.pods.pending.values()))):
            yield None
            uid = info.pod.uid
            if uid in books.nominations.by_uid or now < self._backoffs.get(uid, (now, 0))[0]:
                continue
            if plan := (yield from planner.for_pod(info, partial(is_due, "pod", uid))):
                allowance -= len(plan.victims)
                yield plan
        self._blocked_since = self._blocked_since | blocked_since if planner.outdated else blocked_since

    def commit(self, plan: Plan) -> None:
        """Keep the room for the claimant. Call it before the first eviction."""
        books = self._books
        self.evicted.update(victim.pod.uid for victim in plan.victims)
        if plan.claimant and (info := books.pods.pending.get(plan.claimant.uid)):
            books.nominations.add(Nomination(info, plan.node, plan.awaited, plan.free_at + TIME_TO_BIND))
        books.version += 1

    def abandon(self, plan: Plan, spared: list[QuotaPod], now: float) -> None:
        """Give up a plan, of whose victims `spared` could not be evicted."""
        self.evicted.difference_update(pod.uid for pod in spared)
        if plan.claimant:
            self._books.nominations.drop(plan.claimant.uid)
            self._backoffs[plan.claimant.uid] = (
                now + RETRY_AFTER,
                self._backoffs.get(plan.claimant.uid, (0, 0))[1],
            )
        else:
            self._blocked_since["group", plan.group] = now + RETRY_AFTER - self.after
        self._books.version += 1

    def expire(self, now: float) -> list[QuotaPod]:
        """End the nominations whose pods did not bind in time. Each such pod waits twice as long as before."""
        books = self._books
        expired = [each.info.pod for each in books.nominations.by_uid.values() if each.expires <= now]
        for pod in expired:
            books.nominations.drop(pod.uid)
            failures = self._backoffs.get(pod.uid, (0, 0))[1]
            self._backoffs[pod.uid] = now + min(FIRST_BACKOFF * 2**failures, LONGEST_BACKOFF), failures + 1
            books.version += 1
        return expired

    def due_at(self, uid: str) -> float | None:
        """When evictions may next be planned for a pod, if the last round found it blocked and entitled."""
        since = self._blocked_since.get(("pod", uid))
        return self._backoffs.get(uid, (None, 0))[0] if since is None else since + self.after

    def next_deadline(self, now: float) -> float:
        """The next time at which a round could differ although the books have not changed."""
        times = [since + self.after for since in self._blocked_since.values()]
        times += [until for until, _ in self._backoffs.values()]
        times += [nomination.expires for nomination in self._books.nominations.by_uid.values()]
        return min((time for time in times if time > now), default=math.inf)

    def _forget_settled(self) -> None:
        infos = self._books.pods.infos
        self.evicted = {uid for uid in self.evicted if uid in infos and infos[uid].pod.terminates_at is None}
        self._backoffs = {
            uid: backoff
            for uid, backoff in self._backoffs.items()
            if uid in infos and not infos[uid].pod.node_name
        }
