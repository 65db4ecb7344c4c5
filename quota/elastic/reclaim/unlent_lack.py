"""What a claimant lacks because mins are not lent, as victims are taken."""

from __future__ import annotations

from collections.abc import Mapping

from quota.elastic.admission.unlent import over_unlent
from quota.elastic.model.charge import Charge
from quota.elastic.model.options import Options
from quota.elastic.reclaim.projection import ProjectedUsage
from quota.elastic.reclaim.terminating import Place
from quota.elastic.sharing.account import Account
from quota.elastic.sharing.quota_info import QuotaInfo
from quota.elastic.sharing.unlent import IdleMins, UnlentMins


class UnlentLack:
    """A victim may free less than it uses. Say its group does not lend 2 GPUs, and it has 3: then 1 comes free.

    So a claimant that lacks only room on a node may come to lack quota, once the node's pods are taken.
    """

    def __init__(
        self, options: Options, projection: ProjectedUsage, group: QuotaInfo, charge: Charge
    ) -> None:
        self._options, self._projection, self._group, self._charge = options, projection, group, charge
        self._gone: dict[Account, int] = {}
        """How the victims change the use. The views in `_idle` read this very mapping."""
        self._idle: dict[Account, tuple[IdleMins, IdleMins]] = {}
        """By root: before the victims have gone, and after."""
        self._pools = {level.root for level in self.lack({})}
        """Those in which it lacks such quota before any victim is taken."""
        self.matters = bool(self._pools)
        """False until there is a lack, or a victim from below a min that is not lent."""

    def count(self, gives: Mapping[Place, int], sign: int) -> None:
        accounts = [place for place in gives if isinstance(place, Account)]
        for each in accounts:
            self._gone[each] = self._gone.get(each, 0) - sign * gives[each]
            self.matters = self.matters or each.unlent > 0
        for pool, (before, after) in list(self._idle.items()):
            if after is before:
                del self._idle[pool]
            else:
                after.recount(each for each in accounts if each.root is pool)

    def lack(self, lost: Mapping[str, int]) -> dict[Account, int]:
        """`lost` is the capacity that the victims take with them."""
        lost = {name: self._projection.lost[name] + lost.get(name, 0) for name in self._charge.amounts}
        over = over_unlent(self._group, self._charge, self._options, self._idle_in, lost=lost)
        return {level: short.used + short.requested - short.limit for level, short in over}

    def idle_below(self, account: Account) -> int:
        """On a victim's side that counts as its use, or no group there need be above its share."""
        pool = account.root
        if not (account.children and pool in self._pools and pool.unlent_mins):
            return 0
        is_shared = any(each.name == account.name for each in self._group.lineage())
        return 0 if is_shared else self._idle_in(pool, pool.unlent_mins).below(account)

    def _idle_in(self, pool: Account, mins: UnlentMins) -> IdleMins:
        before, known = self._projection.idle_mins(pool, mins), self._idle.get(pool)
        if known is None or known[0] is not before:
            known = self._idle[pool] = before, before.after(self._gone, pool)
        return known[1]
