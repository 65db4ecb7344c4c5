"""The rows of the result: each a figure, its baseline from the same run, and the target for their ratio."""

from __future__ import annotations

import operator
from dataclasses import dataclass

_COMPARE = {"≤": operator.le, "≥": operator.ge}
HEADING = "| What | Figure | Baseline | Ratio | Target | Met |\n|---|---|---|---|---|---|"


@dataclass(frozen=True)
class Row:
    what: str
    figure: float
    unit: str
    baseline: float | None = None
    baseline_is: str = ""
    target: tuple[str, float] | None = None
    """For the ratio; for the figure itself where there is no baseline, or `absolute` is set."""
    absolute: bool = False

    def __str__(self) -> str:
        ratio = self.figure / self.baseline if self.baseline else None
        cells = [
            self.what,
            f"{_number(self.figure)} {self.unit}",
            "" if self.baseline is None else f"{_number(self.baseline)} {self.baseline_is}",
            "" if ratio is None else f"{ratio:.2f}",
        ]
        if self.target is None:
            return f"| {' | '.join(cells)} | | |"
        sign, bound = self.target
        judged, unit = (self.figure, f" {self.unit}") if ratio is None or self.absolute else (ratio, "")
        met = "yes" if _COMPARE[sign](judged, bound) else "**no**"
        return f"| {' | '.join(cells)} | {sign} {bound:,.4g}{unit} | {met} |".replace("0.3333", "1/3")


def _number(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.1f}"
