"""The admission pass: the one answer to "who goes next"."""

from __future__ import annotations

import heapq
from dataclasses import replace

from quota.elastic.admission.admit import Verdict, admit
from quota.elastic.admission.ahead import Ahead
from quota.elastic.admission.gang_room import still_stands
from quota.elastic.admission.node_choice import find_node, might_find_node
from quota.elastic.model.order import Rank, Tier
from quota.elastic.model.workload import GangWorkload, Request, Workload
from quota.elastic.nodes.amount_index import NodeSet
from quota.elastic.queue.gang_turns import GangTurns
from quota.elastic.queue.heads import Heads
from quota.elastic.queue.index import Test
from quota.elastic.queue.triggers import Triggers
from quota.elastic.queue.verdicts import OverOwnLimit, Verdicts
from quota.elastic.queue.waiting import Waiting
from quota.elastic.state.quota_state import QuotaState
from quota.elastic.state.reservation import Kind, Reservation
from quota.steps import Steps, finish

_Offer = tuple[Rank, str, Workload | None]
"""A group's next workload and its rank. With no workload, the best rank that one of the group could have."""


class AdmissionPass:
    """Each group offers its first workload that can start. The best offer gets a turn, and its group offers again.

    Say one GPU comes free. Group a offers a pod of priority 100 that is within its runtime, and group b one of
    priority 0 that is within its min. b's has the better tier, and gets the turn. a's offer is then checked again,
    has no room, and a goes to sleep until more is freed.

    A turn is not final until it is used. A workload that ranks ahead of it can be given the same quota or room, and
    the turn is taken back when it is next checked. So the pass can pause anywhere, and a later round mends the result.
    A gang's turn is final, since its first members may bind at once. So it is not given nodes that came free during
    the round, which those ahead of it have yet to be offered.
    """

    def __init__(self, state: QuotaState, waiting: Waiting, triggers: Triggers) -> None:
        self._state, self._table, self._waiting, self._triggers = state, state.reservations, waiting, triggers
        self._sleepers = triggers.sleepers
        self.heads = Heads(state, triggers.alarms)
        self.gangs = GangTurns(state, waiting, triggers)
        self.offering: NodeSet = 0
        """The fresh nodes that the round under way has not finished offering."""

    def round(self) -> Steps[None]:
        """Deal with what has changed until now. What the round itself displaces is left for the next."""
        triggers, gang_review = self._triggers, self._state.gang_review
        if gang_review.is_due and not self._table.is_tentative:
            yield from self._state.nodes.catch_up()
            yield from gang_review.catch_up()
        freed, self.offering = triggers.freed, triggers.fresh_nodes
        triggers.freed, triggers.fresh_nodes = False, 0
        yield from self._state.nodes.catch_up()
        yield from self._state.room.catch_up()
        yield from self._table.room.catch_up()
        yield from self.check_nodes()
        yield from triggers.collect()
        due = dict(triggers.groups)
        if freed:
            due |= {name: None for name, wait in self._sleepers.for_room.items() if wait.has_nominee}
        offers: list[_Offer] = [
            (wait.rank, name, None)
            for name, wait in self._sleepers.for_room.items()
            if freed and name not in due
        ]
        heapq.heapify(offers)
        for name in sorted(due):
            triggers.groups.pop(name, None)
            if offer := (yield from self._offer(name)):
                heapq.heappush(offers, offer)
            yield
        given: set[Workload] = set()
        while offers:
            rank, name, workload = heapq.heappop(offers)
            if workload in given:
                triggers.groups[name] = None
                continue
            if isinstance(workload, GangWorkload):
                given.add(workload)
                yield from self._admit_gang(workload, rank)
            elif workload:
                if self._give_turn(workload, rank):
                    given.add(workload)
            elif not (yield from self._is_worth_a_look(name, rank)):
                if not len(offers) % 16:
                    yield
                continue
            if offer := (yield from self._offer(name)):
                heapq.heappush(offers, offer)
            yield
        self.offering = 0

    def check_nodes(self) -> Steps[None]:
        for node in sorted(self._triggers.nodes):
            self._check_node(node, self._triggers.nodes.pop(node, False))
            yield

    def for_group(self, name: str, avoid: NodeSet) -> Steps[None]:
        """The same for one group, ahead of the others. It keeps off the nodes that they have yet to be offered."""
        self._triggers.groups[name] = None
        while offer := (yield from self._offer(name, avoid)):
            if isinstance(offer[2], GangWorkload):
                return
            if offer[2]:
                self._give_turn(offer[2], offer[0], avoid)
            yield

    def check_turn(self, turn: Reservation) -> bool:
        """Take the turn back if its workload can no longer start, or move it. Returns whether it is unchanged."""
        if turn.gang:
            if not (stands := still_stands(self._state, turn)):
                self._table.drop(turn.workload.uid)
            return stands
        verdict = admit(self._state, turn.workload)
        if verdict.node is None:
            self._table.drop(turn.workload.uid)
        elif (verdict.tier, verdict.node) != (turn.tier, turn.node):
            self._put_turn(turn.workload, verdict)
        return self._table.by_uid.get(turn.workload.uid) is turn

    def _offer(self, name: str, avoid: NodeSet = 0) -> Steps[_Offer | None]:
        """Bring the group's reservations up to date, and find its first workload that can start.

        Say a group has 3 GPUs of its runtime free, and pods of 4, 2 and 1 GPUs wait in that order. The first cannot
        start, so it becomes the head. If it is young, it holds back nobody of its own priority, and the 2-GPU pod is
        offered. If it is overdue, nothing fits beside it, and the group goes to sleep.
        """
        waiting, settling, verdicts = (
            self._waiting,
            self._triggers.settling,
            Verdicts(self._state, name, avoid),
        )
        if name in self._table.heads or name in self._table.nominees or name in self._table.turns:
            with settling(name):
                self.heads.give_way(name)
                self._check_nominees(name)
                self._check_turns(name)
        found, head = waiting.groups[name].first() if name in waiting.groups else None, None
        if found and not verdicts.starts_in_share(found):
            head = yield from waiting.find(name, self.heads.may_reserve)
            with settling(name):
                if head is None or verdicts.starts_in_share(head):
                    changed = self.heads.clear(name, before=head)
                else:
                    changed = self.heads.reserve(head, verdicts.on(head))
                if changed:
                    self._check_turns(name)
                    verdicts.forget()
            found = yield from self._first_to_pass(name, verdicts.starts_in_share, head)
            if found is None and self._state.options.backfill:
                found = yield from self._first_to_pass(name, verdicts.starts, head)
        if found and (rank := verdicts.on(found).rank):
            return rank, name, found
        self._sleepers.add(name, verdicts.over_own_limit(head))
        return None

    def _first_to_pass(self, name: str, test: Test, head: Workload | None) -> Steps[Workload | None]:
        """The head is tried apart, since it may rank ahead of its place in the order, which the index does not know."""
        found = yield from self._waiting.find(name, test)
        return head if head and test(head) and (found is None or head.order < found.order) else found

    def _is_worth_a_look(self, name: str, rank: Rank) -> Steps[bool]:
        """Whether room that has come free might start a workload of the group, or bring its head nearer to that."""
        index, wait = self._waiting.groups.get(name), self._sleepers.for_room.get(name)
        over = self._sleepers.over_own_limit(wait) if wait else OverOwnLimit.NONE
        if index is None or over is OverOwnLimit.ALL:
            return False
        if (
            over is OverOwnLimit.NONE
            and wait
            and wait.has_quota
            and self.heads.could_move_on(name, index.first())
        ):
            return True
        if not any(might_find_node(self._state, each, rank) for each in index.least()):
            return False
        if over is OverOwnLimit.NONE or (head := self._table.heads.get(name)) is None:
            return True
        # The head stays as it is, so all that a look could do is to find a workload that starts.
        verdicts = Verdicts(self._state, name, 0)

        def starts(request: Request) -> bool:
            return (
                name in self._state.groups
                and might_find_node(self._state, request, rank)
                and verdicts.starts(request)
            )

        return (yield from self._first_to_pass(name, starts, head.workload)) is not None

    def _give_turn(self, workload: Workload, rank: Rank, avoid: NodeSet = 0) -> bool:
        """If the offer still stands: others may have been given turns since, and the state may have changed."""
        if self._waiting.is_in_line(workload):
            verdict = admit(self._state, workload, avoid=avoid)
            if verdict.node is not None and verdict.rank == rank:
                with self._triggers.settling(workload.group):
                    self._put_turn(workload, verdict)
                return True
        return False

    def _admit_gang(self, gang: GangWorkload, rank: Rank) -> Steps[None]:
        if self._waiting.is_in_line(gang):
            verdict = admit(self._state, gang, avoid=self._triggers.fresh_nodes)
            if verdict.places and verdict.rank == rank:
                yield from self.gangs.give(gang, verdict.places)

    def _put_turn(self, workload: Workload, verdict: Verdict) -> None:
        past_borrowing = verdict.rank[2] if verdict.rank else ()
        turn = Reservation(
            verdict.choice or workload,
            Kind.TURN,
            verdict.tier,
            verdict.node or "",
            past_borrowing=past_borrowing,
        )
        if old := self._table.by_uid.get(workload.uid):
            turn = replace(turn, since=old.since, leads_group=old.leads_group, is_overdue=old.is_overdue)
        self._table.put(turn)
        if verdict.displaces:
            self._triggers.doubt_turns()

    def _check_turns(self, name: str) -> None:
        """If the last of some alike turns still fits its quota, so do those before it."""
        while not all(self.check_turn(alike[-1]) for alike in list(self._table.turns.get(name, {}).values())):
            pass

    def _check_nominees(self, name: str) -> None:
        nominees = list(self._table.nominees.get(name, {}).values())
        for key in dict.fromkeys(each.gang for each in nominees if each.gang):
            gang = self._state.gangs.by_key.get(key)
            if gang and gang.needed == self._table.of_gang.get(key, {}).keys():
                workload = self._state.workload_of_gang(gang)
                if workload and (places := admit(self._state, workload).places):
                    finish(self.gangs.give(workload, places))
        for each in (each for each in nominees if not each.gang):
            if each.is_held:
                continue
            # Like the filter, it takes room on any flavor that it accepts.
            verdict = admit(self._state, each.workload.in_line)
            node, choice = verdict.node, verdict.choice or each.workload
            if node is None and each.can_start:
                self._table.put(replace(each, can_start=False))
            elif node is not None and (not each.can_start or (node and node != each.node)):
                self._table.put(
                    replace(each, workload=choice, can_start=True, node=node or each.node, awaited=())
                )

    def _check_node(self, node: str, each_one: bool) -> None:
        """Move what no longer fits on the node, the last first. The scheduler often chooses other nodes than these."""
        table = self._table
        for each in table.on_node.get(node, {}).values() if table.nominees else ():
            if each.kind.is_nomination and not each.is_held:
                self._triggers.groups[each.workload.group] = None
        if not (each_one or table.room.is_overcommitted(node)):
            return
        movable = [
            each for each in table.on_node.get(node, {}).values() if each.is_held or each.kind is Kind.TURN
        ]
        for each in sorted(movable, key=lambda it: (not it.gang, not it.is_held, it.rank), reverse=True):
            if not (each_one or table.room.is_overcommitted(node)):
                return
            if not each.is_held:
                self.check_turn(each)
            elif not each.gang:
                ahead = Ahead(self._state, each.workload, Tier.ADMITTED)
                if (other := find_node(self._state, each.workload, ahead)) and other != node:
                    table.put(replace(each, node=other))
