"""The pod templates in a whole manifest, and a digest that tells whether applying it would change them."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Iterator
from typing import Any

from quota.quantity import Quantity, QuantityError

_AMOUNTS = ("limits", "overhead", "requests")
_TEXTS = ("annotations", "labels", "matchLabels", "nodeSelector")
"""The fields that are maps, whose keys are a user's own."""
_DEFAULTS: dict[str, object] = {
    "apiVersion": "v1",
    "defaultMode": 420,
    "divisor": "0",
    "dnsPolicy": "ClusterFirst",
    "expirationSeconds": 3600,
    "failureThreshold": 3,
    "periodSeconds": 10,
    "protocol": "TCP",
    "schedulerName": "default-scheduler",
    "scheme": "HTTP",
    "successThreshold": 1,
    "terminationGracePeriodSeconds": 30,
    "terminationMessagePath": "/dev/termination-log",
    "terminationMessagePolicy": "File",
    "timeoutSeconds": 1,
    "volumeMode": "Filesystem",
    **dict.fromkeys(("hostIPC", "hostNetwork", "hostPID", "readOnly", "stdin", "stdinOnce", "tty"), False),
    **dict.fromkeys(("hostPort", "initialDelaySeconds"), 0),
    **{field: {} for field in (*_AMOUNTS, *_TEXTS, "emptyDir", "metadata", "resources")},
}
"""By field: the value that the API server fills in, or drops as empty. Either way it is the same as none."""
_ADDED_KEYS = {
    "kubectl.kubernetes.io/restartedAt",
    *(prefix + key for prefix in ("", "batch.kubernetes.io/") for key in ("controller-uid", "job-name")),
}
"""Labels and annotations that Kubernetes adds to a stored template. A manifest without them leaves them there."""


def pod_templates(body: Any) -> Iterator[dict[str, Any]]:
    """Each part that has a `spec` with containers, in an order that does not depend on that of the keys."""
    for part in _maps(body):
        if isinstance(spec := part.get("spec"), dict) and isinstance(spec.get("containers"), list):
            yield part


def describes_pods(body: Any) -> bool:
    """Whether some part has containers, or asks for resources other than storage."""
    for part in _maps(body):
        resources = part.get("resources")
        sides = (
            [resources.get(side) for side in ("requests", "limits")] if isinstance(resources, dict) else []
        )
        if any(isinstance(side, dict) and side.keys() - {"storage"} for side in sides):
            return True
        if isinstance(containers := part.get("containers"), list) and dict in map(type, containers):
            return True
    return False


def template_digest(body: dict[str, Any]) -> str:
    """For `keeps_templates`. Empty if the object has no template.

    Its first word is a hash of the templates without the `_ADDED_KEYS`. Each of those then has a word of its own.
    """
    templates = list(pod_templates(body.get("spec")))
    added = [
        (index, field, key, texts[key])
        for index, template in enumerate(templates)
        if isinstance(metadata := template.get("metadata"), dict)
        for field in _TEXTS
        if isinstance(texts := metadata.get(field), dict)
        for key in sorted(_ADDED_KEYS.intersection(texts))
    ]
    return " ".join(map(_hash, [_plain(templates), *added])) if templates else ""


def keeps_templates(written: str, stored: str) -> bool:
    """From their digests: whether applying a manifest leaves the stored object's templates as they are."""
    (rest, *added), (stored_rest, *stored_added) = written.split(" "), stored.split(" ")
    return rest == stored_rest and set(added) <= set(stored_added)


def _hash(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


def _maps(value: Any) -> Iterator[dict[str, Any]]:
    pending = [value]
    while pending:
        if isinstance(part := pending.pop(), dict):
            yield part
            pending += (part[key] for key in sorted(part))
        elif isinstance(part, list):
            pending += part


def _plain(value: Any, field: str = "") -> Any:
    """Without defaults and empty parts, and with each quantity written one way."""
    if isinstance(value, list):
        return [_plain(each) for each in value]
    if not isinstance(value, dict):
        return _amount(value) if field in ("sizeLimit", "divisor") else value
    if field in _AMOUNTS:
        return {name: _amount(each) for name, each in value.items()}
    if field in _TEXTS:
        return {key: text for key, text in value.items() if key not in _ADDED_KEYS}
    value, defaults = dict(value), _DEFAULTS
    if "containers" in value:
        # The kind decides it, or an operator's webhook fills it in.
        value.pop("restartPolicy", None)
        account = value.pop("serviceAccount", None)
        value["serviceAccountName"] = value.get("serviceAccountName") or account
        defaults = defaults | {"securityContext": {}}
    if isinstance(image := value.get("image") or value.get("reference"), str):
        defaults = defaults | dict.fromkeys(("imagePullPolicy", "pullPolicy"), _pull_policy(image))
    if field == "httpGet":
        defaults = defaults | {"path": "/"}
    parts = ((key, _plain(each, key)) for key, each in value.items())
    return {key: each for key, each in parts if each not in (None, "", [], defaults.get(key))}


def _pull_policy(image: str) -> str:
    name, _, digest = image.partition("@")
    tag = name.rpartition("/")[2].partition(":")[2]
    return "Always" if tag == "latest" or not (tag or digest) else "IfNotPresent"


def _amount(value: Any) -> Any:
    try:
        return str(Quantity(str(value)).milli_value)
    except QuantityError:
        return value
