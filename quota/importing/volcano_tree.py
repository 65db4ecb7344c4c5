"""The tree of Volcano's Queues: by `spec.parent`, or by the older annotations of its hierarchical DRF."""

from __future__ import annotations

from dataclasses import dataclass

from quota.importing.draft import CannotImportError, Draft, Source, read_amount
from quota.objects.volcano import Queue
from quota.quantity import Quantity

ROOT_QUEUE = "root"
PATH_ANNOTATION, WEIGHTS_ANNOTATION = "volcano.sh/hierarchy", "volcano.sh/hierarchy-weights"


@dataclass(eq=False)
class Place:
    """A Queue, or a level that only the annotation of a Queue below it names."""

    group: str
    origin: Source[Queue]
    weight: Quantity
    parent: Place | None = None
    is_queue: bool = True


def places_of(draft: Draft, queues: list[Source[Queue]]) -> list[Place]:
    """Volcano's webhook turns a weight of zero into 1."""
    places = {
        each.name: Place(
            draft.take_name(each.name, "queue", each),
            each,
            read_amount(str(each.object.spec.weight or 1), each, "spec.weight"),
        )
        for each in queues
    }
    levels: dict[tuple[Place | None, str], Place] = {}
    for place in places.values():
        queue, parent = place.origin, place.origin.object.spec.parent
        has_path = PATH_ANNOTATION in queue.annotations or WEIGHTS_ANNOTATION in queue.annotations
        if parent in ("", ROOT_QUEUE):
            if has_path:
                _follow_path(draft, place, levels)
        elif parent not in places:
            raise CannotImportError(queue, "spec.parent", f"the Queue {parent} is not in the input")
        else:
            place.parent = places[parent]
            if has_path:
                draft.note(
                    queue, f"annotation {PATH_ANNOTATION}", "not carried over: spec.parent is used instead"
                )
    return [*levels.values(), *places.values()]


def _follow_path(draft: Draft, place: Place, levels: dict[tuple[Place | None, str], Place]) -> None:
    """`root/eng/prod` with the weights `1/2/8` puts the queue, with a weight of 8, below `eng`, which has 2."""
    queue, field = place.origin, f"annotation {WEIGHTS_ANNOTATION}"
    names = queue.annotations.get(PATH_ANNOTATION, "").split("/")
    texts = queue.annotations.get(WEIGHTS_ANNOTATION, "").split("/")
    if len(names) != len(texts) or not all((*names, *texts)):
        raise CannotImportError(queue, field, f"it needs one weight for each name in {PATH_ANNOTATION}")
    path = list(zip(names, texts, strict=True))[names[0] == ROOT_QUEUE :]
    for name, text in path[:-1]:
        weight, key = read_amount(text, queue, field), (place.parent, name)
        if key not in levels:
            group = draft.take_name(name, "parent", queue, f"annotation {PATH_ANNOTATION}")
            levels[key] = Place(group, queue, weight, place.parent, is_queue=False)
        elif levels[key].weight != weight:
            draft.note(
                queue, field, f"{name} keeps the weight that the Queue {levels[key].origin.name} gives it"
            )
        place.parent = levels[key]
    if path and (weight := read_amount(path[-1][1], queue, field)) != place.weight:
        draft.note(queue, "spec.weight", f"the weight in {WEIGHTS_ANNOTATION} is used instead")
        place.weight = weight
