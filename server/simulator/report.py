"""The comparison as one HTML file that needs nothing else, and runs no script."""

from __future__ import annotations

from collections.abc import Sequence

import jinja2

from server.simulator import plots, wording
from server.simulator.figures import Comparison
from server.simulator.replay import Outcome
from server.simulator.scenario import Scenario

_NEVER_RAN_SHOWN = 50
_GROUPS_SHOWN = 8
"""The others are folded away."""


def render_report(scenario: Scenario, outcomes: Sequence[Outcome], comparison: Comparison, trace: str) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("server.simulator", ""),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    longest = {
        name: max(
            (waits.mean for each in comparison.policies if (waits := each.groups[name].wait_seconds)),
            default=0,
        )
        for name in comparison.policies[0].groups
    }
    never_ran = {name: any(each.groups[name].never_ran for each in comparison.policies) for name in longest}
    groups = sorted(longest, key=lambda name: (not never_ran[name], -longest[name], name))
    return environment.get_template("report.html").render(
        trace=trace,
        comparison=comparison,
        outcomes=outcomes,
        plotter=plots.Plotter(scenario, outcomes),
        box=f"0 0 {plots.STEPS} {plots.HEIGHT}",
        wording=wording,
        groups=groups[:_GROUPS_SHOWN],
        more_groups=groups[_GROUPS_SHOWN:],
        longest_wait=max(longest.values()) or 1,
        never_ran_shown=_NEVER_RAN_SHOWN,
    )
