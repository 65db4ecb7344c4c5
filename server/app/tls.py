"""Mutual TLS from a folder laid out as a mounted Secret, read again as its files rotate."""

from __future__ import annotations

import asyncio
import logging
import ssl
from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import grpc

from server.app.address import Address
from server.service.failure_log import FailureLog

log = logging.getLogger(__name__)

_FILES = ("tls.crt", "tls.key", "ca.crt")
_POLL = 1.0


class TlsError(Exception):
    """The folder does not hold a usable certificate, key and authority."""


@dataclass(frozen=True)
class _KeySet:
    certificate: bytes
    key: bytes = field(repr=False)
    authority: bytes
    context: ssl.SSLContext = field(compare=False)


def following(newest: Callable[[], ssl.SSLContext]) -> ssl.SSLContext:
    """A server's context cannot forget an authority, so each connection is handed to the newest one."""

    class Latest(ssl.SSLContext):
        def wrap_bio(self, *args: Any, **options: Any) -> ssl.SSLObject:
            return newest().wrap_bio(*args, **options)

    return Latest(ssl.PROTOCOL_TLS_SERVER)


class Certificates:
    """The last good set of files. Each new connection uses it; open ones keep what they began with."""

    def __init__(self, directory: Path) -> None:
        self._directory = directory
        self._current = self._load(None)

    async def rotations(self) -> AsyncIterator[None]:
        """Follow the folder for ever, and yield after each good change."""
        failures = FailureLog("keeping the old certificates")
        while True:
            await asyncio.sleep(_POLL)
            try:
                loaded = await asyncio.to_thread(self._load, self._current)
            except TlsError as error:
                failures.failed(error)
                continue
            failures.succeeded()
            if loaded != self._current:
                self._current = loaded
                yield
                log.info("certificates reloaded", extra={"fields": {"folder": str(self._directory)}})

    async def follow(self) -> None:
        async for _ in self.rotations():
            pass

    def for_http_server(self) -> ssl.SSLContext:
        return following(lambda: self._current.context)

    def for_grpc_server(self) -> grpc.ServerCredentials:
        served = self._current

        def configuration() -> grpc.ServerCertificateConfiguration:
            return grpc.ssl_server_certificate_configuration(
                [(served.key, served.certificate)], served.authority
            )

        def if_changed() -> Any:  # gRPC's stubs leave out None, which means no change.
            nonlocal served
            if served is self._current:
                return None
            served = self._current
            return configuration()

        return grpc.dynamic_ssl_server_credentials(
            configuration(), if_changed, require_client_authentication=True
        )

    def for_grpc_client(self) -> grpc.ChannelCredentials:
        """These do not follow a rotation: make a new channel."""
        current = self._current
        return grpc.ssl_channel_credentials(current.authority, current.key, current.certificate)

    def _load(self, known: _KeySet | None) -> _KeySet:
        contents = self._read()
        if known and contents == (known.certificate, known.key, known.authority):
            return known
        certificate, key, authority = (self._directory / name for name in _FILES)
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.verify_mode = ssl.CERT_REQUIRED
        try:
            context.load_verify_locations(authority)
        except OSError:
            raise TlsError(f"{authority} is not a certificate, or several, in PEM form") from None
        try:
            # Without a password, OpenSSL would ask the terminal for one.
            context.load_cert_chain(certificate, key, password="")
        except OSError:
            raise TlsError(
                f"{certificate} and {key} are not a certificate and its unencrypted key, in PEM form"
            ) from None
        # OpenSSL read the files by itself, and gRPC must get the very bytes that it accepted.
        if self._read() != contents:
            raise TlsError(f"the files in {self._directory} changed while they were read")
        return _KeySet(*contents, context)

    def _read(self) -> tuple[bytes, bytes, bytes]:
        try:
            certificate, key, authority = ((self._directory / name).read_bytes() for name in _FILES)
        except OSError as error:
            raise TlsError(f"cannot read {error.filename}: {error.strerror}") from None
        return certificate, key, authority


def needed_on(address: Address, certificates: Certificates | None) -> Certificates | None:
    """A listener on loopback stays plain, so that the scheduler beside it needs no certificate."""
    return None if address.is_local else certificates
