"""The flags for TLS, and the rule that nothing which decides on pods leaves the machine unprotected by accident."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated

from server.app.address import Address
from server.app.tls import Certificates, TlsError
from server.cli.flags import flag
from server.cli.outcome import CommandError

ListenerTlsDir = Annotated[
    Path | None,
    flag(
        "--tls-dir",
        "A folder with tls.crt, tls.key and ca.crt. With it, gRPC and the extender require mutual TLS, except on "
        "loopback.",
        metavar="DIR",
        rich_help_panel="Listeners",
    ),
]
Insecure = Annotated[
    bool,
    flag(
        "--insecure",
        "Serve gRPC and the extender without TLS, even to other machines.",
        rich_help_panel="Listeners",
    ),
]


def read_certificates(directory: Path) -> Certificates:

    try:
        return Certificates(directory)
    except TlsError as error:
        raise CommandError(str(error)) from None


def protect(
    addresses: Mapping[str, Address | None],
    directory: Path | None,
    insecure: bool,
    tls_flag: str = "--tls-dir",
) -> Certificates | None:
    """The certificates to use, or None if plain text is allowed. The keys of `addresses` are their flags."""
    if directory is not None:
        return read_certificates(directory)
    for name, address in addresses.items():
        if address and not address.is_local and not insecure:
            raise CommandError(
                f"{name} {address} is not on loopback: give {tls_flag} for mutual TLS, "
                "or --insecure if everyone on that network may be trusted with the quota"
            )
    return None
