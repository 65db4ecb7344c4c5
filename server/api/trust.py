"""Who is calling. Only the API server's front proxy, or another replica that passes its call on, may say so."""

from __future__ import annotations

import ssl
from functools import lru_cache
from urllib.parse import unquote

from aiohttp import web
from cryptography import x509
from cryptography.x509.oid import NameOID

from quota.objects import ObjectError
from quota.objects.decode import decode
from quota.objects.meta import Record
from server.api.refusals import RefusedError
from server.cluster.client import QUICK_CALL, ApiClient
from server.webhook.issuing import Pair, is_signed_by
from server.webhook.keeper import Keeper, load_leaf
from server.webhook.keyring import certificates_pem, read_certificates

_CONFIG = "/api/v1/namespaces/kube-system/configmaps/extension-apiserver-authentication"


class User(Record):
    """Its fields are those of a SubjectAccessReview."""

    user: str
    uid: str
    groups: list[str]
    extra: dict[str, list[str]]


class FrontProxy(Record):
    authorities: bytes
    names: tuple[str, ...]
    """The common names that it may have. None at all allows any."""
    user_headers: tuple[str, ...]
    uid_headers: tuple[str, ...]
    group_headers: tuple[str, ...]
    extra_prefixes: tuple[str, ...]

    @classmethod
    def of(cls, data: dict[str, str]) -> FrontProxy:
        def listed(key: str) -> tuple[str, ...]:
            text = data.get(f"requestheader-{key}", "")
            return () if text in ("", "null") else decode(text, tuple[str, ...])

        authorities = read_certificates(data.get("requestheader-client-ca-file", "").encode())
        if not authorities:
            raise ObjectError(
                "the API server has no --requestheader-client-ca-file, so it cannot aggregate an API"
            )
        return cls(
            authorities=certificates_pem(authorities),
            names=listed("allowed-names"),
            user_headers=listed("username-headers"),
            uid_headers=listed("uid-headers"),
            group_headers=listed("group-headers"),
            extra_prefixes=listed("extra-headers-prefix"),
        )


class _ConfigMap(Record):
    data: dict[str, str] | None = None


class Trust:
    def __init__(self, client: ApiClient, keeper: Keeper) -> None:
        self._client, self._keeper = client, keeper
        self.proxy: FrontProxy | None = None

    async def refresh(self) -> None:
        found = await self._client.request("GET", _CONFIG, timeout=QUICK_CALL)
        self.proxy = FrontProxy.of(decode(found, _ConfigMap).data or {})

    @property
    def is_ready(self) -> bool:
        return bool(self.proxy and self._keeper.served)

    @property
    def bundle(self) -> bytes:
        return self._keeper.bundle

    def for_server(self) -> ssl.SSLContext:
        """Until the front proxy and our own certificate are known, every handshake fails."""
        if not (self.proxy and self._keeper.served):
            return ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        callers = self.proxy.authorities + self._keeper.of_replicas
        return _context(ssl.PROTOCOL_TLS_SERVER, self._keeper.served, callers)

    def for_client(self) -> ssl.SSLContext:
        assert self._keeper.served
        return _context(ssl.PROTOCOL_TLS_CLIENT, self._keeper.served, self._keeper.of_replicas)

    def identify(self, request: web.Request) -> tuple[User, bool]:
        """Also returns whether the call came by way of another replica. TLS has checked the caller's chain."""
        proxy, connection = self.proxy, request.get_extra_info("ssl_object")
        certificate = connection and connection.getpeercert(binary_form=True)
        if not (proxy and certificate):
            raise RefusedError(401, "the caller has no certificate")
        name, is_replica = _caller(certificate, self._keeper.of_replicas)
        if proxy.names and not (is_replica or name in proxy.names):
            raise RefusedError(401, "the caller's certificate is not that of the API server's front proxy")
        headers, extra = request.headers, dict[str, list[str]]()
        user, uid = (
            next(filter(None, map(headers.get, names)), "")
            for names in (proxy.user_headers, proxy.uid_headers)
        )
        if not user:
            raise RefusedError(401, "the call names no user")
        for prefix in proxy.extra_prefixes:
            for header, value in headers.items():
                if header.lower().startswith(prefix.lower()):
                    extra.setdefault(unquote(header[len(prefix) :].lower()), []).append(value)
        groups = [group for header in proxy.group_headers for group in headers.getall(header, ()) if group]
        return User(user=user, uid=uid, groups=groups, extra=extra), is_replica


@lru_cache(maxsize=4)
def _context(side: ssl._SSLMethod, leaf: Pair, authorities: bytes) -> ssl.SSLContext:
    context = ssl.SSLContext(side)
    context.verify_mode = ssl.CERT_REQUIRED
    # As in Kubernetes, an authority may be an intermediate one.
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    context.load_verify_locations(cadata=authorities.decode())
    load_leaf(context, leaf)
    return context


@lru_cache(maxsize=16)
def _caller(certificate: bytes, of_replicas: bytes) -> tuple[str | bytes, bool]:
    """The certificate's common name, and whether it is a replica's: one of `of_replicas`, or signed by one."""
    read = x509.load_der_x509_certificate(certificate)
    names = read.subject.get_attributes_for_oid(NameOID.COMMON_NAME)
    own = read_certificates(of_replicas)
    return names[-1].value if names else "", read in own or is_signed_by(read, own)
