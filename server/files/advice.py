"""The engine's advice on a set of manifests, with the file and line that each piece is about."""

from __future__ import annotations

from collections.abc import Sequence

from quota.devices.advice import about_resource
from quota.devices.inventory import Inventory
from quota.elastic import pod_from_object
from quota.elastic.engine import Engine, lifetimes
from quota.objects import Pod
from quota.objects.workloads import Workload
from server.files.documents import Document
from server.files.errors import one_line
from server.files.flavors import overlaps
from server.files.specs import read_specs


def advise(documents: Sequence[Document], engine: Engine) -> list[str]:
    """Warnings about documents that were loaded into `engine`."""
    view, specs = engine.view, read_specs(documents)
    warnings = [*specs.warnings, *overlaps(specs.flavors, documents)]
    warnings += [f"{each}, so it limits no pod" for _, each in specs.without_any_flavor()]
    devices = Inventory.of(engine, (document.object for document in documents))
    for name, document in specs.documents.items():
        warnings += [f"{document.where}: {each}" for each in view.advice_on_group(name)]
        for resource in view.groups[name].spec.max:
            found = about_resource(devices, resource, view.stated_capacity)
            warnings += [f"{document.where}: spec.max.{resource}: {each}" for each in found]
    for document in documents:
        item = document.object.spec.template if isinstance(document.object, Workload) else document.object
        if problem := lifetimes.problem_of(item.metadata):
            warnings.append(f"{document.where}: {problem}")
        if isinstance(document.object, Pod) and not document.object.finished:
            uid = pod_from_object(document.object).uid
            warnings += [f"{document.where}: {each}" for each in view.advice_on_pod(uid)]
    return [one_line(warning) for warning in (*warnings, *view.advice_on_capacity())]
