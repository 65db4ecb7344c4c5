"""Keeps the Secret, the webhook configurations' `caBundle` and this replica's certificate in step.

Every replica does the same, with no leader: each write names the version that was read, so only one of them wins.
"""

from __future__ import annotations

import logging
import os
import ssl
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from typing import Any

from cryptography import x509

from quota.objects import Object
from quota.objects.decode import decode
from quota.objects.kinds import Kind
from quota.objects.meta import Record
from server.cluster.client import STRATEGIC_PATCH, ApiClient, ApiError, path_of
from server.service.retrying import ROUND_ERRORS, keep_trying
from server.service.settings import CertificateSettings
from server.service.state import State
from server.webhook.issuing import Pair
from server.webhook.keyring import Keyring, certificates_pem, key_pem, mended, read_certificates

log = logging.getLogger(__name__)

POLL = 2.0
"""Seconds between rounds. The API server is given as long to take up a new `caBundle`."""
_CALL_TIME = 10.0
_NOT_FOUND, _CONFLICT = 404, 409
_ADMISSION = "admissionregistration.k8s.io/v1"
_SECRETS = Kind("v1", "Secret", "secrets", Object)
_CONFIGURATIONS = [
    Kind(_ADMISSION, name, f"{name.lower()}s", Object, namespaced=False)
    for name in ("MutatingWebhookConfiguration", "ValidatingWebhookConfiguration")
]


class _ClientConfig(Record):
    ca_bundle: bytes = b""


class _Webhook(Record):
    name: str
    client_config: _ClientConfig


class _Configuration(Object):
    webhooks: tuple[_Webhook, ...] = ()


class _Secret(Record):
    data: dict[str, bytes] | None = None


class Keeper:
    def __init__(self, state: State, client: ApiClient, settings: CertificateSettings) -> None:
        self._state, self._client, self._settings = state, client, settings
        self.context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        """For the next connection. It has no certificate at first."""
        self.served: Pair | None = None
        self.bundle = b""
        """The authorities to trust, as of the last round."""
        self._published: tuple[bytes, float] = b"", 0.0
        """The bundle that the configurations have, and since when."""
        self._own: tuple[x509.Certificate, ...] = ()
        state.certificate_loading = "there is no serving certificate yet"

    @property
    def of_replicas(self) -> bytes:
        """What proves a peer to be a replica. `bundle` does not: it may have taken in somebody else's authority."""
        return certificates_pem(
            dict.fromkeys([*self._own, *([self.served.certificate] if self.served else ())])
        )

    async def run(self) -> None:
        await keep_trying(self._round_despite_conflicts, "cannot keep the webhook certificate", POLL)

    async def _round_despite_conflicts(self) -> None:
        for tries_left in reversed(range(5)):
            try:
                await self.round(datetime.now(UTC))
            except ROUND_ERRORS as error:
                if isinstance(error, ApiError) and error.status == _CONFLICT and tries_left:
                    continue
                if self._state.certificate_loading:
                    self._state.certificate_loading = f"the serving certificate cannot be set up: {error}"
                raise
            self._state.certificate_loading = None
            return

    async def round(self, now: datetime) -> None:
        """The configurations are read before the Secret, so that an outdated bundle can never replace a later one."""
        configurations, failure = {}, None
        for kind in _CONFIGURATIONS if self._settings.config else ():
            path = path_of(kind, name=self._settings.config)
            try:
                if found := await self._get(path):
                    configurations[path] = decode(found, _Configuration)
            except ApiError as error:
                failure = error  # The other one, and the Secret, are still looked after.
        bundles = {hook.client_config.ca_bundle for each in configurations.values() for hook in each.webhooks}
        keyring = await self._stored(now, b"\n".join(sorted(bundles)))
        self.bundle = keyring.bundle
        self._own = tuple(each.certificate for each in (*keyring.authorities, keyring.leaf))
        if not self._still_serves(now, bundles):
            self._serve(keyring.leaf)
        for path, configuration in configurations.items():
            await self._publish(path, configuration, keyring.bundle)
        if failure:
            if self.served and self.served.is_signed_by(it.certificate for it in keyring.authorities):
                self._serve(keyring.leaf)
            raise failure
        if bundles - {keyring.bundle} or self._published[0] != keyring.bundle:
            self._published = keyring.bundle, time.monotonic()
        elif time.monotonic() >= self._published[1] + POLL:
            self._serve(keyring.leaf)

    def _still_serves(self, now: datetime, bundles: set[bytes]) -> bool:
        """Whether the certificate in use works, so that a new one can wait until the API server trusts it."""
        served = self.served
        return (
            served is not None
            and now < served.expires
            and all(served.is_signed_by(read_certificates(each)) for each in bundles)
        )

    async def _stored(self, now: datetime, published: bytes) -> Keyring:
        namespace, name = self._settings.secret
        path = path_of(_SECRETS, namespace, name)
        found = await self._get(path)
        data = (decode(found, _Secret).data if found else None) or {}
        keyring, is_changed = mended(data, self._settings.hosts, now, published)
        if is_changed:
            blank = {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}}
            secret = (decode(found, dict[str, Any]) if found else blank) | {"data": data | keyring.data}
            method, target = ("PUT", path) if found else ("POST", path_of(_SECRETS, namespace))
            await self._client.request(method, target, secret, timeout=_CALL_TIME, on_standby=True)
            log.info("webhook certificate stored", extra={"fields": {"secret": f"{namespace}/{name}"}})
        return keyring

    async def _publish(self, path: str, configuration: _Configuration, bundle: bytes) -> None:
        stale = [
            {"name": each.name, "clientConfig": {"caBundle": bundle}}
            for each in configuration.webhooks
            if each.client_config.ca_bundle != bundle
        ]
        if stale:
            patch = {
                "metadata": {"resourceVersion": configuration.metadata.resource_version},
                "$setElementOrder/webhooks": [{"name": each.name} for each in configuration.webhooks],
                "webhooks": stale,
            }
            await self._client.request(
                "PATCH", path, patch, content_type=STRATEGIC_PATCH, timeout=_CALL_TIME, on_standby=True
            )
            log.info("caBundle set", extra={"fields": {"kind": configuration.kind}})

    async def _get(self, path: str) -> bytes | None:
        try:
            return await self._client.request("GET", path, timeout=_CALL_TIME)
        except ApiError as error:
            if error.status == _NOT_FOUND:
                return None
            raise

    def _serve(self, leaf: Pair) -> None:
        if leaf != self.served:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            load_leaf(context, leaf)
            self.context, self.served = context, leaf
            self._state.journal.certificate_expires = leaf.expires.timestamp()
            log.info("webhook certificate loaded", extra={"fields": {"expires": leaf.expires.isoformat()}})


def load_leaf(context: ssl.SSLContext, leaf: Pair) -> None:
    with _as_file(certificates_pem([leaf.certificate]) + key_pem(leaf)) as path:
        context.load_cert_chain(path)


@contextmanager
def _as_file(content: bytes) -> Iterator[str]:
    """`ssl` reads keys only from files. On Linux this one is in memory, since a pod may have no disk to write to."""
    in_memory = hasattr(os, "memfd_create")
    with os.fdopen(os.memfd_create("key"), "w+b") if in_memory else tempfile.TemporaryFile() as file:
        file.write(content)
        file.seek(0)
        yield f"/dev/fd/{file.fileno()}"
