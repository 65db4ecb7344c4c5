"""Label selectors as kubectl takes them."""

from __future__ import annotations

import re

from quota.objects.meta import LabelSelector, Requirement

_TERM = re.compile(
    r"\s*(?:!\s*(?P<absent>[\w./-]+)"
    r"|(?P<key>[\w./-]+)(?:\s*(?P<sign>==|=|!=)\s*(?P<value>[\w.-]*)|\s+(?P<set>in|notin)\s*\((?P<values>[\w.,\s-]+)\))?)\s*",
    re.ASCII,
)


def parse_selector(text: str) -> LabelSelector:
    requirements = []
    for term in re.split(r",(?![^(]*\))", text):
        match = _TERM.fullmatch(term)
        if match is None:
            raise ValueError(f"{term!r} is not a selector: write such as pool=gpu,zone in (a,b),!spot")
        if match["absent"]:
            requirements.append(Requirement(key=match["absent"], operator="DoesNotExist"))
        elif match["sign"] or match["set"]:
            values = match["values"].split(",") if match["set"] else [match["value"]]
            operator = "NotIn" if match["sign"] == "!=" or match["set"] == "notin" else "In"
            requirements.append(
                Requirement(key=match["key"], operator=operator, values=tuple(map(str.strip, values)))
            )
        else:
            requirements.append(Requirement(key=match["key"], operator="Exists"))
    return LabelSelector(match_expressions=tuple(requirements))
