"""Answers for a write to a QuotaGroup, an ElasticQuota or a Flavor with the engine's review of it."""

from __future__ import annotations

import asyncio
from collections.abc import Iterator
from typing import Any

import msgspec

from quota.devices.advice import about_resource
from quota.elastic import Flavor
from quota.elastic.engine import EditReview, Rule, Version, Violation, readers
from quota.objects import ObjectError
from quota.objects.decode import decode
from quota.objects.flavor import FlavorObject
from quota.objects.kinds import FLAVORS, GROUP_KINDS, QUOTA_GROUPS, Kind, find_kind
from server.cluster.client import ApiError
from server.files.flavors import overlapping
from server.files.specs import field_in_manifest, rounding_warnings
from server.service.slices import run_sliced
from server.service.state import Cluster, State
from server.webhook.freshness import Freshness
from server.webhook.wire import Answer, Outcome, Request, first_lines

REVIEW_TIME = 2.0
"""Seconds. It is less than the webhook's timeout, so that the user hears that an edit was not checked."""

_Read = Version | Flavor
_WAITS = "the group's pods wait until it is created"
_ORDER = "Objects are checked one at a time: if a later one in your files mends this, apply them again."


class Reviewer:
    def __init__(self, state: State, cluster: Cluster) -> None:
        self._state, self._freshness = state, Freshness(cluster)

    async def answer(self, request: Request) -> Answer:
        kind = find_kind(f"{request.kind.group}/{request.kind.version}", request.kind.kind)
        if kind is None or kind not in (*GROUP_KINDS, FLAVORS) or request.sub_resource:
            return Answer(Outcome.ALLOWED)
        (old, old_error), (new, error) = _read(kind, request.old_object), _read(kind, request.object)
        if error:
            unreadable = [f"the object cannot be read: {error}"]
            return self._verdict([], unreadable) if old_error else self._verdict(unreadable, [])
        if _says_the_same(old, new):
            return Answer(Outcome.ALLOWED)
        if reason := self._state.unready():
            return _unchecked(reason)
        try:
            async with asyncio.timeout(REVIEW_TIME):
                found = await self._review(old, new)
                # The cause may be an object that was written just before, which the watch has yet to show.
                if found.added or found.tolerated or (new is None and found.warnings):
                    await self._freshness.wait()
                    await run_sliced(self._state.engine.quota_objects.review())
                    found = await self._review(old, new)
        except TimeoutError:
            return _unchecked(f"the other quota objects could not be read within {REVIEW_TIME:g} s")
        except ApiError as failure:
            return _unchecked(f"the other quota objects cannot be read: {failure}")
        # What could not be read is unknown, so any readable version of it is a repair.
        added, tolerated = (
            ([], [*found.added, *found.tolerated]) if old_error else (found.added, found.tolerated)
        )
        warnings = [
            _text(each, kind, new)
            + f"; {_WAITS}" * (old is None and each.rule in (Rule.EXISTS, Rule.FLAVOR_EXISTS))
            for each in tolerated
        ]
        return self._verdict(
            [_text(each, kind, new) for each in added],
            [*warnings, *found.warnings, *self._advice(new)],
            involves_others=any(each.rule is not Rule.OTHER for each in added),
        )

    async def _review(self, old: _Read | None, new: _Read | None) -> EditReview:
        edits = self._state.engine.edits
        if isinstance(new, Flavor):
            return await run_sliced(edits.of_flavor(old if isinstance(old, Flavor) else None, new))
        if new:
            return await run_sliced(edits.of_group(old if isinstance(old, Version) else None, new))
        if isinstance(old, Version):
            return await run_sliced(edits.of_group_deletion(old))
        return edits.of_flavor_deletion(old.name) if old else EditReview()

    def _advice(self, new: _Read | None) -> Iterator[str]:
        """The part of lint's that is not the engine's."""
        engine = self._state.engine
        if isinstance(new, Flavor):
            flavors = [*(each for each in engine.list_flavors() if each.name != new.name), new]
            for loser, winner, text in overlapping(flavors, has_nodes=True):
                if new.name in (loser, winner):
                    yield text if loser == new.name else f"flavor {loser}: {text}"
        elif new:
            yield from rounding_warnings(new.reading.spec)
            for resource in new.reading.spec.max:
                for each in about_resource(self._state.devices, resource, engine.view.stated_capacity):
                    yield f"spec.max.{resource}: {each}"

    def _verdict(self, errors: list[str], warnings: list[str], involves_others: bool = False) -> Answer:
        if not errors:
            return Answer(Outcome.WARNED if warnings else Outcome.ALLOWED, warnings=warnings)
        if self._state.settings.shadow:
            told = [f"outside shadow mode this would be refused: {each}" for each in errors]
            return Answer(Outcome.WOULD_REFUSE, warnings=[*told, *warnings])
        refusal = "; ".join(first_lines(errors)) + f". {_ORDER}" * involves_others
        return Answer(Outcome.REFUSED, warnings=warnings, refusal=refusal)


def _read(kind: Kind[Any], raw: msgspec.Raw) -> tuple[_Read | None, str]:
    """Nothing, where the operation has no such object. The text says why one that is there cannot be read."""
    if bytes(raw) == b"null":
        return None, ""
    try:
        record = decode(raw, kind.record)
    except ObjectError as error:
        return None, str(error)
    return readers.flavor_from_object(record) if isinstance(record, FlavorObject) else Version.of(record), ""


def _says_the_same(old: _Read | None, new: _Read | None) -> bool:
    return old.says_the_same(new) if isinstance(old, Version) and isinstance(new, Version) else old == new


def _text(violation: Violation, kind: Kind[Any], new: _Read | None) -> str:
    if not isinstance(new, Version):
        return violation.problem
    if violation.group != new.reading.spec.name:
        return f"group {violation.group}: {violation.field}: {violation.problem}"
    return f"{field_in_manifest(violation.field, kind is QUOTA_GROUPS)}: {violation.problem}"


def _unchecked(reason: str) -> Answer:
    return Answer(Outcome.UNCHECKED, warnings=[f"this change was not checked, because {reason}"])
