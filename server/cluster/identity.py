"""How a kubeconfig's user and authority go on the wire: as headers, and as a TLS context."""

from __future__ import annotations

import base64
import ssl
from functools import lru_cache
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.parse import quote

from server.cluster.kubeconfig import ConfigError, User


def static_token(user: User) -> str:
    if not user.token_file:
        return user.token
    try:
        token = Path(user.token_file).read_text().strip()
    except OSError as error:
        raise ConfigError(f"tokenFile {user.token_file}: {error.strerror}") from None
    if not (token or user.client_certificate or user.client_certificate_data):
        raise ConfigError(f"tokenFile {user.token_file}: it is empty")
    return token


def headers_for(user: User, token: str) -> tuple[tuple[str, str], ...]:
    basic = user.username and base64.b64encode(f"{user.username}:{user.password}".encode()).decode()
    headers = [
        ("Authorization", f"Bearer {token}" if token else basic and f"Basic {basic}"),
        ("Impersonate-User", user.as_user),
        ("Impersonate-Uid", user.as_uid),
        *(("Impersonate-Group", group) for group in user.as_groups),
    ]
    for key, values in user.as_user_extra.items():
        headers += ((f"Impersonate-Extra-{quote(key, safe='')}", value) for value in values)
    for name, value in headers:
        if not value.isprintable():
            raise ConfigError(f"its user gives the header {name} a control character")
    return tuple((name, value) for name, value in headers if value)


@lru_cache(maxsize=4)
def tls_context(authority: bytes, insecure: bool, certificate: str, key: str) -> ssl.SSLContext:
    """The same context while these are unchanged, because open connections are pooled by it."""
    if certificate and not key and "PRIVATE KEY" not in certificate:
        raise ConfigError("a client-certificate and a client-key must be given together")
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    # As in kubectl, the authority may be an intermediate one.
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    if insecure:
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    elif authority:
        context.load_verify_locations(cadata=authority.decode("latin-1").encode("ascii", "replace").decode())
    else:
        context.load_default_certs()
    if certificate:
        with TemporaryDirectory() as folder:  # The ssl module reads a key from nothing but a file.
            (pem := Path(folder, "client.pem")).write_text(f"{certificate}\n{key}", "utf-8")
            context.load_cert_chain(pem, password="")
    return context
