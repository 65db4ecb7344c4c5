"""Which flavor a prediction gives the next pod or gang, once earlier ones have used up some of the room."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from msgspec.structs import replace

from quota.elastic.admission.admit import Verdict, best_of
from quota.elastic.model.flavor import in_words
from quota.elastic.model.workload import Workload


def choose_flavor(
    options: Sequence[Workload], verdict_on: Callable[[Workload], Verdict]
) -> tuple[Verdict, str]:
    """The verdict that admission would give and, if the work can start on no flavor, what stops it on each."""
    stops: dict[str, str] = {}

    def noting(choice: Workload) -> Verdict:
        decision = (verdict := verdict_on(choice)).decision
        if len(choice.flavors) == 1:
            stop = "there is no room" if decision.fits else decision.message
            stops.setdefault(in_words(choice.flavors[0]), stop)
        return verdict

    best, names = best_of(options, noting), dict[str, list[str]]()
    if not best.decision.fits and (waiting := options[0].open_form):
        whole = verdict_on(waiting)
        if whole.choice is None and not whole.decision.fits:
            # It is refused on the plain resources, before any flavor is tried.
            return replace(whole, choice=best.choice), ""
    for name, stop in stops.items() if best.node is None else ():
        names.setdefault(stop, []).append(name)
    # Where one thing stops it everywhere, the verdict says it all.
    told = (f"on {' and '.join(each)}, {stop}" for stop, each in names.items())
    return best, "; ".join(told) if len(names) > 1 else ""
