"""What the Secret holds, and what it should hold at a given time.

Version 1 has the keys `version`, `ca.crt` (every authority to trust), `ca.key` (the keys of those that may sign),
`tls.crt` and `tls.key`, all but the first in PEM form. Later versions must keep the meaning of `ca.crt` and `tls.*`.

An authority lasts five years and a leaf one. In year 3 a second authority is added, and it signs nothing until the
first can no longer cover a leaf's whole life, in year 4. So it has long been trusted by the time that it is needed.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, timedelta

from cryptography import x509
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec

from server.webhook.issuing import LEAF_LIFE, Pair, new_authority, new_leaf

HANDOVER = timedelta(minutes=10)
"""How long the authorities of a lost Secret stay trusted, for the replicas that still serve its leaf."""
_FORMAT = 1
_MOST_BLOCKS = 16
_PEM = re.compile(rb"-----BEGIN [A-Z ]+-----[A-Za-z0-9+/=\s]+-----END [A-Z ]+-----")
_UNREADABLE = (ValueError, TypeError, UnsupportedAlgorithm, x509.InvalidVersion, x509.DuplicateExtension)


@dataclass(frozen=True)
class Keyring:
    trusted: tuple[x509.Certificate, ...]
    authorities: tuple[Pair, ...]
    """Those of `trusted` whose keys are known, oldest first."""
    leaf: Pair

    @property
    def bundle(self) -> bytes:
        return certificates_pem(self.trusted)

    @property
    def data(self) -> dict[str, bytes]:
        return {
            "version": str(_FORMAT).encode(),
            "ca.crt": self.bundle,
            "ca.key": b"".join(map(key_pem, self.authorities)),
            "tls.crt": certificates_pem([self.leaf.certificate]),
            "tls.key": key_pem(self.leaf),
        }


def mended(
    data: Mapping[str, bytes], hosts: frozenset[str], now: datetime, published: bytes = b""
) -> tuple[Keyring, bool]:
    """The keyring to use, and whether it must be stored first. `published` is what the API server trusts now."""
    trusted = [each for each in read_certificates(data.get("ca.crt", b"")) if _is_valid(each, now)]
    leaf = next((it for it in _pairs(data, "tls") if _is_valid(it.certificate, now)), None)
    version = data.get("version", b"")
    is_later = version.isdigit() and len(version) < 9 and int(version) > _FORMAT
    if is_later and leaf and hosts <= leaf.hosts and leaf.is_signed_by(trusted):
        return Keyring(tuple(trusted), (), leaf), False  # A later release's replicas look after it.

    intact = (
        it for it in _pairs(data, "ca") if it.certificate in trusted and it.is_signed_by([it.certificate])
    )
    authorities = sorted(dict.fromkeys(intact), key=lambda it: it.made)
    if not authorities:
        trusted += [each for each in read_certificates(published) if _is_valid(each, now)]
    elif now > authorities[0].made + HANDOVER:
        trusted = []
    if not authorities or authorities[-1].expires < now + 2 * LEAF_LIFE:
        authorities.append(new_authority(now))
    own = [each.certificate for each in authorities]
    signer = next(each for each in authorities if each.expires >= now + LEAF_LIFE)
    if not (leaf and leaf.is_signed_by(own)) or leaf.expires < now + LEAF_LIFE / 3:
        leaf = new_leaf(signer, hosts, now)
    elif not hosts <= leaf.hosts:
        # During a rollout the replicas' lists differ, and each would undo the other's leaf.
        leaf = new_leaf(signer, hosts | leaf.hosts, now)
    keyring = Keyring(tuple(dict.fromkeys([*own, *trusted]))[:_MOST_BLOCKS], tuple(authorities), leaf)
    return keyring, not keyring.data.items() <= data.items()


def read_certificates(text: bytes) -> list[x509.Certificate]:
    """Those that can be read."""
    found = []
    for block in _PEM.findall(text)[:_MOST_BLOCKS]:
        with suppress(*_UNREADABLE):
            certificate = x509.load_pem_x509_certificate(block)
            # These parts are parsed only when they are asked for.
            _ = certificate.public_key(), certificate.extensions, certificate.subject, certificate.issuer
            found.append(certificate)
    return found


def certificates_pem(certificates: Iterable[x509.Certificate]) -> bytes:
    return b"".join(each.public_bytes(serialization.Encoding.PEM) for each in certificates)


def key_pem(pair: Pair) -> bytes:
    return pair.key.private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )


def _pairs(data: Mapping[str, bytes], name: str) -> list[Pair]:
    certificates, found = read_certificates(data.get(f"{name}.crt", b"")), []
    for block in _PEM.findall(data.get(f"{name}.key", b""))[:_MOST_BLOCKS]:
        with suppress(*_UNREADABLE):
            key = serialization.load_pem_private_key(block, None)
            if isinstance(key, ec.EllipticCurvePrivateKey):
                found += [Pair(each, key) for each in certificates if each.public_key() == key.public_key()]
    return found


def _is_valid(certificate: x509.Certificate, now: datetime) -> bool:
    """One that is not valid yet counts, or a replica whose clock is behind would keep replacing the others'."""
    return now < certificate.not_valid_after_utc
